/*
 * reader.c: "root;...;leaf COUNT" lines, from stackcollapse scripts, async-profiler or us; and
 * "root;...;leaf BEFORE AFTER", from difffolded.pl.
 */
#include "format/text/lines.h"

#include <ctype.h>
#include <math.h>

#define MAX_TOTAL_COUNT 1e27

struct collapsed {
	struct text_reader text;
	bool has_two_counts, reads_first, has_fractions;
	/* What a count weighs depends on their sum, so they wait for the end. */
	struct idmap stacks;
	VEC(double) counts;
	double total;
};

/* The suffixes of flamegraph.pl and async-profiler. */
static const struct {
	char letter;
	enum frame_kind kind;
} annotations[] = {
	{ 'k', FRAME_KERNEL },	{ 'j', FRAME_MANAGED },	    { '1', FRAME_MANAGED },
	{ 'i', FRAME_INLINED }, { '0', FRAME_INTERPRETED },
};

static bool split_count(struct slice *line, double *count_out)
{
	size_t start = line->size;

	while (start && line->text[start - 1] != ' ' && line->text[start - 1] != '\t')
		start--;
	if (!start || !text_parse_real(slice_from(*line, start), count_out))
		return false;
	*line = text_strip(slice_to(*line, start));
	return true;
}

static uint32_t symbol_of(struct text_reader *r, struct slice name)
{
	enum frame_kind kind = FRAME_MANAGED;
	bool is_annotated = !r->profile->raw && name.size > 4 && slice_last(name) == ']' &&
			    slice_starts(slice_from(name, name.size - 4), "_[");

	for (size_t i = 0; is_annotated && i < ARRAY_SIZE(annotations); i++) {
		if (name.text[name.size - 2] != annotations[i].letter)
			continue;
		kind = annotations[i].kind;
		name.size -= 4;
		break;
	}
	return text_reader_symbol(r, name.size ? name : slice_of("[unknown]"), slice_of(""), kind);
}

static uint32_t take_frame(struct text_reader *r, struct slice *line)
{
	const char *end = memchr(line->text, ';', line->size);
	struct slice name = slice_to(*line, end ? (size_t)(end - line->text) : line->size);
	uint32_t *memo = text_reader_memo(r, name);

	*line = slice_from(*line, name.size + 1);
	if (UNLIKELY(!*memo))
		*memo = symbol_of(r, name) + 1;
	return *memo - 1;
}

static bool is_blank_or_comment(struct slice line)
{
	return !line.size || slice_is(line, "#") || slice_starts(line, "# ");
}

static const char *take_line(struct text_reader *r, struct slice line)
{
	struct collapsed *c = (struct collapsed *)r;
	uint32_t stack = STACK_EMPTY;
	double count, first;

	line = text_strip(line);
	if (is_blank_or_comment(line))
		return NULL;
	if (!split_count(&line, &count))
		return "a stack has no count";
	if (c->has_two_counts && !split_count(&line, &first))
		return "a stack has one count, where the others have two";
	if (c->has_two_counts && c->reads_first)
		count = first;
	for (size_t depth = 0; line.size && !r->limit; depth++) {
		stack = stacks_push(&r->tree, stack, take_frame(r, &line));
		if (depth == STACK_MAX_DEPTH)
			r->limit = TEXT_TOO_DEEP;
	}
	if ((c->total += count) > MAX_TOTAL_COUNT)
		r->limit = "the counts add up to more than the limit of 10^27";
	c->has_fractions |= count != floor(count);
	*IDMAP_ITEM(&c->stacks, &c->counts, stack) += count;
	return NULL;
}

/* Counts are weights, unless their sum is too large to hold or they have fractions. */
static double choose_scale(const struct collapsed *c)
{
	double scale = c->has_fractions ? TEXT_FRACTION_SCALE : 1;

	while (c->total * scale > (double)TEXT_MAX_TOTAL_NS)
		scale /= 1000;
	while (c->has_fractions && c->total * scale < TEXT_FRACTION_SCALE &&
	       scale < MAX_TOTAL_COUNT)
		scale *= 1000;
	return scale;
}

static void add_samples(struct collapsed *c)
{
	struct profile *profile = c->text.profile;
	double scale = choose_scale(c);
	struct series *series = text_series_of_counts(profile, scale);

	for (size_t i = 0; i < c->counts.count; i++) {
		double count = c->counts.items[i], whole = floor(count);
		struct sample sample = { profile_thread(profile, 0),
					 (uint32_t)c->stacks.keys.items[i] };

		/* A product of whole numbers can have more digits than a double holds. */
		if (scale >= 1 && whole >= 1)
			sample.weight = (uint64_t)whole * (uint64_t)scale +
					(uint64_t)round((count - whole) * scale);
		else
			sample.weight = (uint64_t)round(count * scale);
		sample.count = (uint64_t)fmin(ceil(count), (double)sample.weight);
		profile->info.samples += sample.count;
		if (series->wanted && sample.weight)
			series_add(series, &sample, 0);
	}
}

static struct error *check_column(struct collapsed *c)
{
	struct profile *profile = c->text.profile;
	const char *column = profile->sample_index;

	if (!c->has_two_counts)
		return NULL;
	if (!column)
		VEC_PUSH(&profile->info.caveats,
			 mem_strdup("each line ends in two counts, and the second is read; diff "
				    "compares the two"));
	else if (!c->reads_first && strcmp(column, "after") != 0)
		return error_create(ERROR_FAILED, "it has no column '%s', only before, after",
				    column);
	return NULL;
}

static struct error *finish(struct reader *reader, const char *cause)
{
	struct collapsed *c = (struct collapsed *)reader;
	struct profile *profile = c->text.profile;

	if (profile->events)
		return error_create(ERROR_BAD_INPUT,
				    "collapsed stacks are sums, and hold no events");
	TRY(check_column(c));
	if (!cause) /* else the last count may have lost digits */
		TRY(text_reader_drain(&c->text));
	add_samples(c);
	text_reader_conclude(&c->text, cause);
	for (enum sample_kind kind = 0; profile->info.samples && kind < SAMPLE_KINDS; kind++)
		profile->series[kind].why_empty = "collapsed stacks do not say what they count";
	profile->info.events = profile->info.samples;
	profile->info.lacks_times = profile->info.lacks_threads = true;
	trace_info_set(&profile->info.no_samples_reason, "no stack has a usable count");
	return NULL;
}

static void destroy(struct reader *reader)
{
	struct collapsed *c = (struct collapsed *)reader;

	text_reader_deinit(&c->text);
	idmap_deinit(&c->stacks);
	free(c->counts.items);
	free(c);
}

static struct reader *create(struct profile *profile)
{
	struct collapsed *c = NEW(struct collapsed);

	c->text = (struct text_reader){ { .finish = finish, .destroy = destroy },
					.take_line = take_line };
	text_reader_init(&c->text, profile, "collapsed");
	return &c->text.reader;
}

static struct reader *create_differential(struct profile *profile)
{
	struct collapsed *c = (struct collapsed *)create(profile);

	c->has_two_counts = true;
	c->reads_first = !strcmp(profile->sample_index ?: "", "before");
	profile->info.format = DIFFERENTIAL_FORMAT_NAME;
	return &c->text.reader;
}

/* "Exit code", but neither "GC Thread" nor "parse(char *)". */
static bool is_prose(struct slice name)
{
	for (size_t i = 1; i < name.size && !memchr(name.text, '(', name.size); i++)
		if (name.text[i - 1] == ' ' && !isupper((unsigned char)name.text[i]))
			return true;
	return false;
}

/* Nearly all lines have a count. Prose can end in numbers too, but has no stacks. */
static bool recognize(struct bytes head)
{
	size_t good = 0, bad = 0, stacks = 0, sentences = 0;

	for (struct slice rest = text_of(head); rest.size;) {
		struct slice line = text_strip(text_take_line(&rest));
		double count;

		if (is_blank_or_comment(line))
			continue;
		if (!split_count(&line, &count)) {
			bad += rest.size > 0; /* the last may go on */
			continue;
		}
		good++;
		if (memchr(line.text, ';', line.size))
			stacks++;
		else
			sentences += is_prose(line);
	}
	return good && (stacks ? good >= 2 * bad : !bad && 2 * sentences < good);
}

/* A name can end in a number too, as "worker 2" does; but then not all do, or a stack repeats. */
static bool recognize_differential(struct bytes head)
{
	SCOPED(strtab_deinit) struct strtab stacks = { 0 };
	bool has_stack = false;

	for (struct slice rest = text_of(head); rest.size;) {
		struct slice line = text_strip(text_take_line(&rest));
		size_t known = strtab_count(&stacks);
		double count;

		if (is_blank_or_comment(line) || !split_count(&line, &count))
			continue;
		if (!split_count(&line, &count)) {
			if (rest.size || !has_stack || head.size < MIB) /* else it may go on */
				return false;
		} else if (strtab_intern(&stacks, line.text, line.size) < known) {
			return false;
		}
		has_stack |= memchr(line.text, ';', line.size) != NULL;
	}
	return has_stack && recognize(head);
}

const struct read_format collapsed_text_format = { recognize, create };
const struct read_format differential_text_format = { recognize_differential, create_differential };
