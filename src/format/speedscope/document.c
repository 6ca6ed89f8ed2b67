/* The members are those of speedscope's src/lib/file-format-spec.ts. */
#include "format/speedscope/document.h"

#include "format/text/lines.h"
#include "model/profile.h"

#include <inttypes.h>
#include <math.h>
#include <yajl/yajl_parse.h>

#define BATCH_SIZE (64 * KIB)
#define MAX_VALUE_SIZE (16 * MIB)
#define MAX_FRAMES 2000000
#define MAX_STRINGS_SIZE (256 * MIB)
#define MAX_NUMBERS STACK_MAX_SAMPLE_FRAMES

/* What a value is, by where it stands. */
enum place {
	IGNORED,
	ROOT,
	FILE_NAME,
	EXPORTER,
	SHARED,
	FRAMES,
	FRAME,
	FRAME_NAME,
	FRAME_FILE,
	FRAME_MODULE,
	FRAME_LINE,
	FRAME_KIND,
	PROFILES,
	PROFILE,
	PROFILE_NAME,
	PROFILE_UNIT,
	PROFILE_START,
	SAMPLES,
	SAMPLE,
	SAMPLE_FRAME,
	WEIGHTS,
	WEIGHT,
	EVENTS,
	EVENT,
	EVENT_TYPE,
	EVENT_FRAME,
	EVENT_TIME,
};

/* An item of an array has no key. The most frequent come first. */
static const struct {
	const char *key;
	enum place parent, place;
} members[] = {
	{ "type", EVENT, EVENT_TYPE },
	{ "frame", EVENT, EVENT_FRAME },
	{ "at", EVENT, EVENT_TIME },
	{ "", SAMPLE, SAMPLE_FRAME },
	{ "", SAMPLES, SAMPLE },
	{ "", WEIGHTS, WEIGHT },
	{ "", EVENTS, EVENT },
	{ "", FRAMES, FRAME },
	{ "", PROFILES, PROFILE },
	{ "name", FRAME, FRAME_NAME },
	{ "file", FRAME, FRAME_FILE },
	{ "line", FRAME, FRAME_LINE },
	{ "module", FRAME, FRAME_MODULE },
	{ "kind", FRAME, FRAME_KIND },
	{ "name", PROFILE, PROFILE_NAME },
	{ "unit", PROFILE, PROFILE_UNIT },
	{ "startValue", PROFILE, PROFILE_START },
	{ "samples", PROFILE, SAMPLES },
	{ "weights", PROFILE, WEIGHTS },
	{ "events", PROFILE, EVENTS },
	{ "frames", SHARED, FRAMES },
	{ "name", ROOT, FILE_NAME },
	{ "exporter", ROOT, EXPORTER },
	{ "shared", ROOT, SHARED },
	{ "profiles", ROOT, PROFILES },
};

struct speedscope_parser {
	struct speedscope_document *document;
	yajl_handle yajl;
	uint64_t offset, quiet_size; /* the latter: bytes since the last whole value */
	uint64_t strings_size;
	const char *problem;

	struct {
		enum place place, next; /* of the container, and of the value to come in it */
	} open[SPEEDSCOPE_MAX_NESTING];
	size_t depth;

	uint32_t stack, stack_depth; /* of the sample so far, or of the frames that are open */
	bool has_time;
	double time; /* of the last event */
	struct {
		char type;
		bool has_frame, has_time;
		uint32_t frame;
		double time;
	} event;
};

static void column_flush(struct speedscope_column *column)
{
	if (column->batch.size)
		spool_write(&column->spool, spool_reserve(&column->spool, column->batch.size),
			    column->batch.data, column->batch.size);
	column->batch.size = 0;
}

static void column_add(struct speedscope_column *column, uint64_t *count, double value)
{
	buffer_add(&column->batch, &value, sizeof(value));
	column->count++;
	++*count;
	if (column->batch.size >= BATCH_SIZE)
		column_flush(column);
}

double speedscope_column_next(struct speedscope_column *column)
{
	double value;

	if (column->position == column->batch.size) {
		size_t size = MIN(BATCH_SIZE, column->spool.size - column->loaded);

		column->batch.size = column->position = 0;
		spool_read(&column->spool, column->loaded, buffer_reserve(&column->batch, size),
			   size);
		column->batch.size = size;
		column->loaded += size;
	}
	memcpy(&value, column->batch.data + column->position, sizeof(value));
	column->position += sizeof(value);
	return value;
}

static enum place find_place(enum place parent, struct slice key)
{
	for (size_t i = 0; i < ARRAY_SIZE(members); i++)
		if (members[i].parent == parent && slice_is(key, members[i].key))
			return members[i].place;
	return IGNORED;
}

static enum place next_place(struct speedscope_parser *p)
{
	p->quiet_size = 0;
	return p->depth ? p->open[p->depth - 1].next : ROOT;
}

static struct speedscope_profile *last_profile(const struct speedscope_parser *p)
{
	return &p->document->profiles.items[p->document->profiles.count - 1];
}

static struct speedscope_frame *last_frame(const struct speedscope_parser *p)
{
	return &p->document->frames.items[p->document->frames.count - 1];
}

/* These two return what makes yajl stop. */
static int fail(struct speedscope_parser *p, const char *problem)
{
	p->problem = problem;
	return false;
}

static int refuse(struct speedscope_parser *p, const char *limit)
{
	p->document->limit = limit;
	return false;
}

static int push_frame(struct speedscope_parser *p, uint32_t frame)
{
	p->stack = stacks_push(&p->document->tree, p->stack, frame);
	return ++p->stack_depth <= STACK_MAX_DEPTH || refuse(p, TEXT_TOO_DEEP);
}

static void add_moment(struct speedscope_parser *p)
{
	column_add(&p->document->stacks, &last_profile(p)->stack_count, p->stack);
	column_add(&p->document->numbers, &last_profile(p)->number_count, p->time);
	p->document->has_fractions |= p->time != floor(p->time);
}

/* Times that were rounded can step back a little. */
static int take_event(struct speedscope_parser *p)
{
	const struct stacks *tree = &p->document->tree;

	if (!p->event.has_frame || !p->event.has_time ||
	    (p->event.type != 'O' && p->event.type != 'C'))
		return fail(p, "an event lacks its type, frame or time");
	if (p->has_time && p->event.time > p->time)
		add_moment(p);
	p->time = p->has_time ? MAX(p->time, p->event.time) : p->event.time;
	p->has_time = true;
	if (p->event.type == 'O')
		return push_frame(p, p->event.frame);
	if (p->stack == STACK_EMPTY || stacks_frame(tree, p->stack) != p->event.frame)
		return fail(p, "an event closes a frame that is not the innermost");
	p->stack = stacks_parent(tree, p->stack);
	p->stack_depth--;
	return true;
}

static int on_open(void *context)
{
	struct speedscope_parser *p = context;
	struct speedscope_document *d = p->document;
	enum place place = next_place(p);

	if (p->depth == SPEEDSCOPE_MAX_NESTING)
		return refuse(p, "its JSON is nested deeper than the limit of 64");
	p->open[p->depth].place = place;
	p->open[p->depth++].next = find_place(place, slice_of(""));
	if (place == FRAME)
		VEC_PUSH(&d->frames, (struct speedscope_frame){ 0 });
	else if (place == PROFILE)
		VEC_PUSH(&d->profiles, (struct speedscope_profile){ 0 });
	else if (place == EVENT)
		memset(&p->event, 0, sizeof(p->event));
	if (place == SAMPLE || place == EVENTS) {
		p->stack = p->stack_depth = 0;
		last_profile(p)->is_evented = place == EVENTS;
	}
	if (d->frames.count > MAX_FRAMES)
		return refuse(p, "it names more than the limit of 2 million frames");
	if (d->stacks.count + d->numbers.count > MAX_NUMBERS)
		return refuse(p, "it has more than the limit of 125 million samples");
	return d->profiles.count <= TEXT_MAX_THREADS ||
	       refuse(p, "it has more than the limit of a million profiles");
}

static void end_events(struct speedscope_parser *p)
{
	if (p->has_time)
		add_moment(p);
	p->has_time = false;
}

static int on_close(void *context)
{
	struct speedscope_parser *p = context;
	enum place place = p->open[--p->depth].place;

	if (place == SAMPLE)
		column_add(&p->document->stacks, &last_profile(p)->stack_count, p->stack);
	else if (place == EVENTS)
		end_events(p);
	else if (place == PROFILE && last_profile(p)->stack_count != last_profile(p)->number_count)
		return fail(p, "a profile has not as many weights as samples");
	return place != EVENT || take_event(p);
}

static int on_key(void *context, const unsigned char *text, size_t size)
{
	struct speedscope_parser *p = context;

	p->open[p->depth - 1].next =
		find_place(p->open[p->depth - 1].place, (struct slice){ (const char *)text, size });
	return true;
}

static uint32_t *find_text(struct speedscope_parser *p, enum place place)
{
	switch (place) {
	case FILE_NAME:
		return &p->document->name;
	case EXPORTER:
		return &p->document->exporter;
	case FRAME_NAME:
		return &last_frame(p)->name;
	case FRAME_FILE:
		return &last_frame(p)->file;
	case FRAME_MODULE:
		return &last_frame(p)->module;
	case PROFILE_NAME:
		return &last_profile(p)->name;
	case PROFILE_UNIT:
		return &last_profile(p)->unit;
	default:
		return NULL;
	}
}

static int on_other(void *context)
{
	struct speedscope_parser *p = context;
	enum place place = next_place(p);

	return (place != WEIGHT && place != SAMPLE_FRAME && place != SAMPLE && place != FRAME) ||
	       fail(p, "an array holds a value of the wrong type");
}

static int on_string(void *context, const unsigned char *text, size_t size)
{
	struct speedscope_parser *p = context;
	enum place place = next_place(p);
	uint32_t *member = find_text(p, place);

	if (place == EVENT_TYPE && size == 1)
		p->event.type = (char)*text;
	if (!member)
		return on_other(p);
	size = strnlen((const char *)text, MIN(size, PROFILE_MAX_NAME));
	*member = strtab_intern(&p->document->strings, (const char *)text, size);
	return (p->strings_size += size) <= MAX_STRINGS_SIZE ||
	       refuse(p, "it has more than the limit of 256 MiB of names");
}

static int on_number(void *context, const char *text, size_t size)
{
	struct speedscope_parser *p = context;
	enum place place = next_place(p);
	struct slice digits = { text, size };
	bool is_negative = slice_eat(&digits, "-");
	double value;

	if (place == IGNORED)
		return true;
	if (!text_parse_real(digits, &value))
		return fail(p, "a number is out of range");
	uint32_t index = is_negative || value > UINT32_MAX ? UINT32_MAX : (uint32_t)value;

	value = is_negative ? -value : value;
	if (place == SAMPLE_FRAME)
		return push_frame(p, index);
	if (place == EVENT_FRAME) {
		p->event.frame = index;
		p->event.has_frame = true;
	} else if (place == EVENT_TIME) {
		p->event.time = value;
		p->event.has_time = true;
	} else if (place == WEIGHT && value < 0) {
		return fail(p, "a weight is negative");
	} else if (place == WEIGHT) {
		p->document->has_fractions |= value != floor(value);
		column_add(&p->document->numbers, &last_profile(p)->number_count, value);
		return p->document->numbers.count <= MAX_NUMBERS ||
		       refuse(p, "it has more than the limit of 125 million samples");
	} else if (place == PROFILE_START) {
		last_profile(p)->start = value;
	} else if (place == FRAME_LINE) {
		last_frame(p)->line = index > INT32_MAX ? 0 : index;
	} else if (place == FRAME_KIND) {
		last_frame(p)->kind = index;
	} else {
		return on_other(p);
	}
	return true;
}

void speedscope_document_init(struct speedscope_document *document)
{
	static const yajl_callbacks callbacks = {
		.yajl_null = on_other,
		.yajl_number = on_number,
		.yajl_string = on_string,
		.yajl_start_map = on_open,
		.yajl_map_key = on_key,
		.yajl_end_map = on_close,
		.yajl_start_array = on_open,
		.yajl_end_array = on_close,
	};
	struct speedscope_parser *p = NEW(struct speedscope_parser);

	*document = (struct speedscope_document){ .parser = p };
	p->document = document;
	p->yajl = yajl_alloc(&callbacks, NULL, p);
	yajl_config(p->yajl, yajl_dont_validate_strings, 1); /* the model cleans them */
}

void speedscope_document_deinit(struct speedscope_document *document)
{
	yajl_free(document->parser->yajl);
	free(document->parser);
	strtab_deinit(&document->strings);
	free(document->frames.items);
	free(document->profiles.items);
	stacks_deinit(&document->tree);
	spool_deinit(&document->stacks.spool);
	spool_deinit(&document->numbers.spool);
	buffer_deinit(&document->stacks.batch);
	buffer_deinit(&document->numbers.batch);
	free(document->damage);
}

bool speedscope_document_parse(struct speedscope_document *document, struct slice text)
{
	struct speedscope_parser *p = document->parser;

	if ((p->quiet_size += text.size) > MAX_VALUE_SIZE)
		return refuse(p, "a value is longer than the limit of 16 MiB");
	if (yajl_parse(p->yajl, (const unsigned char *)text.text, text.size) == yajl_status_ok) {
		p->offset += text.size;
		return true;
	}
	unsigned char *words = yajl_get_error(p->yajl, 0, NULL, 0);
	const char *problem = p->problem ?: (const char *)words;

	document->damage = mem_printf("offset 0x%" PRIx64 ": %.*s",
				      p->offset + yajl_get_bytes_consumed(p->yajl),
				      (int)strcspn(problem, ".\n"), problem);
	yajl_free_error(p->yajl, words);
	return false;
}

void speedscope_document_end(struct speedscope_document *document, const char *cause)
{
	struct speedscope_parser *p = document->parser;

	if (!document->damage && (cause || p->depth))
		document->damage = mem_printf("offset 0x%" PRIx64 ": %s", p->offset,
					      cause ?: "the file is cut short");
	end_events(p);
	column_flush(&document->stacks);
	column_flush(&document->numbers);
}
