#include "runtime/runtime.h"

#include "base/fd.h"
#include "base/text.h"
#include "runtime/aot/heap.h"
#include "runtime/aot/recorded.h"
#include "target/access.h"
#include "target/mappings.h"
#include "target/threads.h"

#include <gelf.h>

#define FIRST_WITH_DOTNET_PREFIX 6
#define MAX_SECTIONS 256
#define MAX_NAMES_SIZE MIB

static const struct runtime native = { .name = "native" };

/* If a process has several, the first counts. */
static const struct runtime runtimes[] = {
	{
		.name = "NativeAOT",
		.kind = RUNTIME_NATIVEAOT,
		.product = ".NET",
		.variant = " NativeAOT",
		.is_managed = true,
		.has_eventpipe = true,
		.may_omit_eventpipe = true,
		.first_with_sampler = AOT_FIRST_WITH_SAMPLER,
		.open_clr = aot_runtime_open,
		.section = "managedcode",
		.find_version = version_of_aot,
	},
	{
		.name = "CoreCLR",
		.kind = RUNTIME_CORECLR,
		.product = ".NET",
		.is_managed = true,
		.has_eventpipe = true,
		.reports_jit_code = true,
		.loads_agent = true,
		.open_clr = coreclr_runtime_open,
		.libraries = { "libcoreclr.so" },
		.symbol = "DotNetRuntimeInfo",
		.threads = { ".NET ", "dotnet\n" },
		.find_version = version_of_coreclr,
	},
	{
		.name = "JVM",
		.kind = RUNTIME_JVM,
		.is_managed = true,
		.has_jvm_attach = true,
		.loads_agent = true,
		.libraries = { "libjvm.so" },
		.threads = { "VM Thread", "java\n" },
		.find_version = version_of_jvm,
	},
	{
		.name = "Mono",
		.kind = RUNTIME_MONO,
		.is_managed = true,
		.takes_mono_module = true,
		.libraries = { "libmonosgen-2.0.so", "libmonoboehm-2.0.so" },
		.symbol = "mono_jit_init",
		.threads = { "SGen worker" },
		.find_version = version_of_mono,
	},
};

#define EACH_RUNTIME(row) \
	for (const struct runtime *(row) = runtimes; (row) < runtimes + ARRAY_SIZE(runtimes); \
	     (row)++)

const char *runtime_kind_name(enum runtime_kind kind)
{
	EACH_RUNTIME (row)
		if (row->kind == kind)
			return row->name;
	return native.name;
}

static bool starts_with_either(const char *text, const char *const prefixes[2])
{
	return (prefixes[0] && text_starts_with(text, prefixes[0])) ||
	       (prefixes[1] && text_starts_with(text, prefixes[1]));
}

static const struct runtime *detect_by_library(const struct mappings *mappings,
					       const struct mapping **library_out)
{
	EACH_RUNTIME (row)
		VEC_EACH (mapping, &mappings->list)
			if (mapping->is_executable &&
			    starts_with_either(text_basename(mapping->path), row->libraries)) {
				*library_out = mapping;
				return row;
			}
	return NULL;
}

/* A runtime that is linked into the program shows in its section names or its exported symbols. */
static const struct runtime *detect_by_program(const struct target *target)
{
	SCOPED(fd_close) int fd = target_open_proc(target, "exe");
	const struct runtime *found = NULL;
	GElf_Ehdr file;

	elf_version(EV_CURRENT);
	Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
	bool is_sane = elf && gelf_getehdr(elf, &file) && file.e_shnum &&
		       file.e_shnum <= MAX_SECTIONS;

	for (Elf_Scn *section = NULL; is_sane && (section = elf_nextscn(elf, section));) {
		bool names_sections = elf_ndxscn(section) == file.e_shstrndx;
		GElf_Shdr header;

		if (!gelf_getshdr(section, &header) || header.sh_type != SHT_STRTAB ||
		    header.sh_size > MAX_NAMES_SIZE ||
		    !(names_sections || header.sh_flags & SHF_ALLOC))
			continue;
		const Elf_Data *names = elf_rawdata(section, NULL);

		EACH_RUNTIME (row) {
			const char *name = names_sections ? row->section : row->symbol;

			if (name && (!found || row < found) && names && names->d_buf &&
			    memmem(names->d_buf, names->d_size, name, strlen(name) + 1))
				found = row;
		}
	}
	elf_end(elf);
	return found;
}

static void detect_by_thread(void *context, const struct target *target, pid_t tid)
{
	SCOPED(buffer_deinit) struct buffer name = { 0 };

	thread_read_file(target, tid, "comm", &name);
	EACH_RUNTIME (row)
		if (starts_with_either(name.data, row->threads))
			*(struct runtime *)context = *row;
}

static void find_version(struct runtime *runtime, const struct target *target,
			 const struct mapping *library)
{
	static const char shared[] = "/Microsoft.NETCore.App/";
	const char *folder = library ? strstr(library->path, shared) : NULL;

	if (folder && version_parse(folder + strlen(shared), runtime->version))
		return;
	SCOPED(fd_close)
	int fd = library ? mapping_open(target, library) : target_open_proc(target, "exe");

	runtime->find_version(fd, runtime->version);
}

struct runtime runtime_identify(const struct target *target, bool with_version)
{
	SCOPED(mappings_deinit) struct mappings mappings;
	const struct mapping *library = NULL;
	struct runtime runtime = native;

	if (!mappings_read(&mappings, target)) {
		threads_each(target, detect_by_thread, &runtime);
		runtime.is_guess = true;
	} else if (mappings.list.count) {
		runtime = *(detect_by_library(&mappings, &library) ?:
				    detect_by_program(target)	   ?:
								     &native);
		if (with_version && runtime.find_version)
			find_version(&runtime, target, library);
	}
	return runtime;
}

bool runtime_knows_dotnet_prefix(const struct runtime *runtime)
{
	return !*runtime->version || strtol(runtime->version, NULL, 10) >= FIRST_WITH_DOTNET_PREFIX;
}

char *runtime_describe(const struct runtime *runtime)
{
	return mem_printf("%s%s%s%s", runtime->product ?: runtime->name,
			  *runtime->version ? " " : "", runtime->version, runtime->variant ?: "");
}
