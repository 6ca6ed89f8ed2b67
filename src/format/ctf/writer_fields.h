/* writer_fields.h: the model's fields as CTF 1.8 declares and stores them. Nothing is aligned. */
#pragma once

#include "base/strtab.h"
#include "model/value.h"

/** The names of the types that the declarations use. */
extern const char ctf_type_aliases[];

/** A struct whose members are being declared. Zero all but the first two. */
struct ctf_struct {
	struct buffer *out;
	uint32_t pointer_size;
	struct strtab names;
};

static inline void ctf_struct_deinit(struct ctf_struct *scope)
{
	strtab_deinit(&scope->names);
}

/** Whether @field is stored as a number or a string. */
bool ctf_is_scalar(const struct field *field);

/** Declare @field as the next member, under a name that CTF allows. */
void ctf_declare_member(struct ctf_struct *scope, const struct field *field);

/** Append @value, which was decoded as @field. Returns value_skip(@value). */
const struct value *ctf_encode_value(struct buffer *out, const struct field *field,
				     const struct value *value, uint32_t pointer_size);
