/*
 * reader.c: a pprof Profile message. What its samples refer to may come after them, so they wait in
 * a spool until the end.
 */
#include "format/reader.h"
#include "base/spool.h"
#include "format/pprof/columns.h"
#include "format/pprof/fields.h"
#include "format/pprof/prune.h"
#include "format/pprof/tables.h"
#include "runtime/folding.h"

#include <inttypes.h>

#define MAX_FILE_SIZE (1024 * MIB)
#define MAX_FIELD_SIZE (16 * MIB)
#define MAX_ENTRIES 10000000
#define MAX_STRINGS_SIZE (256 * MIB)
#define MAX_THREADS 1000000
#define MAX_CAVEATS 16
#define MAX_TOTAL ((uint64_t)1 << 62)
#define MAX_HEADER_SIZE 20
#define BATCH_SIZE (64 * KIB)
#define SNIFF_SIZE 512

struct value_type {
	uint64_t name, unit, estimate;
};

struct pprof_reader {
	struct reader reader;
	struct profile *profile;
	struct buffer input, batch;
	uint64_t offset; /* of ->input in the file */
	uint64_t strings_size;
	struct spool samples; /* batches of whole fields, each after its size */
	struct pprof_tables tables;
	VEC(struct value_type) types;
	struct value_type period_type;
	uint64_t numbers[PROFILE_DEFAULT_TYPE + 1], own[PROFILE_OWN_END - OWN_FIELDS];
	VEC(uint64_t) caveats;

	struct pprof_columns columns;
	struct pprof_pruner pruner;
	struct folder folder;
	id_list frames;
	uint64_t frames_seen, total_weight;
	uint64_t divisors[SAMPLE_KINDS]; /* of all the weights for which the file has no count */
	bool has_negatives;
};

static bool is_message(uint64_t number)
{
	return number < PROFILE_STRING || number == PROFILE_PERIOD_TYPE;
}

static const char *read_type(struct cursor c, struct value_type *type)
{
	uint64_t v[TYPE_OWN_ESTIMATE + 1] = { 0 };
	const char *problem = protobuf_numbers(c, v, ARRAY_SIZE(v));

	*type = (struct value_type){ v[TYPE_NAME], v[TYPE_UNIT], v[TYPE_OWN_ESTIMATE] };
	return problem;
}

static void spool_batch(struct pprof_reader *r)
{
	uint64_t size = r->batch.size, at = spool_reserve(&r->samples, sizeof(size) + size);

	spool_write(&r->samples, at, &size, sizeof(size));
	spool_write(&r->samples, at + sizeof(size), r->batch.data, size);
	r->batch.size = 0;
}

/* Returns NULL, or the problem. */
static const char *take_field(struct pprof_reader *r, const struct protobuf_field *field)
{
	uint64_t number = field->number;

	if ((is_message(number) || number == PROFILE_STRING) && field->type != WIRE_BYTES)
		return "a number stands where a message belongs";
	if (number == PROFILE_SAMPLE) {
		buffer_add_varint(&r->batch, field->value);
		buffer_add(&r->batch, field->bytes.data, field->bytes.size);
		if (r->batch.size >= BATCH_SIZE)
			spool_batch(r);
	} else if (number == PROFILE_SAMPLE_TYPE) {
		VEC_PUSH(&r->types, (struct value_type){ 0 });
		return read_type(field->bytes, &r->types.items[r->types.count - 1]);
	} else if (number == PROFILE_PERIOD_TYPE) {
		return read_type(field->bytes, &r->period_type);
	} else if (field->type == WIRE_BYTES) {
		r->strings_size += number == PROFILE_STRING ? field->value : 0;
		return pprof_tables_add(&r->tables, field);
	} else if (number == PROFILE_OWN_CAVEAT && r->caveats.count < MAX_CAVEATS) {
		VEC_PUSH(&r->caveats, field->value);
	} else if (number < ARRAY_SIZE(r->numbers)) {
		r->numbers[number] = field->value;
	} else if (number - OWN_FIELDS < ARRAY_SIZE(r->own)) {
		r->own[number - OWN_FIELDS] = field->value;
	}
	return NULL;
}

static struct error *too_much(const char *what)
{
	return error_create(ERROR_BAD_INPUT, "it has more than the limit of %s", what);
}

static struct error *check_limits(const struct pprof_reader *r)
{
	const struct pprof_tables *t = &r->tables;

	if (r->offset > MAX_FILE_SIZE)
		return too_much("1 GiB, uncompressed");
	if (r->strings_size > MAX_STRINGS_SIZE)
		return too_much("256 MiB of strings");
	if (r->types.count > PPROF_MAX_COLUMNS)
		return too_much("64 values in a sample");
	if (t->strings.count + t->mappings.count + t->functions.count + t->lines.count >
	    MAX_ENTRIES)
		return too_much("10 million strings, mappings, functions and lines");
	return spool_error(&r->samples);
}

static void note_damage(struct pprof_reader *r, const char *problem)
{
	if (!r->profile->info.damage)
		r->profile->info.damage =
			mem_printf("offset 0x%" PRIx64 ": %s", r->offset, problem);
	r->reader.done = true;
}

static struct error *advance(struct reader *reader)
{
	struct pprof_reader *r = (struct pprof_reader *)reader;
	size_t used = 0;

	while (used < r->input.size && !reader->done) {
		struct cursor c = cursor_over(r->input.data + used, r->input.size - used);
		struct protobuf_field field = { 0 };
		bool is_whole = protobuf_next(&c, &field);
		bool has_bytes = field.type == WIRE_BYTES && field.value;

		if (has_bytes && field.value > MAX_FIELD_SIZE)
			return too_much("16 MiB in one field");
		if (!is_whole && (has_bytes || c.size < MAX_HEADER_SIZE)) {
			break; /* more may come */
		} else if (!is_whole || (c.problem = take_field(r, &field))) {
			note_damage(r, c.problem);
		} else {
			used += c.pos;
			r->offset += c.pos;
		}
	}
	buffer_shift(&r->input, used);
	return check_limits(r);
}

static bool is_one_of(const char *key, const char *const *known)
{
	while (*known && strcmp(key, *known) != 0)
		known++;
	return *known;
}

/* async-profiler's converter writes "[main tid=4711]". */
static void name_thread(struct pprof_reader *r, struct thread *thread, uint64_t string)
{
	const char *text = pprof_text(&r->tables, string), *id = strstr(text, " tid=");

	thread->name = pprof_string(&r->tables, string);
	if (!id || *text != '[')
		return;
	SCOPED(mem_drop) char *name = mem_strndup(text + 1, (size_t)(id - text) - 1);

	thread->tid = strtoull(id + strlen(" tid="), NULL, 10);
	thread->name = profile_string(r->profile, name);
}

static const char *read_label(struct pprof_reader *r, struct cursor c, struct thread *thread)
{
	static const char *const ids[] = { "thread_id", "thread id", "thread.id", "tid", NULL };
	static const char *const names[] = { "thread_name", "thread name", "thread.name",
					     "thread",	    "comm",	   NULL };
	uint64_t v[LABEL_NUMBER + 1] = { 0 };
	const char *problem = protobuf_numbers(c, v, ARRAY_SIZE(v));
	const char *key = pprof_text(&r->tables, v[LABEL_KEY]);

	if (is_one_of(key, names) && v[LABEL_STRING]) {
		name_thread(r, thread, v[LABEL_STRING]);
	} else if (is_one_of(key, ids) || is_one_of(key, names)) {
		const char *text = pprof_text(&r->tables, v[LABEL_STRING]);

		/* Datadog's profiler for .NET writes "<1> [#4711]". */
		thread->tid = v[LABEL_NUMBER] ?:
				      strtoull(strchr(text, '#') ? strchr(text, '#') + 1 : text,
					       NULL, 10);
	}
	return problem;
}

struct row {
	struct thread thread;
	uint64_t values[PPROF_MAX_COLUMNS];
	size_t value_count;
};

static const char *take_number(struct pprof_reader *r, struct row *row, uint64_t field,
			       uint64_t number)
{
	if (field == SAMPLE_LOCATIONS)
		pprof_add_frames(&r->tables, number, &r->frames);
	else if (row->value_count++ < r->columns.count)
		row->values[row->value_count - 1] = number;
	return r->frames.count > STACK_MAX_DEPTH ? "its stack is too deep" : NULL;
}

/* Repeated numbers come one to a field, or packed. */
static const char *read_row(struct pprof_reader *r, struct cursor c, struct row *row)
{
	const char *problem = NULL;

	r->frames.count = 0;
	for (struct protobuf_field field; !problem && protobuf_next(&c, &field);) {
		if (field.number == SAMPLE_LABEL)
			problem = read_label(r, field.bytes, &row->thread);
		if (field.number > SAMPLE_VALUES)
			continue;
		if (field.type != WIRE_BYTES)
			problem = take_number(r, row, field.number, field.value);
		while (!problem && cursor_left(&field.bytes))
			problem = take_number(r, row, field.number, cursor_varint(&field.bytes)) ?:
					  field.bytes.problem;
	}
	r->frames_seen += r->frames.count;
	if (!problem && !c.problem && row->value_count != r->columns.count)
		return "a sample has the wrong number of values";
	return problem ?: c.problem;
}

static uint32_t push_frames(struct pprof_reader *r)
{
	if (!r->frames.count)
		VEC_PUSH(&r->frames, profile_frame(r->profile, "[no stack]", "", FRAME_LABEL));
	size_t dropped = pprof_pruner_count(&r->pruner, r->profile, &r->frames);

	for (size_t i = 0, last = r->frames.count - 1; i < last; i++, last--)
		SWAP(r->frames.items[i], r->frames.items[last]);
	r->folder.profile = r->profile;
	return folder_push(&r->folder, STACK_EMPTY, r->frames.items, r->frames.count - dropped, "");
}

static uint64_t count_samples(struct pprof_reader *r, const struct row *row,
			      const struct pprof_column *column, uint64_t weight)
{
	if (column->counter >= 0)
		return MIN(row->values[column->counter], weight);
	if (column->period > 1)
		return MAX((weight + column->period / 2) / column->period, 1);
	r->divisors[column->kind] = weight_common_divisor(weight, r->divisors[column->kind]);
	return 1;
}

static struct error *add_row(struct pprof_reader *r, const struct row *row)
{
	struct profile *profile = r->profile;
	struct sample sample = { profile_named_thread(profile, row->thread), STACK_DROPPED };
	uint64_t most = 0;

	profile->info.lacks_threads &= !row->thread.tid && !row->thread.name;
	for (size_t i = 0; i < r->columns.count; i++) {
		const struct pprof_column *column = &r->columns.list[i];

		if (column->kind == SAMPLE_KINDS || !row->values[i])
			continue;
		if (row->values[i] > INT64_MAX) {
			r->has_negatives = true;
			continue;
		}
		if (row->values[i] > (MAX_TOTAL - r->total_weight) / column->scale)
			return too_much("2^62 in the sum of its values");
		sample.weight = row->values[i] * column->scale;
		sample.count = count_samples(r, row, column, sample.weight);
		r->total_weight += sample.weight;
		most = MAX(most, sample.count);
		if (!profile->series[column->kind].wanted)
			continue;
		if (sample.stack == STACK_DROPPED)
			sample.stack = push_frames(r);
		series_add(&profile->series[column->kind], &sample, 0);
	}
	profile->info.samples += most;
	return NULL;
}

static struct error *take_sample(struct pprof_reader *r, struct cursor c)
{
	struct trace_info *info = &r->profile->info;
	struct row row = { 0 };
	const char *problem = read_row(r, c, &row);

	if (r->frames.count > STACK_MAX_DEPTH)
		return too_much("8,192 frames in a stack");
	if (problem && !info->damage) {
		info->damage = mem_printf("sample %" PRIu64 ": %s", info->events + 1, problem);
		info->is_read_past_damage = true;
	}
	if (r->frames_seen > STACK_MAX_SAMPLE_FRAMES)
		return too_much("250 million frames in its samples");
	TRY(profile_check_stack_nodes(r->profile, stacks_count(&r->profile->stacks)));
	if (r->profile->threads.count > MAX_THREADS)
		return too_much("a million threads");
	info->events += !problem;
	return problem ? NULL : add_row(r, &row);
}

static struct error *take_samples(struct pprof_reader *r)
{
	uint64_t size;

	if (r->batch.size)
		spool_batch(r);
	for (uint64_t at = 0; at < r->samples.size; at += sizeof(size) + size) {
		spool_read(&r->samples, at, &size, sizeof(size));
		spool_read(&r->samples, at + sizeof(size), buffer_reserve(&r->batch, size), size);
		TRY(spool_error(&r->samples));
		for (struct cursor c = cursor_over(r->batch.data, size); cursor_left(&c);)
			TRY(take_sample(r, cursor_sub(&c, cursor_varint(&c))));
	}
	return NULL;
}

static struct pprof_column column_of(struct pprof_tables *tables, const struct value_type *type)
{
	return (struct pprof_column){ pprof_text(tables, type->name),
				      pprof_text(tables, type->unit),
				      type->estimate ? pprof_text(tables, type->estimate) : NULL };
}

static struct error *choose_columns(struct pprof_reader *r)
{
	struct pprof_columns *columns = &r->columns;
	const char *damage = r->profile->info.damage;

	VEC_EACH (type, &r->types)
		columns->list[columns->count++] = column_of(&r->tables, type);
	if (!columns->count || r->tables.missing)
		return error_create(ERROR_BAD_INPUT,
				    "this pprof file does not say what its samples measure%s%s",
				    damage ? ": it is damaged at " : "", damage ?: "");
	columns->period = column_of(&r->tables, &r->period_type);
	columns->period.period = r->numbers[PROFILE_PERIOD];
	columns->preferred = pprof_text(&r->tables, r->numbers[PROFILE_DEFAULT_TYPE]);
	return pprof_columns_choose(columns, r->profile);
}

static void describe(struct pprof_reader *r)
{
	struct trace_info *info = &r->profile->info;
	struct pprof_tables *t = &r->tables;

	info->start_unix_ns = r->numbers[PROFILE_TIME] > INT64_MAX ? 0 : r->numbers[PROFILE_TIME];
	info->duration_ns = r->numbers[PROFILE_DURATION] > MAX_TOTAL ? 0 :
								       r->numbers[PROFILE_DURATION];
	info->methods = t->functions.count;
	info->pid = r->own[PROFILE_OWN_PID - OWN_FIELDS];
	trace_info_set(&info->command, pprof_text(t, r->own[PROFILE_OWN_COMMAND - OWN_FIELDS]));
	trace_info_set(&info->runtime, pprof_text(t, r->own[PROFILE_OWN_RUNTIME - OWN_FIELDS]));
	trace_info_set(&info->engine, pprof_text(t, r->own[PROFILE_OWN_ENGINE - OWN_FIELDS]));
	trace_info_set(&info->unnamed_reason, "the file gives only their addresses");
	trace_info_set(&info->no_samples_reason, "all of its values are 0");
	VEC_EACH (caveat, &r->caveats)
		if (pprof_string(t, *caveat))
			VEC_PUSH(&info->caveats, mem_strdup(pprof_text(t, *caveat)));
	if (r->has_negatives)
		VEC_PUSH(
			&info->caveats,
			mem_strdup(
				"its negative values, as in a difference of two profiles, are left out"));
	if (t->missing && !info->damage) {
		info->damage =
			mem_printf("its tables: %s is referred to, but is not there", t->missing);
		info->is_read_past_damage = true;
	}
}

static struct error *finish(struct reader *reader, const char *cause)
{
	struct pprof_reader *r = (struct pprof_reader *)reader;

	if (r->profile->events)
		return error_create(ERROR_BAD_INPUT, "a pprof file has sums, and holds no events");
	if (cause || r->input.size)
		note_damage(r, cause ?: "the file ends within a field");
	TRY(choose_columns(r));
	if (!r->profile->raw)
		pprof_pruner_init(
			&r->pruner, pprof_text(&r->tables, r->numbers[PROFILE_DROP_FRAMES]),
			pprof_text(&r->tables, r->numbers[PROFILE_KEEP_FRAMES]), &r->profile->info);
	TRY(take_samples(r));
	/* Pyroscope gives times alone, but each is a multiple of the timer's period. */
	for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++) {
		struct series *series = &r->profile->series[kind];

		series_count_by_divisor(series, r->divisors[kind]);
		r->profile->info.samples = MAX(r->profile->info.samples, series->count);
	}
	describe(r);
	return NULL;
}

static void destroy(struct reader *reader)
{
	struct pprof_reader *r = (struct pprof_reader *)reader;

	buffer_deinit(&r->input);
	buffer_deinit(&r->batch);
	spool_deinit(&r->samples);
	pprof_tables_deinit(&r->tables);
	pprof_pruner_deinit(&r->pruner);
	folder_deinit(&r->folder);
	free(r->types.items);
	free(r->caveats.items);
	id_list_deinit(&r->frames);
	free(r);
}

static struct reader *create(struct profile *profile)
{
	struct pprof_reader *r = NEW(struct pprof_reader);

	r->reader = (struct reader){
		.input = &r->input, .advance = advance, .finish = finish, .destroy = destroy
	};
	r->profile = r->tables.profile = profile;
	profile->info.format = "pprof";
	profile->info.lacks_times = profile->info.lacks_threads = true;
	return &r->reader;
}

/* There is no magic number. Text has no message that starts with an id, and no empty string. */
static bool recognize(struct bytes head)
{
	struct cursor c = cursor_over(head.data, MIN(head.size, SNIFF_SIZE));
	bool has_proof = false;

	for (struct protobuf_field field; cursor_left(&c) >= 2;) {
		if (!protobuf_begin(&c, &field))
			return has_proof && c.problem_pos == c.size;
		bool has_bytes = is_message(field.number) || field.number == PROFILE_STRING;

		if (has_bytes ?
			    field.type != WIRE_BYTES :
			    field.number / 2 > PROFILE_DEFAULT_TYPE && field.number < OWN_FIELDS)
			return false;
		if (field.type != WIRE_BYTES)
			continue;
		if (field.value > cursor_left(&c))
			break;
		field.bytes = cursor_sub(&c, field.value);
		if (is_message(field.number) && protobuf_numbers(field.bytes, NULL, 0))
			return false;
		has_proof |= field.value ? is_message(field.number) &&
						   memchr(field.bytes.data, '\b', field.value) :
					   field.number == PROFILE_STRING;
	}
	return has_proof;
}

const struct read_format pprof_input_format = { recognize, create };
