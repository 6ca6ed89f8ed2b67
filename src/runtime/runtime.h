/*
 * runtime.h: the table of runtimes, and which of them a process runs.
 *
 * Code outside this folder asks what a runtime can do, and never which one it is.
 */
#pragma once

#include "runtime/await_reader.h"
#include "runtime/version.h"
#include "runtime/walker_input.h"

struct module;

struct clr_image;
struct clr_runtime;
struct metric_input;

struct runtime {
	const char *name; /* "CoreCLR", as ps shows it */
	const char *product, *variant; /* before and after the version in a recording; optional */

	/* Abilities. */
	bool is_managed;
	bool has_eventpipe; /* and the .NET diagnostics socket */
	bool may_omit_eventpipe; /* a program has it only if it was published with it */
	bool reports_jit_code; /* EventPipe names its methods */
	bool has_tracepoints; /* LTTng can have the same events */
	bool has_jvm_attach; /* and so diagnostic commands, Flight Recorder and JVMTI */
	bool loads_agent; /* while it runs */
	bool takes_mono_module; /* which names its methods and fires LTTng events */
	unsigned first_with_sampler; /* the major version from which EventPipe samples stacks */
	uint64_t absent_keywords; /* of the runtime's provider: it has no such events */

	/** For the walker of .NET's heap; see runtime/clr/runtime.h. NULL for other heaps. */
	struct error *(*open_clr)(const struct clr_image *image, unsigned major,
				  struct clr_runtime **runtime_out);

	/** See runtime/metric_reader.h. Optional. */
	struct metric_reader *(*open_metrics)(const struct metric_input *input);

	/* See runtime/await_reader.h. Both are optional. */
	await_reader_opener *open_awaits;
	async_walker_creator *create_async_walker;

	/* How it is detected. All are optional. */
	const char *libraries[2]; /* prefixes of file names */
	const char *export; /* which they must have, where another runtime's have the same name */
	const char *marker; /* part of the path of another file that only it maps */
	const char *section, *symbol; /* of a program that has it linked in */
	const char *threads[2]; /* prefixes of thread names; a newline ends a whole name */
	version_finder *find_version;

	/* How its frames are named: by a walker, or from the file that holds their code. */
	walker_creator *create_walker;
	struct code_namer *(*create_namer)(struct binary *binary); /* NULL for others' files */
	struct code_namer *(*create_library_namer)(struct binary *binary); /* for ->libraries */

	/* Of one process, from runtime_identify(). */
	runtime_version version; /* "" if unknown */
	bool is_guess; /* we may not read its mappings, and went by its threads' names */
};

/** A copy of its row, or "native". Finding the version means searching the runtime's binary. */
struct runtime runtime_identify(const struct target *target, bool with_version);

/** The runtime that is linked into the program @fd; or NULL. */
const struct runtime *runtime_of_program(int fd);

/**
 * The runtime that an executable mapping of @path belongs to; or NULL. @module is that of the file,
 * or NULL, and gets its ->namer here.
 */
const struct runtime *runtime_of_mapping(const char *path, struct module *module);

/** Whether it reads settings that start with DOTNET_, which then win over those with COMPlus_. */
bool runtime_knows_dotnet_prefix(const struct runtime *runtime);

/** ".NET 8.0.1", ".NET 10.0.0 NativeAOT", "JVM 17.0.2". The caller frees it. */
char *runtime_describe(const struct runtime *runtime);
