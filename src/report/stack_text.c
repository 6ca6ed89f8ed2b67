#include "report/stack_text.h"

#include "base/text.h"
#include "base/units.h"
#include "model/charges.h"
#include "model/filter.h"
#include "runtime/purposes.h"

/* A recursion through up to this many functions is shown once. */
#define MAX_CYCLE 8
#define MIN_REPEATS 4

static void print_line(struct buffer *out, const struct profile *profile, uint32_t id,
		       const char *before, const char *after)
{
	const struct frame *frame = &profile->frames.items[id];

	if (frame->line && frame->file)
		buffer_printf(out, "%s%s:%u%s", before,
			      text_basename(strtab_get(&profile->strings, frame->file)),
			      frame->line, after);
	else if (frame->line)
		buffer_printf(out, "%sline %u%s", before, frame->line, after);
}

static void print_frame(struct buffer *out, const struct profile *profile, uint32_t id)
{
	const struct frame *frame = &profile->frames.items[id];

	buffer_printf(out, "    %s", profile_frame_name(profile, id));
	print_line(out, profile, id, "  ", "");
	if (!frame->line && frame->kind == FRAME_NATIVE && frame->module)
		buffer_printf(out, "  %s", profile_frame_module(profile, id));
	buffer_add_byte(out, '\n');
}

/* How often the @cycle frames from @start on come again at once. */
static size_t count_repeats(const id_list *frames, size_t start, size_t cycle)
{
	size_t end = start + cycle;

	while (end < frames->count && frames->items[end] == frames->items[end - cycle])
		end++;
	return (end - start) / cycle - 1;
}

/* How many frames from @start on have no name and lie in one module, as a stripped runtime's do. */
static size_t count_unnamed(const struct profile *profile, const id_list *frames, size_t start)
{
	const struct frame *all = profile->frames.items;
	uint32_t module = all[frames->items[start]].module;
	size_t end = start;

	while (module && end < frames->count && all[frames->items[end]].kind == FRAME_UNNAMED &&
	       all[frames->items[end]].module == module)
		end++;
	return end - start;
}

static void print_frames(struct buffer *out, const struct profile *profile, const id_list *frames)
{
	for (size_t at = 0; at < frames->count;) {
		size_t cycle = 1, unnamed = profile->raw ? 0 : count_unnamed(profile, frames, at);

		if (unnamed > 1) {
			buffer_printf(out, "    ... %zu frames in %s\n", unnamed,
				      profile_frame_module(profile, frames->items[at]));
			at += unnamed;
			continue;
		}
		while (cycle <= MAX_CYCLE && count_repeats(frames, at, cycle) < MIN_REPEATS)
			cycle++;
		if (cycle > MAX_CYCLE) {
			print_frame(out, profile, frames->items[at++]);
			continue;
		}
		size_t repeats = count_repeats(frames, at, cycle);

		for (size_t i = 0; i < cycle; i++)
			print_frame(out, profile, frames->items[at + i]);
		buffer_printf(out, "    ... the last %zu frame%s %s more times\n", cycle,
			      cycle > 1 ? "s" : "", units_count(repeats).text);
		at += cycle * (repeats + 1);
	}
}

static void print_frame_json(struct json *json, const struct profile *profile, uint32_t id)
{
	const struct frame *frame = &profile->frames.items[id];

	json_open(json, NULL, '{');
	json_string(json, "name", profile_frame_name(profile, id));
	json_string(json, "module", profile_frame_module(profile, id));
	json_bool(json, "managed", frame_kind_is_managed(frame->kind));
	if (frame->file)
		json_string(json, "file", strtab_get(&profile->strings, frame->file));
	if (frame->line)
		json_number(json, "line", frame->line);
	json_close(json, '}');
}

static void unfold(struct profile *profile, uint32_t stack, bool is_inverted, id_list *frames)
{
	stacks_unfold(&profile->stacks, is_inverted ? filter_invert_stack(profile, stack) : stack,
		      frames);
}

void stack_print_text(struct buffer *out, struct profile *profile, uint32_t stack, bool is_inverted)
{
	SCOPED(id_list_deinit) id_list frames = { 0 };

	unfold(profile, stack, is_inverted, &frames);
	print_frames(out, profile, &frames);
	buffer_add_text(out, stack ? "" : "    [no stack]\n");
}

void stack_print_json(struct json *json, struct profile *profile, uint32_t stack, bool is_inverted)
{
	SCOPED(id_list_deinit) id_list frames = { 0 };

	unfold(profile, stack, is_inverted, &frames);
	json_open(json, "frames", '[');
	VEC_EACH (frame, &frames)
		print_frame_json(json, profile, *frame);
	json_close(json, ']');
}

bool stack_has_application(const struct profile *profile, uint32_t stack)
{
	for (; stack; stack = stacks_parent(&profile->stacks, stack))
		if (owners_is_application(&profile->owners, stacks_frame(&profile->stacks, stack)))
			return true;
	return false;
}

static void print_function(struct buffer *out, const struct profile *profile, uint32_t frame)
{
	const char *name = profile_frame_name(profile, frame);

	buffer_add(out, name, *name == '[' ? strlen(name) : strcspn(name, "("));
}

void stack_print_place(struct buffer *out, const struct profile *profile, uint32_t stack)
{
	uint32_t id = charge_of(profile, stack).frame;

	if (id == CHARGE_NONE) {
		buffer_add_text(out, "unknown code");
		return;
	}
	print_function(out, profile, id);
	print_line(out, profile, id, " (", ")");
}

void stack_print_call(struct buffer *out, const struct profile *profile, uint32_t stack)
{
	uint32_t charged = charge_of(profile, stack).frame, found = charged;
	bool has_method = false;

	/*
	 * The outermost method that is known to wait; else the innermost; else a native function.
	 */
	for (; stack && stacks_frame(&profile->stacks, stack) != charged;
	     stack = stacks_parent(&profile->stacks, stack)) {
		uint32_t id = stacks_frame(&profile->stacks, stack);
		enum frame_kind kind = profile->frames.items[id].kind;
		const char *name = profile_frame_name(profile, id);
		enum purpose purpose = runtime_purpose_of(name);

		if (*name == '[' || kind == FRAME_UNNAMED || strstr(name, "IL_STUB"))
			continue;
		if (!has_method || purpose == PURPOSE_AWAIT || purpose == PURPOSE_LOCK ||
		    purpose == PURPOSE_SLEEP)
			found = id;
		has_method |= frame_kind_is_managed(kind);
	}
	if (found == charged)
		return;
	buffer_add_text(out, ", in ");
	print_function(out, profile, found);
}
