#include "runtime/runtime.h"

#include "base/fd.h"
#include "base/text.h"
#include "runtime/aot/heap.h"
#include "runtime/aot/names.h"
#include "runtime/aot/recorded.h"
#include "runtime/clr/awaiters.h"
#include "runtime/clr/metrics.h"
#include "runtime/clr/pending.h"
#include "runtime/dotnet/landmarks.h"
#include "runtime/dotnet/walker.h"
#include "runtime/hotspot/metrics.h"
#include "runtime/hotspot/parked.h"
#include "runtime/hotspot/walker.h"
#include "runtime/mono/metrics.h"
#include "runtime/mono/walker.h"
#include "symbols/module.h"
#include "symbols/symbol_table.h"
#include "target/access.h"
#include "target/mappings.h"
#include "target/threads.h"

#include <gelf.h>

#define FIRST_WITH_DOTNET_PREFIX 6
#define MAX_SECTIONS 256
#define MAX_NAMES_SIZE MIB

/*
 * All that .NET's own Mono has events for: the loader, the JIT, threads, contention, exceptions,
 * types, heap dumps and waits. It tells of a GC only within a heap dump, and never of allocations.
 * See gen-eventing-event-inc.lst and ep-rt-mono-runtime-provider.c in src/mono/mono/eventpipe.
 */
#define MONOVM_KEYWORDS 0x4c0819fc8f8ULL

static const struct runtime native = { .name = "native" };

/* If a process has several, the first counts. */
static const struct runtime runtimes[] = {
	{
		.name = "NativeAOT",
		.product = ".NET",
		.variant = " NativeAOT",
		.is_managed = true,
		.has_eventpipe = true,
		.may_omit_eventpipe = true,
		.first_with_sampler = AOT_FIRST_WITH_SAMPLER,
		.open_clr = aot_runtime_open,
		.open_metrics = aot_metrics_open,
		.section = "managedcode",
		.find_version = version_of_aot,
		.create_namer = aot_names_namer,
	},
	{
		.name = "MonoVM",
		.product = ".NET",
		.variant = " MonoVM",
		.is_managed = true,
		.has_eventpipe = true,
		.reports_jit_code = true,
		.absent_keywords = ~MONOVM_KEYWORDS,
		.libraries = { "libcoreclr.so" },
		.export = "monovm_initialize",
		.find_version = version_of_coreclr,
		.create_walker = dotnet_walker_create,
	},
	{
		.name = "CoreCLR",
		.product = ".NET",
		.is_managed = true,
		.has_eventpipe = true,
		.reports_jit_code = true,
		.has_tracepoints = true,
		.loads_agent = true,
		.open_clr = coreclr_runtime_open,
		.open_metrics = coreclr_metrics_open,
		.open_awaits = clr_pending_open,
		.create_async_walker = clr_awaiters_create,
		.libraries = { "libcoreclr.so" },
		.marker = "/memfd:doublemapper",
		.symbol = "DotNetRuntimeInfo",
		.threads = { ".NET ", "dotnet\n" },
		.find_version = version_of_coreclr,
		.create_walker = dotnet_walker_create,
		.create_library_namer = coreclr_landmarks_namer,
	},
	{
		.name = "JVM",
		.is_managed = true,
		.has_jvm_attach = true,
		.loads_agent = true,
		.open_metrics = hotspot_metrics_open,
		.open_awaits = hotspot_parked_open,
		.libraries = { "libjvm.so" },
		.threads = { "VM Thread", "java\n" },
		.find_version = version_of_jvm,
		.create_walker = hotspot_walker_create,
	},
	{
		.name = "Mono",
		.is_managed = true,
		.takes_mono_module = true,
		.open_metrics = mono_metrics_open,
		.libraries = { "libmonosgen-2.0.so", "libmonoboehm-2.0.so" },
		.marker = MONO_MODULE_FILE,
		.symbol = "mono_jit_init",
		.threads = { "SGen worker" },
		.find_version = version_of_mono,
		.create_walker = mono_walker_create,
	},
};

#define EACH_RUNTIME(row) \
	for (const struct runtime *(row) = runtimes; (row) < runtimes + ARRAY_SIZE(runtimes); \
	     (row)++)

static bool starts_with_either(const char *text, const char *const prefixes[2])
{
	return (prefixes[0] && text_starts_with(text, prefixes[0])) ||
	       (prefixes[1] && text_starts_with(text, prefixes[1]));
}

/* @file is one of the row's libraries by its name, or NULL if that cannot be read. */
static bool has_export(const struct runtime *row, const struct elf_file *file)
{
	uint64_t address;

	return !row->export || (file && symbol_find_named(file, SHT_DYNSYM, row->export, &address));
}

const struct runtime *runtime_of_mapping(const char *path, struct module *module)
{
	bool has_binary = module && module->binary;

	EACH_RUNTIME (row) {
		bool is_library = starts_with_either(text_basename(path), row->libraries) &&
				  has_export(row, has_binary ? binary_file(module->binary) : NULL);

		if (is_library && row->create_library_namer && has_binary && !module->namer)
			module->namer = row->create_library_namer(module->binary);
		if (is_library || (row->marker && strstr(path, row->marker)))
			return row;
	}
	EACH_RUNTIME (row)
		if (row->create_namer && has_binary &&
		    (module->namer || (module->namer = row->create_namer(module->binary))))
			return row;
	return NULL;
}

static bool is_library_of(const struct runtime *row, const struct target *target,
			  const struct mapping *mapping)
{
	if (!mapping->is_executable ||
	    !starts_with_either(text_basename(mapping->path), row->libraries))
		return false;
	SCOPED(elf_file_drop)
	struct elf_file *file = row->export ? elf_file_open(mapping_open(target, mapping)) : NULL;

	return has_export(row, file);
}

static const struct runtime *detect_by_library(const struct target *target,
					       const struct mappings *mappings,
					       const struct mapping **library_out)
{
	EACH_RUNTIME (row)
		VEC_EACH (mapping, &mappings->list)
			if (is_library_of(row, target, mapping)) {
				*library_out = mapping;
				return row;
			}
	return NULL;
}

/* A runtime that is linked into the program shows in its section names or its exported symbols. */
const struct runtime *runtime_of_program(int fd)
{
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

static bool version_from_path(const char *path, runtime_version version)
{
	static const char shared[] = "/Microsoft.NETCore.App/";
	const char *folder = strstr(path, shared);

	return folder && version_parse(folder + strlen(shared), version);
}

struct runtime runtime_identify(const struct target *target, bool with_version)
{
	SCOPED(mappings_deinit) struct mappings mappings;
	const struct mapping *library = NULL;
	struct runtime runtime = native;

	if (!mappings_read(&mappings, target)) {
		threads_each(target, detect_by_thread, &runtime);
		runtime.is_guess = true;
		return runtime;
	}
	const struct runtime *row = detect_by_library(target, &mappings, &library);
	SCOPED(fd_close)
	int fd = row || !mappings.list.count ? -1 : target_open_proc(target, "exe");

	runtime = *(row ?: runtime_of_program(fd) ?: &native);
	if (!with_version || !runtime.find_version ||
	    (library && version_from_path(library->path, runtime.version)))
		return runtime;
	if (library)
		fd = mapping_open(target, library);
	runtime.find_version(fd, runtime.version);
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
