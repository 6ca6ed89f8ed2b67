/* collapsed.c: "root;...;leaf COUNT" lines, from stackcollapse scripts, async-profiler or us. */
#include "read/text/lines.h"

/* The suffixes of flamegraph.pl and async-profiler. */
static const struct {
	char letter;
	enum frame_kind kind;
} annotations[] = {
	{ 'k', FRAME_KERNEL },	{ 'j', FRAME_MANAGED },	    { '1', FRAME_MANAGED },
	{ 'i', FRAME_INLINED }, { '0', FRAME_INTERPRETED },
};

/* flamegraph.pl allows a fraction, which is rounded here. */
static bool split_count(struct slice *line, uint64_t *count_out)
{
	size_t start = line->size;
	uint64_t fraction = 0;

	while (start && line->text[start - 1] != ' ' && line->text[start - 1] != '\t')
		start--;
	struct slice rest = slice_from(*line, start), whole = slice_split(&rest, '.');

	if (!start || !text_parse_number(whole, count_out) ||
	    (rest.size && !text_parse_number(slice_to(rest, 19), &fraction)))
		return false;
	*count_out += rest.size && *rest.text >= '5';
	*line = text_strip(slice_to(*line, start));
	return true;
}

static uint32_t take_frame(struct text_reader *r, struct slice *line)
{
	const char *end = memchr(line->text, ';', line->size);
	struct slice name = slice_to(*line, end ? (size_t)(end - line->text) : line->size);
	enum frame_kind kind = FRAME_MANAGED;
	bool is_annotated = !r->profile->raw && name.size > 4 && slice_last(name) == ']' &&
			    slice_starts(slice_from(name, name.size - 4), "_[");

	*line = slice_from(*line, name.size + 1);
	for (size_t i = 0; is_annotated && i < ARRAY_SIZE(annotations); i++) {
		if (name.text[name.size - 2] != annotations[i].letter)
			continue;
		kind = annotations[i].kind;
		name.size -= 4;
		break;
	}
	return text_reader_symbol(r, name.size ? name : slice_of("[unknown]"), slice_of(""), kind);
}

static bool is_blank_or_comment(struct slice line)
{
	return !line.size || slice_is(line, "#") || slice_starts(line, "# ");
}

static const char *take_line(struct text_reader *r, struct slice line)
{
	struct series *series = &r->profile->series[SAMPLE_CPU];
	struct trace_info *info = &r->profile->info;
	struct sample sample = { 0 };

	line = text_strip(line);
	if (is_blank_or_comment(line))
		return NULL;
	if (!split_count(&line, &sample.count))
		return "a stack has no count";
	if (sample.count > TEXT_MAX_TOTAL_NS / TEXT_GUESSED_INTERVAL_NS - info->samples)
		return "the counts add up to more than the limit of a trillion";
	for (size_t depth = 0; line.size; depth++) {
		if (depth == STACK_MAX_DEPTH)
			return "a stack is deeper than the limit of 8,192 frames";
		sample.stack = stacks_push(&r->tree, sample.stack, take_frame(r, &line));
	}
	info->samples += sample.count;
	sample.weight = sample.count * TEXT_GUESSED_INTERVAL_NS;
	sample.thread = profile_thread(r->profile, 0);
	if (series->wanted && sample.count)
		series_add(series, &sample, 0);
	return NULL;
}

static struct error *finish(struct reader *reader, const char *cause)
{
	struct text_reader *r = (struct text_reader *)reader;
	struct profile *profile = r->profile;

	if (profile->events)
		return error_create(ERROR_BAD_INPUT,
				    "collapsed stacks are sums, and hold no events");
	if (!cause) /* else the last count may have lost digits */
		text_reader_drain(r);
	text_reader_conclude(r, cause);
	profile->info.events = profile->info.samples;
	profile->info.lacks_times = profile->info.lacks_threads = true;
	profile->series[SAMPLE_CPU].estimate = "that takes each count for 1 ms on a processor";
	trace_info_set(&profile->info.no_samples_reason, "no stack has a usable count");
	return NULL;
}

static void destroy(struct reader *reader)
{
	text_reader_deinit((struct text_reader *)reader);
	free(reader);
}

static struct reader *create(struct profile *profile)
{
	struct text_reader *r = NEW(struct text_reader);

	*r = (struct text_reader){ { .finish = finish, .destroy = destroy },
				   .take_line = take_line };
	text_reader_init(r, profile, "collapsed");
	return &r->reader;
}

/* Nearly all lines have a count. Prose can end in numbers too, but has no stacks. */
static bool recognize(struct bytes head)
{
	size_t good = 0, bad = 0, stacks = 0, sentences = 0;

	for (struct slice rest = text_of(head); rest.size;) {
		struct slice line = text_strip(text_take_line(&rest));
		uint64_t count;

		if (is_blank_or_comment(line))
			continue;
		if (!split_count(&line, &count)) {
			bad += rest.size > 0; /* the last may go on */
			continue;
		}
		good++;
		if (memchr(line.text, ';', line.size))
			stacks++;
		else if (memchr(line.text, ' ', line.size) && !memchr(line.text, '(', line.size))
			sentences++;
	}
	return good && (stacks ? good >= 2 * bad : !bad && !sentences);
}

const struct read_format collapsed_text_format = { recognize, create };
