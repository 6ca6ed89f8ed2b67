# Meson does the building. docs/development.md explains these targets.

# The distribution's Python, which has the distribution's pytest.
export PYTHON ?= /usr/bin/python3
export PYTHONPATH := $(CURDIR)/scripts

# Tests wait for their processes much of the time, so more run at once than there are processors.
JOBS ?= 3
PYTEST = $(PYTHON) -m pytest -n $(JOBS) --dist loadfile

SANITIZE_OPTIONS := -Db_sanitize=address,undefined -Db_lto=false -Doptimization=1 \
	-Dc_args='-fno-sanitize-recover=all -fno-omit-frame-pointer'
FUZZ_OPTIONS := -Dfuzz=true -Db_sanitize=address,undefined -Db_lto=false -Db_lundef=false -Dwerror=false \
	-Doptimization=1 -Dc_args='-fsanitize=fuzzer-no-link -fno-sanitize-recover=all'
STATIC_OPTIONS := -Dstatic=true -Dc_link_args="-s $(LDFLAGS)"
ARM64_OPTIONS := -Dstatic=true --cross-file build/arm64/sysroot.ini --cross-file packaging/arm64.ini

PREFIX ?= /usr/local
DIST ?= build/dist

# The processors whose static programs are installed or packed. x86-64 can also build for arm64.
NATIVE_CPU := $(shell uname -m)
ifeq ($(origin CPUS),undefined)
CPUS = $(NATIVE_CPU)
dist: CPUS = $(sort $(NATIVE_CPU) aarch64)
endif
OTHER_CPUS = $(filter-out $(NATIVE_CPU),$(CPUS))

# $(call compile,FOLDER,OPTIONS,TARGETS,VARIABLES)
define compile
	@scripts/setup build
	@test -e $(1)/build.ninja || $(4) meson setup $(1) $(2)
	@ninja -C $(1) $(3)
endef

# $(call unit-tests,FOLDER): a folder set up before cmocka was installed has no unit tests yet.
define unit-tests
	@test -d $(1)/tests/unit || meson setup --reconfigure $(1) >/dev/null
	meson test -C $(1) --print-errorlogs
endef

.NOTPARALLEL:
.PHONY: all static demo test test-all sanitized sanitize fuzz bench lint format clean distclean
.PHONY: program arm64 install uninstall deb dist
.PHONY: setup-dotnet setup-test setup-bench setup-lint

all:
	$(call compile,build)

# Without the unit tests, which take longer to link than it does.
program:
	$(call compile,build,,sideflame)

static:
	$(call compile,build/static,$(STATIC_OPTIONS))

arm64:
	@scripts/setup arm64
	@mkdir -p build/arm64
	@test -e build/arm64/build.ninja || { sysroot=$$(scripts/fetch arm64-libraries) && \
		printf "[constants]\nsysroot = '%s'\n" "$$sysroot" >build/arm64/sysroot.ini; }
	$(call compile,build/arm64,$(ARM64_OPTIONS))

# $(call package,ACTION,FOLDER)
define package
	$(if $(filter-out aarch64,$(OTHER_CPUS)),$(error this machine cannot build for $(OTHER_CPUS)))
	$(if $(OTHER_CPUS),@$(MAKE) --no-print-directory arm64)
	@scripts/package $(1) "$(2)" $(CPUS)
endef

install: program $(if $(CPUS),static)
	$(call package,install,$(DESTDIR)$(PREFIX))

uninstall:
	@scripts/package uninstall "$(DESTDIR)$(PREFIX)"

deb: program static
	@scripts/setup deb
	$(call package,deb,$(DIST))

dist: static
	$(call package,dist,$(DIST))

demo: setup-dotnet all
	@$(PYTHON) scripts/demo.py $(ARGS)

test: setup-test all static
	$(call unit-tests,build)
	$(PYTEST) $(ARGS)

test-all: setup-test all static
	@scripts/setup packages
	$(call unit-tests,build)
	$(PYTEST) --runtimes=all $(ARGS)

sanitized: setup-test
	$(call compile,build/sanitize,$(SANITIZE_OPTIONS))

sanitize: sanitized static
	$(call unit-tests,build/sanitize)
	SIDEFLAME=build/sanitize/sideflame $(PYTEST) $(ARGS)

fuzz: setup-test all
	@scripts/setup fuzz
	$(call compile,build/fuzz,$(FUZZ_OPTIONS),,CC=clang)
	@$(PYTHON) scripts/fuzz.py $(ARGS)

bench: setup-bench all
	@$(PYTHON) bench/run.py $(BENCH) $(ARGS)

lint: setup-lint all
	@test -d build/tests/unit || meson setup --reconfigure build >/dev/null
	@scripts/lint $(ARGS)

format: setup-lint
	@scripts/lint --fix

setup-dotnet setup-test setup-bench: setup-%:
	@scripts/setup build $*
	@scripts/fetch sdk >/dev/null

setup-lint:
	@scripts/setup build lint

# Downloads and benchmark recordings are slow to get again, so only distclean removes them.
clean:
	test ! -d build || find build -mindepth 1 -maxdepth 1 ! -name downloads ! -name recordings \
		-exec rm -rf {} +

distclean:
	rm -rf build
