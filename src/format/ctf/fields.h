/* fields.h: libbabeltrace2's fields, in the model's terms. */
#pragma once

#include "base/arena.h"
#include "model/event.h"

#include <babeltrace2/babeltrace.h>

/** How values of @type are laid out by ctf_field_encode(). @name is copied. */
struct field ctf_field_describe(const bt_field_class *type, const char *name, struct arena *arena);

/** Append @value as @field, which was made of its class. */
void ctf_field_encode(struct buffer *out, const bt_field *value, const struct field *field);

/** The value of a signed or unsigned integer field. */
uint64_t ctf_field_integer(const bt_field *value);
