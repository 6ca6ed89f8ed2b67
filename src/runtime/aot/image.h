/* image.h: the tables that the NativeAOT compiler puts in a program, and that stripping leaves. */
#pragma once

#include "runtime/dotnet/native_format.h"
#include "symbols/extents.h"

enum aot_table {
	AOT_METADATA, /* types, names and signatures */
	AOT_STACK_TRACE_MAP, /* code to metadata, for methods that reflection does not see */
	AOT_INVOKE_MAP, /* the same for those that it does */
	AOT_TYPE_MAP, /* run-time types to metadata */
	AOT_FIXUPS, /* the addresses that those two maps refer to by number */
	AOT_DEHYDRATED, /* instructions that build the run-time types at start-up */
	AOT_FIELD_MAP, /* the fields that reflection sees */
	AOT_STATICS, /* for each class, where a pointer to its static references is */
	AOT_TABLES,
};

/** A table that is absent is empty. */
struct aot_image {
	struct aot_blob tables[AOT_TABLES];
};

/** The section of managed code, even in a debug file; NULL unless @file is NativeAOT. */
const Elf64_Shdr *aot_image_code(const struct elf_file *file);

/** Load the tables. Returns NULL, or a clause on why not. Call aot_image_deinit() either way. */
const char *aot_image_init(struct aot_image *image, const struct elf_file *file);
void aot_image_deinit(struct aot_image *image);

/**
 * The start of the method that the code at @address is part of, or only leads to: it may be in an
 * exception handler, or in a stub that unboxes a struct. @extent_out bounds that code.
 */
bool aot_image_method(const struct elf_file *file, uint64_t address, uint64_t *start_out,
		      struct extent *extent_out);

/** The same for only the simplest stubs, which is much faster. */
bool aot_image_follow_stub(const struct elf_file *file, uint64_t address, uint64_t *start_out,
			   struct extent *extent_out);

/** Whether @function is managed code that native code calls. */
bool aot_image_is_entered_from_native_code(const struct elf_file *file,
					   const struct extent *function);
