/* stack_text.h: one stack of a profile, for people and as JSON. */
#pragma once

#include "base/json.h"
#include "model/profile.h"

/** An indented line for each frame, leaf first unless it @is_inverted. What repeats is folded. */
void stack_print_text(struct buffer *out, struct profile *profile, uint32_t stack,
		      bool is_inverted);

/** The member "frames". */
void stack_print_json(struct json *json, struct profile *profile, uint32_t stack, bool is_inverted);

/* These need the profile's ->owners. */

bool stack_has_application(const struct profile *profile, uint32_t stack);

/** "Shop.Log.Write (Log.cs:12)": the application's innermost method, or else the innermost. */
void stack_print_place(struct buffer *out, const struct profile *profile, uint32_t stack);

/** ", in Interop.Sys.Write": what that waits in, if it has called anything. */
void stack_print_call(struct buffer *out, const struct profile *profile, uint32_t stack);
