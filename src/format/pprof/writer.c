/* writer.c: a gzipped Profile message, as in proto/profile.proto of google/pprof. */
#include "format/writer.h"
#include "base/protobuf.h"
#include "format/pprof/fields.h"
#include "model/filter.h"

#include <errno.h>
#define ZLIB_CONST
#include <zlib.h>

#define GZIP_WRAPPER 16
#define CHUNK_SIZE (64 * KIB)
#define PAGE_BYTES (4 * KIB)
#define MAPPING_BITS 40
#define SAMPLE_FRAME_BYTES 2

/* A module; or, for frames without names, a binary that is put at an address of its own. */
struct mapping {
	uint32_t file, build_id; /* strings of the profile */
	uint64_t start_offset, end_offset; /* the pages of those frames; empty for a module */
};

struct writer {
	const struct view *view;
	struct profile *profile;
	const struct series
		*series[SAMPLE_KINDS]; /* each has a count and a weight in every sample */
	size_t series_count;
	struct output *output;
	z_stream gzip;
	struct buffer top, message, inner; /* the three levels of nesting */
	struct strtab strings;
	struct idmap frames, functions,
		mapping_ids; /* those in use; an id in the file is one more */
	VEC(struct mapping) mappings;
};

static void add_number(struct buffer *out, unsigned field, uint64_t value)
{
	buffer_add_varint(out, field << 3);
	buffer_add_varint(out, value);
}

/* Move @message into @out as one field. */
static void add_message(struct buffer *out, unsigned field, struct buffer *message)
{
	protobuf_add_bytes(out, field, message->data, message->size);
	message->size = 0;
}

static void add_string(struct writer *w, struct buffer *out, unsigned field, const char *text)
{
	add_number(out, field, strtab_intern(&w->strings, text, strlen(text)));
}

static void compress_top(struct writer *w, int flush)
{
	struct buffer *out = &w->output->buffer;

	if (flush != Z_FINISH && w->top.size < CHUNK_SIZE)
		return;
	w->gzip.next_in = (const Bytef *)w->top.data;
	w->gzip.avail_in = (uInt)w->top.size;
	do {
		w->gzip.next_out = (Bytef *)buffer_reserve(out, CHUNK_SIZE);
		w->gzip.avail_out = CHUNK_SIZE;
		deflate(&w->gzip, flush);
		out->size += CHUNK_SIZE - w->gzip.avail_out;
		output_drain(w->output);
	} while (!w->gzip.avail_out);
	w->top.size = 0;
}

static void end_message(struct writer *w, unsigned field)
{
	add_message(&w->top, field, &w->message);
	compress_top(w, Z_NO_FLUSH);
}

static void write_type(struct writer *w, unsigned field, const char *name, const char *unit)
{
	add_string(w, &w->message, TYPE_NAME, name);
	add_string(w, &w->message, TYPE_UNIT, unit);
	end_message(w, field);
}

static void add_label(struct writer *w, const char *key, const char *value)
{
	if (!value || !*value)
		return;
	add_string(w, &w->inner, LABEL_KEY, key);
	add_string(w, &w->inner, LABEL_STRING, value);
	add_message(&w->message, SAMPLE_LABEL, &w->inner);
}

static void add_thread(struct writer *w, const struct thread *thread)
{
	add_string(w, &w->inner, LABEL_KEY, "thread_id");
	add_number(&w->inner, LABEL_NUMBER, thread->tid);
	add_message(&w->message, SAMPLE_LABEL, &w->inner);
	add_label(w, "thread_name", strtab_get(&w->profile->strings, thread->name));
}

/* pprof can name addresses later, so it gets those that a folded frame stands for. */
static void add_location_ids(struct writer *w, uint32_t frame, bool is_inverted)
{
	uint32_t run = frame_folded_run(&w->profile->frames.items[frame]);

	if (!run) {
		buffer_add_varint(&w->inner, idmap_intern(&w->frames, frame) + 1);
		return;
	}
	SCOPED(id_list_deinit) id_list frames = { 0 };

	stacks_unfold(&w->profile->stacks, run, &frames);
	for (size_t i = 0; i < frames.count; i++) {
		frame = frames.items[is_inverted ? frames.count - 1 - i : i];
		buffer_add_varint(&w->inner, idmap_intern(&w->frames, frame) + 1);
	}
}

static void write_sample(struct writer *w, size_t column, const struct sample *sample)
{
	const struct stacks *stacks = &w->profile->stacks;
	const struct sample_label *labels = w->view->labels;

	for (uint32_t stack = sample->stack; stack; stack = stacks_parent(stacks, stack))
		add_location_ids(w, stacks_frame(stacks, stack), w->series[column]->is_inverted);
	add_message(&w->message, SAMPLE_LOCATIONS, &w->inner);
	for (size_t i = 0; i < w->series_count; i++) {
		buffer_add_varint(&w->inner, i == column ? sample->count : 0);
		buffer_add_varint(&w->inner, i == column ? sample->weight : 0);
	}
	add_message(&w->message, SAMPLE_VALUES, &w->inner);
	if (w->view->labels_by_thread)
		labels += sample->thread * w->view->label_count;
	else
		add_thread(w, &w->profile->threads.items[sample->thread]);
	for (size_t i = 0; i < w->view->label_count; i++)
		add_label(w, labels[i].key, labels[i].value);
	end_message(w, PROFILE_SAMPLE);
}

static void add_profile_string(struct writer *w, unsigned field, uint32_t string)
{
	if (string)
		add_string(w, &w->message, field, strtab_get(&w->profile->strings, string));
}

/* With no system name given, pprof leaves the name alone rather than treat it as C++. */
static uint32_t write_function(struct writer *w, const struct frame *frame)
{
	size_t known = w->functions.keys.count;
	uint32_t id = idmap_intern(&w->functions, idmap_pair(frame->box, frame->file)) + 1;

	if (id > known) {
		add_number(&w->message, FUNCTION_ID, id);
		add_profile_string(w, FUNCTION_NAME, frame->name);
		add_profile_string(w, FUNCTION_FILE, frame->file);
		end_message(w, PROFILE_FUNCTION);
	}
	return id;
}

static void add_place(struct writer *w, const struct frame *frame)
{
	bool has_address = (frame->path || frame->build_id) && !(frame->offset >> MAPPING_BITS);
	uint32_t file = has_address && frame->path ? frame->path : frame->module;
	struct mapping *mapping =
		IDMAP_ITEM(&w->mapping_ids, &w->mappings,
			   idmap_pair(has_address ? frame->build_id + 1 : 0, file));
	uint64_t id = (uint64_t)(mapping - w->mappings.items) + 1;
	uint64_t page = frame->offset - frame->offset % PAGE_BYTES;

	mapping->file = file;
	add_number(&w->message, LOCATION_MAPPING, id);
	if (!has_address)
		return;
	mapping->build_id = frame->build_id;
	mapping->start_offset = mapping->end_offset ? MIN(mapping->start_offset, page) : page;
	mapping->end_offset = MAX(mapping->end_offset, page + PAGE_BYTES);
	add_number(&w->message, LOCATION_ADDRESS, (id << MAPPING_BITS) + frame->offset);
}

static void write_frame(struct writer *w, uint32_t id, const struct frame *frame)
{
	add_number(&w->inner, LINE_FUNCTION, write_function(w, frame));
	if (frame->line)
		add_number(&w->inner, LINE_NUMBER, frame->line);
	add_number(&w->message, LOCATION_ID, id);
	add_place(w, frame);
	add_number(&w->message, LOCATION_OWN_KIND, frame->kind);
	add_message(&w->message, LOCATION_LINE, &w->inner);
	end_message(w, PROFILE_LOCATION);
}

/* pprof looks for the binary of a mapping that has no functions, and replaces our stand-ins. */
static void write_mapping(struct writer *w, uint64_t id, const struct mapping *mapping)
{
	add_number(&w->message, MAPPING_ID, id);
	add_profile_string(w, MAPPING_FILE, mapping->file);
	add_profile_string(w, MAPPING_BUILD_ID, mapping->build_id);
	if (mapping->end_offset) {
		add_number(&w->message, MAPPING_START,
			   (id << MAPPING_BITS) + mapping->start_offset);
		add_number(&w->message, MAPPING_LIMIT, (id << MAPPING_BITS) + mapping->end_offset);
		add_number(&w->message, MAPPING_OFFSET, mapping->start_offset);
	} else {
		add_number(&w->message, MAPPING_HAS_FUNCTIONS, true);
	}
	end_message(w, PROFILE_MAPPING);
}

static void write_header(struct writer *w, const struct view *view)
{
	const struct sample_kind_info *kind = series_kind(view->series);

	for (size_t i = 0; i < w->series_count; i++) {
		const struct sample_kind_info *column = series_kind(w->series[i]);
		SCOPED(mem_drop) char *counted = mem_printf("%s_samples", column->name);

		write_type(w, PROFILE_SAMPLE_TYPE,
			   i || !strcmp(column->name, "samples") ? counted : "samples", "count");
		if (w->series[i]->estimate)
			add_string(w, &w->message, TYPE_OWN_ESTIMATE, w->series[i]->estimate);
		write_type(w, PROFILE_SAMPLE_TYPE, column->name, weight_unit_names[column->unit]);
	}
	write_type(w, PROFILE_PERIOD_TYPE, kind->name, weight_unit_names[kind->unit]);
	add_number(&w->top, PROFILE_PERIOD, view->series->weight / MAX(view->series->count, 1));
	add_string(w, &w->top, PROFILE_DEFAULT_TYPE, kind->name);
	add_number(&w->top, PROFILE_TIME, w->profile->info.start_unix_ns);
	add_number(&w->top, PROFILE_DURATION, filter_duration_ns(w->profile));
	add_string(w, &w->top, PROFILE_COMMENT, view->title);
	VEC_EACH (fact, &view->facts->list) {
		SCOPED(mem_drop) char *comment = mem_printf("%s: %s", fact->label, fact->text);

		add_string(w, &w->top, PROFILE_COMMENT, comment);
		if (fact->is_warning)
			add_string(w, &w->top, PROFILE_OWN_CAVEAT, fact->text);
	}
}

/* So that the file still tells the truth when it is read again. */
static void write_origin(struct writer *w)
{
	const struct trace_info *info = &w->profile->info;
	SCOPED(mem_drop) char *options = filter_spell(w->profile);
	SCOPED(mem_drop) char *caveat = mem_printf("it was written with %s", options ?: "");

	if (options)
		add_string(w, &w->top, PROFILE_OWN_CAVEAT, caveat);
	add_string(w, &w->top, PROFILE_OWN_COMMAND, info->command ?: "");
	add_string(w, &w->top, PROFILE_OWN_RUNTIME, info->runtime ?: "");
	add_string(w, &w->top, PROFILE_OWN_ENGINE, info->engine ?: "");
	add_number(&w->top, PROFILE_OWN_PID, info->pid);
}

static void choose_series(struct writer *w, const struct view *view)
{
	w->series[w->series_count++] = view->series;
	for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++) {
		const struct series *series = &view->profile->series[kind];

		if (series->is_named && series->weight && kind != view->series->kind)
			w->series[w->series_count++] = series;
	}
}

static void write_pprof(const struct view *view, struct output *output)
{
	struct writer w = { .view = view, .profile = view->profile, .output = output };

	if (deflateInit2(&w.gzip, 3, Z_DEFLATED, MAX_WBITS + GZIP_WRAPPER, 8, Z_DEFAULT_STRATEGY)) {
		output->os_errno = ENOMEM;
		return;
	}
	choose_series(&w, view);
	write_header(&w, view);
	write_origin(&w);
	/* pprof takes the first mapping for the program itself, which no managed module is. */
	IDMAP_ITEM(&w.mapping_ids, &w.mappings, 0);
	for (size_t i = 0; i < w.series_count; i++)
		VEC_EACH (sample, &w.series[i]->samples)
			write_sample(&w, i, sample);
	for (uint32_t i = 0; i < w.frames.keys.count; i++)
		write_frame(&w, i + 1, &w.profile->frames.items[w.frames.keys.items[i]]);
	for (uint32_t i = 0; i < w.mappings.count; i++)
		write_mapping(&w, i + 1, &w.mappings.items[i]);
	for (uint32_t i = 0; i < strtab_count(&w.strings); i++) {
		buffer_add_text(&w.message, strtab_get(&w.strings, i));
		end_message(&w, PROFILE_STRING);
	}
	compress_top(&w, Z_FINISH);

	deflateEnd(&w.gzip);
	buffer_deinit(&w.top);
	buffer_deinit(&w.message);
	buffer_deinit(&w.inner);
	strtab_deinit(&w.strings);
	idmap_deinit(&w.frames);
	idmap_deinit(&w.functions);
	idmap_deinit(&w.mapping_ids);
	free(w.mappings.items);
}

/* Before compression, which is what takes the time. */
static uint64_t sums_bytes(const struct view *view)
{
	SCOPED(mem_drop) uint16_t *depths = stacks_depths(&view->profile->stacks);
	struct writer w = { 0 };
	uint64_t frames = 0;

	choose_series(&w, view);
	for (size_t i = 0; i < w.series_count; i++)
		VEC_EACH (sample, &w.series[i]->samples)
			frames += depths[sample->stack];
	return frames * SAMPLE_FRAME_BYTES;
}

const struct write_format pprof_format = {
	.name = "pprof",
	.extensions = { ".pb.gz", ".pprof", ".pprof.gz" },
	.is_binary = true,
	.details = DETAIL_THREADS,
	.write = write_pprof,
	.sums_bytes = sums_bytes,
	.max_bytes = (uint64_t)SAMPLE_FRAME_BYTES * STACK_MAX_SAMPLE_FRAMES,
};
