#include "format/text/lines.h"

#include "base/units.h"
#include "runtime/dotnet/symbol_name.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <xxhash.h>

#define MAX_LINE_SIZE (16 * MIB)
#define MAX_MEMOS 250000
#define LINE_SEARCH_SIZE KIB
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct slice text_take_line(struct slice *text)
{
	struct slice line = *text;

	/*
	 * In steps, or a file with only one kind of line end would be searched whole for each line.
	 */
	for (size_t pos = 0; pos < line.size; pos += LINE_SEARCH_SIZE) {
		struct slice part = slice_to(slice_from(line, pos), LINE_SEARCH_SIZE);
		const char *feed = memchr(part.text, '\n', part.size);
		const char *end =
			memchr(part.text, '\r', feed ? (size_t)(feed - part.text) : part.size) ?:
												 feed;

		if (end)
			line.size = (size_t)(end - line.text);
	}
	*text = slice_from(*text, line.size);
	slice_eat(text, "\r");
	slice_eat(text, "\n");
	return line;
}

struct slice text_of(struct bytes head)
{
	struct slice text = { (const char *)head.data, head.size };

	slice_eat(&text, BYTE_ORDER_MARK);
	return slice_to(text, memchr(text.text, 0, MIN(text.size, KIB)) ? 0 : text.size);
}

struct slice text_strip(struct slice s)
{
	while (s.size && (*s.text == ' ' || *s.text == '\t'))
		s = slice_from(s, 1);
	while (slice_last(s) == ' ' || slice_last(s) == '\t')
		s.size--;
	return s;
}

bool text_parse_number(struct slice s, uint64_t *value_out)
{
	uint64_t value = 0;

	if (!s.size || s.size > 19)
		return false;
	for (size_t i = 0; i < s.size; i++) {
		if (!isdigit((unsigned char)s.text[i]))
			return false;
		value = 10 * value + (uint64_t)(s.text[i] - '0');
	}
	*value_out = value;
	return true;
}

bool text_parse_real(struct slice s, double *value_out)
{
	char text[64], *end;
	uint64_t whole;

	if (text_parse_number(s, &whole)) {
		*value_out = (double)whole;
		return true;
	}
	if (!s.size || s.size >= sizeof(text) || *s.text == '+' || *s.text == '-')
		return false;
	*(char *)mempcpy(text, s.text, s.size) = '\0';
	if (strspn(text, "0123456789.eE+-") < s.size)
		return false;
	*value_out = strtod(text, &end);
	return !*end && isfinite(*value_out);
}

static struct error *check_limits(const struct text_reader *r)
{
	if (r->limit)
		return error_create(ERROR_BAD_INPUT, "line %" PRIu64 ": %s", r->line_number,
				    r->limit);
	if (r->input.size > MAX_LINE_SIZE)
		return error_create(ERROR_BAD_INPUT,
				    "line %" PRIu64 " is longer than the limit of 16 MiB",
				    r->line_number + 1);
	if (r->profile->threads.count > TEXT_MAX_THREADS)
		return error_create(ERROR_BAD_INPUT,
				    "it has more than the limit of a million threads");
	return profile_check_stack_nodes(r->profile, stacks_count(&r->tree));
}

static void take_lines(struct text_reader *r, size_t size)
{
	for (struct slice rest = { r->input.data, size }; rest.size && !r->limit;) {
		struct slice line = text_take_line(&rest);

		r->line_number++;
		slice_eat(&line, BYTE_ORDER_MARK); /* files that were joined have several */
		const char *problem = memchr(line.text, 0, line.size) ? "it is not text" :
									r->take_line(r, line);
		if (problem && !r->bad_lines++) {
			r->problem = problem;
			r->first_bad_line = r->line_number;
		}
	}
	buffer_shift(&r->input, size);
}

static struct error *advance(struct reader *reader)
{
	struct text_reader *r = (struct text_reader *)reader;
	const char *fresh = r->input.data + r->searched;
	const char *end = memrchr(fresh, '\n', r->input.size - r->searched);

	if (!end && r->input.size > r->searched)
		end = memrchr(fresh, '\r', r->input.size - r->searched - 1);
	if (end)
		take_lines(r, (size_t)(end + 1 - r->input.data));
	r->searched = r->input.size;
	return check_limits(r);
}

static struct dotnet_frame frame_of(struct text_reader *r, struct text_symbol *symbol)
{
	if (!symbol->frame.frame) {
		if (symbol->method != CODE_NONE)
			symbol->frame =
				dotnet_methods_frame(&r->methods, symbol->method, r->profile);
		else
			symbol->frame.frame = profile_frame(
				r->profile, strtab_get(&r->strings, symbol->name),
				strtab_get(&r->strings, symbol->module), symbol->kind);
		/* No thread was stopped for these samples, so time at a safepoint is real. */
		symbol->frame.activity = ACTIVITY_APPLICATION;
		symbol->frame.frame++;
	}
	struct dotnet_frame frame = symbol->frame;

	frame.frame--;
	return frame;
}

static uint32_t name_stack(void *context, uint32_t node, uint64_t time_ns)
{
	struct text_reader *r = context;
	uint32_t stack = STACK_EMPTY;

	(void)time_ns;
	stacks_unfold(&r->tree, node, &r->unfolded);
	r->frames.count = 0;
	for (size_t i = r->unfolded.count; i--;)
		dotnet_fold_frame(&r->frames, frame_of(r, &r->symbols.items[r->unfolded.items[i]]));
	VEC_EACH (frame, &r->frames)
		stack = stacks_push(&r->profile->stacks, stack, frame->frame);
	return stack;
}

void text_reader_init(struct text_reader *r, struct profile *profile, const char *format)
{
	r->reader.input = &r->input;
	r->reader.advance = advance;
	r->profile = profile;
	profile->info.format = format;
	profile->info.has_only_cpu = true;
	if (profile->events) {
		profile->events->name_stack = name_stack;
		profile->events->name_context = r;
	}
}

void text_reader_deinit(struct text_reader *r)
{
	buffer_deinit(&r->input);
	strtab_deinit(&r->strings);
	idmap_deinit(&r->symbol_ids);
	free(r->symbols.items);
	idmap_deinit(&r->spellings);
	id_list_deinit(&r->memos);
	stacks_deinit(&r->tree);
	dotnet_methods_deinit(&r->methods);
	id_list_deinit(&r->unfolded);
	free(r->frames.items);
}

uint32_t text_reader_string(struct text_reader *r, struct slice text)
{
	return strtab_intern(&r->strings, text.text, MIN(text.size, PROFILE_MAX_NAME));
}

uint32_t text_reader_symbol(struct text_reader *r, struct slice name, struct slice module,
			    enum frame_kind kind)
{
	struct text_symbol symbol = { text_reader_string(r, name), text_reader_string(r, module),
				      kind, CODE_NONE };
	uint32_t id = idmap_intern(&r->symbol_ids,
				   idmap_pair(symbol.name, symbol.module | (uint32_t)kind << 28));

	if (id < r->symbols.count)
		return id;
	SCOPED(dotnet_symbol_deinit) struct dotnet_symbol parsed = { 0 };

	if (!r->profile->raw && dotnet_symbol_parse(&parsed, strtab_get(&r->strings, symbol.name),
						    strtab_get(&r->strings, symbol.module), false))
		symbol.method = dotnet_methods_add(&r->methods, parsed.module, &parsed.method);
	VEC_PUSH(&r->symbols, symbol);
	return id;
}

uint32_t *text_reader_memo(struct text_reader *r, struct slice spelling)
{
	if (UNLIKELY(r->memos.count == MAX_MEMOS)) {
		idmap_deinit(&r->spellings);
		r->memos.count = 0;
	}
	return IDMAP_ITEM(&r->spellings, &r->memos, XXH3_64bits(spelling.text, spelling.size));
}

struct error *text_reader_drain(struct text_reader *r)
{
	r->is_cut = r->input.size && r->input.data[r->input.size - 1] != '\r';
	take_lines(r, r->input.size);
	return check_limits(r);
}

static void name_series(struct text_reader *r)
{
	struct series *all = r->profile->series;
	SCOPED(mem_drop) uint32_t *named = mem_alloc(stacks_count(&r->tree), sizeof(*named));

	for (struct series *series = all; series < all + SAMPLE_KINDS; series++) {
		VEC_EACH (sample, &series->samples)
			if (!named[sample->stack])
				named[sample->stack] = name_stack(r, sample->stack, 0);
		if (series->samples.count)
			series_renumber(series, named, stacks_count(&r->tree));
	}
}

struct series *text_series_of_counts(struct profile *profile, double scale)
{
	SCOPED(mem_drop) char *other = mem_printf("units of %g counts", 1 / scale);
	const char *name = scale == 1			? "samples" :
			   scale == TEXT_FRACTION_SCALE ? "millionths of a count" :
							  other;
	struct series *series = profile_own_series(profile, name, UNIT_COUNT);

	series->own_kind.cpu_ns = NS_PER_MS / scale;
	return series;
}

void text_reader_conclude(struct text_reader *r, const char *cause)
{
	struct trace_info *info = &r->profile->info;

	if (cause)
		info->damage = mem_printf("line %" PRIu64 ": %s", r->line_number, cause);
	else if (r->bad_lines > 1)
		info->damage = mem_printf("line %" PRIu64 ": %s (%s lines in all are left out)",
					  r->first_bad_line, r->problem,
					  units_count(r->bad_lines).text);
	else if (r->bad_lines)
		info->damage = mem_printf("line %" PRIu64 ": %s", r->first_bad_line, r->problem);
	info->is_read_past_damage = !cause;
	VEC_EACH (symbol, &r->symbols)
		info->methods += symbol->kind != FRAME_UNNAMED && symbol->kind != FRAME_LABEL;
	name_series(r);
}
