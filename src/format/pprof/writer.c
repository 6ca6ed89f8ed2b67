/* writer.c: a gzipped Profile message, as in proto/profile.proto of google/pprof. */
#include "format/pprof/writer.h"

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

/* A module; or, for frames without names, a binary that is put at an address of its own. */
struct mapping {
	uint32_t file, build_id; /* strings of the profile */
	uint64_t start_offset, end_offset; /* the pages of those frames; empty for a module */
};

struct writer {
	const struct view *view;
	const struct pprof_types *types; /* or NULL */
	struct profile *profile;
	const struct series
		*series[SAMPLE_KINDS]; /* each has a count and a weight in every sample */
	size_t series_count;
	struct output *output;
	z_stream gzip;
	struct buffer top, message, inner; /* the three levels of nesting */
	id_list stack;
	struct strtab strings;
	struct idmap frames, functions,
		mapping_ids; /* those in use; an id in the file is one more */
	VEC(struct mapping) mappings;
};

static void add_string(struct writer *w, struct buffer *out, unsigned field, const char *text)
{
	protobuf_add_number(out, field, strtab_intern(&w->strings, text, strlen(text)));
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
	protobuf_move(&w->top, field, &w->message);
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
	protobuf_move(&w->message, SAMPLE_LABEL, &w->inner);
}

static void add_thread(struct writer *w, const struct thread *thread)
{
	add_string(w, &w->inner, LABEL_KEY, "thread_id");
	protobuf_add_number(&w->inner, LABEL_NUMBER, thread->tid);
	protobuf_move(&w->message, SAMPLE_LABEL, &w->inner);
	add_label(w, "thread_name", strtab_get(&w->profile->strings, thread->name));
}

/* A frame such as "pod=shop-1" becomes a label of its samples. 0 for any other. */
static size_t label_key_size(const struct profile *profile, uint32_t frame)
{
	if (profile->frames.items[frame].kind != FRAME_LABEL)
		return 0;
	const char *name = profile_frame_name(profile, frame);
	size_t size = strcspn(name, "= <[(");

	return name[size] == '=' ? size : 0;
}

static void write_sample(struct writer *w, size_t column, const struct sample *sample)
{
	const struct sample_label *labels = w->view->labels;
	uint32_t pair = IDMAP_NONE;

	view_unfold_stack(w->profile, w->series[column], sample->stack, &w->stack);
	VEC_EACH (frame, &w->stack) {
		if (label_key_size(w->profile, *frame))
			pair = *frame;
		else
			buffer_add_varint(&w->inner, idmap_intern(&w->frames, *frame) + 1);
	}
	protobuf_move(&w->message, SAMPLE_LOCATIONS, &w->inner);
	for (size_t i = 0; i < w->series_count; i++) {
		buffer_add_varint(&w->inner, i == column ? sample->count : 0);
		buffer_add_varint(&w->inner, i == column ? sample->weight : 0);
	}
	protobuf_move(&w->message, SAMPLE_VALUES, &w->inner);
	if (w->view->labels_by_thread)
		labels += sample->thread * w->view->label_count;
	else
		add_thread(w, &w->profile->threads.items[sample->thread]);
	for (size_t i = 0; i < w->view->label_count; i++)
		add_label(w, labels[i].key, labels[i].value);
	if (pair != IDMAP_NONE) {
		const char *name = profile_frame_name(w->profile, pair);
		size_t size = label_key_size(w->profile, pair);
		SCOPED(mem_drop) char *key = mem_strndup(name, size);

		add_label(w, key, name + size + 1);
	}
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
		protobuf_add_number(&w->message, FUNCTION_ID, id);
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
	protobuf_add_number(&w->message, LOCATION_MAPPING, id);
	if (!has_address)
		return;
	mapping->build_id = frame->build_id;
	mapping->start_offset = mapping->end_offset ? MIN(mapping->start_offset, page) : page;
	mapping->end_offset = MAX(mapping->end_offset, page + PAGE_BYTES);
	protobuf_add_number(&w->message, LOCATION_ADDRESS, (id << MAPPING_BITS) + frame->offset);
}

static void write_frame(struct writer *w, uint32_t id, const struct frame *frame)
{
	protobuf_add_number(&w->inner, LINE_FUNCTION, write_function(w, frame));
	if (frame->line)
		protobuf_add_number(&w->inner, LINE_NUMBER, frame->line);
	protobuf_add_number(&w->message, LOCATION_ID, id);
	add_place(w, frame);
	protobuf_add_number(&w->message, LOCATION_OWN_KIND, frame->kind);
	protobuf_move(&w->message, LOCATION_LINE, &w->inner);
	end_message(w, PROFILE_LOCATION);
}

/* pprof looks for the binary of a mapping that has no functions, and replaces our stand-ins. */
static void write_mapping(struct writer *w, uint64_t id, const struct mapping *mapping)
{
	protobuf_add_number(&w->message, MAPPING_ID, id);
	add_profile_string(w, MAPPING_FILE, mapping->file);
	add_profile_string(w, MAPPING_BUILD_ID, mapping->build_id);
	if (mapping->end_offset) {
		protobuf_add_number(&w->message, MAPPING_START,
				    (id << MAPPING_BITS) + mapping->start_offset);
		protobuf_add_number(&w->message, MAPPING_LIMIT,
				    (id << MAPPING_BITS) + mapping->end_offset);
		protobuf_add_number(&w->message, MAPPING_OFFSET, mapping->start_offset);
	} else {
		protobuf_add_number(&w->message, MAPPING_HAS_FUNCTIONS, true);
	}
	end_message(w, PROFILE_MAPPING);
}

static void write_header(struct writer *w, const struct view *view)
{
	const struct sample_kind_info *kind = series_kind(view->series);
	const struct pprof_types own = { strcmp(kind->name, "samples") ? "samples" :
									 "samples_samples",
					 kind->name, kind->name, kind->unit };
	const struct pprof_types *first = w->types ?: &own;

	for (size_t i = 0; i < w->series_count; i++) {
		const struct sample_kind_info *column = series_kind(w->series[i]);
		SCOPED(mem_drop) char *counted = mem_printf("%s_samples", column->name);

		write_type(w, PROFILE_SAMPLE_TYPE, i ? counted : first->count, "count");
		if (w->series[i]->estimate)
			add_string(w, &w->message, TYPE_OWN_ESTIMATE, w->series[i]->estimate);
		write_type(w, PROFILE_SAMPLE_TYPE, i ? column->name : first->weight,
			   weight_unit_names[column->unit]);
	}
	write_type(w, PROFILE_PERIOD_TYPE, first->period, weight_unit_names[first->period_unit]);
	protobuf_add_number(&w->top, PROFILE_PERIOD,
			    first->period_unit == kind->unit ?
				    view->series->weight / MAX(view->series->count, 1) :
				    1);
	add_string(w, &w->top, PROFILE_DEFAULT_TYPE, first->weight);
	protobuf_add_number(&w->top, PROFILE_TIME, w->profile->info.start_unix_ns);
	protobuf_add_number(&w->top, PROFILE_DURATION, filter_duration_ns(w->profile));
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
	protobuf_add_number(&w->top, PROFILE_OWN_PID, info->pid);
}

void pprof_write(const struct view *view, const struct pprof_types *types, struct output *output)
{
	struct writer w = { view, types, .profile = view->profile, .output = output };

	if (deflateInit2(&w.gzip, 3, Z_DEFLATED, MAX_WBITS + GZIP_WRAPPER, 8, Z_DEFAULT_STRATEGY)) {
		output->os_errno = ENOMEM;
		return;
	}
	w.series_count = view_all_series(view, w.series);
	w.series_count = types ? 1 : w.series_count;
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
	id_list_deinit(&w.stack);
	strtab_deinit(&w.strings);
	idmap_deinit(&w.frames);
	idmap_deinit(&w.functions);
	idmap_deinit(&w.mapping_ids);
	free(w.mappings.items);
}

static void write_pprof(const struct view *view, struct output *output)
{
	pprof_write(view, NULL, output);
}

const struct write_format pprof_format = {
	.name = "pprof",
	.extensions = { ".pb.gz", ".pprof", ".pprof.gz" },
	.is_binary = true,
	.details = DETAIL_THREADS,
	.write = write_pprof,
	.sums_bytes = view_frame_bytes,
	.max_bytes = (uint64_t)VIEW_FRAME_BYTES * STACK_MAX_SAMPLE_FRAMES,
};
