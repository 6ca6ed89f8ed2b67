/*
 * names.h: the managed methods of a NativeAOT binary, by address.
 *
 * The metadata in the binary comes first, since it has the names as they were written, and their
 * parameters. Symbols name what it leaves out, and DWARF adds lines. Addresses are those of link
 * time.
 */
#pragma once

#include "runtime/dotnet/csharp.h"
#include "symbols/binary.h"
#include "symbols/extents.h"

struct aot_names;

/** Strings last until the next call, and are not clean. */
struct aot_method {
	const char *module; /* the assembly */
	struct dotnet_method_name name;
	struct dotnet_method_name origin; /* what a state machine was made from; or all NULL */
	struct extent code; /* around the address, all of it this method's */
};

/** NULL unless @binary, which must outlive the result, is NativeAOT or the debug file of such. */
struct aot_names *aot_names_open(struct binary *binary);

/** Accepts NULL. */
void aot_names_close(struct aot_names *names);

/** Fails for the runtime's native code too, which binary_frame() names. */
bool aot_names_method(struct aot_names *names, uint64_t address, struct aot_method *method_out);

/** The same as a frame, with its file and line if they are known. */
bool aot_names_frame(struct aot_names *names, uint64_t address, struct frame_text *frame_out);

/**
 * The C# name of the type whose MethodTable is at @type in a process that has the binary at @bias;
 * or NULL. Its @memory is read only for what the file does not tell. It lasts until the next call.
 */
const char *aot_names_type(struct aot_names *names, const struct process_access *memory,
			   uint64_t bias, uint64_t type);

/** One clause on why addresses lack names, and what to supply. It lasts until the next call. */
const char *aot_names_unnamed_reason(struct aot_names *names);

/** aot_names_open(), for a struct module. */
struct code_namer *aot_names_namer(struct binary *binary);
