/*
 * metadata.h: spell the records of a NativeAOT program's metadata as CoreCLR's events would.
 *
 * The records are those of SchemaDef.cs in dotnet/runtime. They know generic definitions and not
 * their instances, so every argument of a method's own type is System.__Canon.
 */
#pragma once

#include "runtime/dotnet/csharp.h"
#include "runtime/dotnet/native_format.h"

struct aot_metadata {
	struct aot_blob blob;
	unsigned kind_bits; /* of a handle: 8, and 7 since .NET 10 */
};

/** Where a method's records are. */
struct aot_record {
	uint32_t type; /* a handle as the maps have it, with its kind in the high bits */
	uint32_t name, signature; /* offsets */
};

/** .NET 10 changed the format without a version number, so the handle @type is probed. */
struct aot_metadata aot_metadata_of(struct aot_blob blob, uint32_t type);

/** Set the name and signature of @record from the Method record at @offset. */
void aot_metadata_method(const struct aot_metadata *metadata, uint32_t offset,
			 struct aot_record *record);

/** Append the type with the @handle that a map has, without arguments. Fails if it is damaged. */
bool aot_metadata_type(const struct aot_metadata *metadata, uint32_t handle, struct buffer *out);

/** The name in the Field record at @offset. */
struct slice aot_metadata_field(const struct aot_metadata *metadata, uint32_t offset);

/** Whether the string at @offset is @text. */
bool aot_metadata_string_is(const struct aot_metadata *metadata, uint32_t offset,
			    const struct buffer *text);

/** All zeroes is ready for use. */
struct aot_spelling {
	struct buffer module, type, name, signature;
};

void aot_spelling_deinit(struct aot_spelling *spelling);
void aot_spelling_clear(struct aot_spelling *spelling);

/** Its strings last until @spelling changes. */
struct dotnet_method_name aot_spelling_name(struct aot_spelling *spelling);

/** Append to ->type an argument for each generic parameter that it declares. */
void aot_spelling_add_arguments(struct aot_spelling *spelling);

/** Start ->signature with what tells csharp.h that the method has @count generic parameters. */
void aot_spelling_add_arity(struct aot_spelling *spelling, size_t count);

/** Replace @spelling. Fails if the records are damaged. */
bool aot_metadata_spell(const struct aot_metadata *metadata, struct aot_record record,
			struct aot_spelling *spelling);
