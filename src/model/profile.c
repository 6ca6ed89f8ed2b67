#include "model/profile.h"

#include "base/text.h"
#include "base/units.h"
#include "model/metrics.h"
#include "model/requests.h"

#include <inttypes.h>
#include <xxhash.h>

/* Real stacks differ too much to compress to half a byte for each distinct frame. */
#define FREE_STACK_NODES 2000000
#define STACK_NODES_PER_BYTE 2
#define MAX_KIND_NAME 60

struct profile *profile_create(void)
{
	struct profile *profile = NEW(struct profile);

	for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++)
		profile->series[kind].kind = kind;
	profile->metrics = metrics_create();
	return profile;
}

void profile_destroy(struct profile *profile)
{
	if (!profile)
		return;
	if (profile->filter)
		profile->destroy_filter(profile->filter);
	trace_info_deinit(&profile->info);
	for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++)
		series_deinit(&profile->series[kind]);
	records_destroy(profile->records);
	wait_snapshots_deinit(&profile->waits);
	lock_holdings_deinit(&profile->holdings);
	requests_destroy(profile->requests);
	metrics_destroy(profile->metrics);
	strtab_deinit(&profile->strings);
	stacks_deinit(&profile->stacks);
	free(profile->frames.items);
	free(profile->threads.items);
	free(profile->owners.evidence);
	free(profile->owners.frames.items);
	free(profile->owners.application);
	id_list_deinit(&profile->boxes);
	idmap_deinit(&profile->box_index);
	idmap_deinit(&profile->frame_index);
	idmap_deinit(&profile->thread_index);
	buffer_deinit(&profile->scratch);
	free(profile);
}

void profile_want(struct profile *profile, enum sample_kind kind, unsigned details)
{
	struct series *series = &profile->series[kind];

	series->wanted = true;
	series->by_thread |= !!(details & DETAIL_THREADS);
	series->has_whole_samples = profile->raw;
	if (details & DETAIL_TIMELINE && !series->timeline)
		series->timeline = timeline_create();
	if (details & DETAIL_RECORDS && !profile->records)
		profile->records = records_create();
}

struct requests *profile_requests(struct profile *profile)
{
	if (!profile->requests && profile->records) {
		profile->requests = NEW(struct requests);
		profile->requests->others = profile_string(profile, "[others]");
	}
	return profile->requests;
}

struct error *profile_check_stack_nodes(const struct profile *profile, size_t nodes)
{
	uint64_t limit = FREE_STACK_NODES + STACK_NODES_PER_BYTE * profile->file_size;

	if (!profile->file_size || limit > STACK_MAX_NODES)
		limit = STACK_MAX_NODES;
	if (nodes <= limit)
		return NULL;
	return error_create(
		ERROR_BAD_INPUT, "its distinct stacks hold more than the limit of %s frames%s",
		units_count(limit).text, limit < STACK_MAX_NODES ? " for a file of its size" : "");
}

uint32_t profile_string(struct profile *profile, const char *text)
{
	SCOPED(buffer_deinit) struct buffer clean = { 0 };
	size_t length = strnlen(text, PROFILE_MAX_NAME);

	buffer_reserve(&clean, length + 4);
	text_clean(&clean, text, length);
	return strtab_intern(&profile->strings, clean.data, clean.size);
}

const char *profile_keep(struct profile *profile, const char *text)
{
	return text ? strtab_get(&profile->strings, profile_string(profile, text)) : NULL;
}

struct series *profile_own_series(struct profile *profile, const char *name, enum weight_unit unit)
{
	struct series *series = &profile->series[SAMPLE_OWN];
	SCOPED(mem_drop) char *plain = mem_strndup(*name ? name : "samples", MAX_KIND_NAME);

	/* Writers put the names of kinds into JSON and HTML as they are. */
	for (char *c = plain; (c = strpbrk(c, "\"\\<>&|"));)
		*c = '_';
	name = profile_keep(profile, plain);
	series->own_kind = (struct sample_kind_info){ name, name, unit };
	if (unit == UNIT_COUNT && !strcmp(name, "samples"))
		series->own_kind.cpu_ns = NS_PER_MS;
	return series;
}

/* A module's id would need 2^28 strings to reach the kind's bits. */
static uint64_t frame_key(const struct frame *frame, enum frame_kind kind)
{
	return idmap_pair(frame->name, frame->module | (uint32_t)kind << 28);
}

uint32_t profile_intern_frame(struct profile *profile, struct frame frame, uint32_t namesake)
{
	_Static_assert(sizeof(frame) == 40, "padding would get into the hash");
	bool is_plain = !frame.file && !frame.line && !frame.path && !frame.build_id &&
			!frame_folded_run(&frame);

	frame.box = 0;
	uint32_t id =
		idmap_intern(&profile->frame_index, is_plain ? frame_key(&frame, frame.kind) :
							       XXH3_64bits(&frame, sizeof(frame)));

	if (id < profile->frames.count)
		return id;
	uint64_t key =
		frame_key(&frame, frame_kind_is_managed(frame.kind) ? FRAME_MANAGED : frame.kind);
	uint32_t box = idmap_find(&profile->box_index, key);

	if (box != IDMAP_NONE) {
		frame.box = profile->boxes.items[box];
	} else if (namesake != IDMAP_NONE) {
		frame.box = profile->frames.items[namesake].box;
	} else {
		idmap_add(&profile->box_index, key);
		VEC_PUSH(&profile->boxes, id);
		frame.box = id;
	}
	VEC_PUSH(&profile->frames, frame);
	return id;
}

uint32_t profile_frame(struct profile *profile, const char *name, const char *module,
		       enum frame_kind kind)
{
	return profile_add_frame(profile, &(struct frame_text){ kind, name, .module = module });
}

static uint32_t optional_string(struct profile *profile, const char *text)
{
	return text && *text ? profile_string(profile, text) : 0;
}

uint32_t profile_add_frame(struct profile *profile, const struct frame_text *text)
{
	struct frame frame = {
		.name = profile_string(profile, profile->raw && text->raw_name ? text->raw_name :
										 text->name),
		.module = optional_string(profile, text->module),
		.kind = text->kind,
		.file = optional_string(profile, text->file),
		.line = text->line,
	};

	if (text->kind == FRAME_UNNAMED) {
		frame.path = optional_string(profile, text->path);
		frame.build_id = optional_string(profile, text->build_id);
		frame.offset = frame.path || frame.build_id ? text->offset : 0;
	}
	return profile_intern_frame(profile, frame, IDMAP_NONE);
}

uint32_t profile_named_thread(struct profile *profile, struct thread wanted)
{
	struct thread *thread = IDMAP_LOOKUP(&profile->thread_index, &profile->threads, wanted.tid);
	uint64_t key = thread && thread->name != wanted.name ?
			       XXH3_64bits_withSeed(&wanted.tid, sizeof(wanted.tid), wanted.name) :
			       wanted.tid;

	thread = IDMAP_ITEM(&profile->thread_index, &profile->threads, key);
	*thread = wanted;
	return (uint32_t)(thread - profile->threads.items);
}

const char *profile_thread_label(struct profile *profile, uint32_t thread)
{
	const struct thread *t = &profile->threads.items[thread];

	profile->scratch.size = 0;
	buffer_printf(&profile->scratch, "Thread %" PRIu64, t->tid);
	if (t->name)
		buffer_printf(&profile->scratch, " (%s)", strtab_get(&profile->strings, t->name));
	return buffer_text(&profile->scratch);
}

struct splitter {
	struct profile *profile;
	id_list frames;
};

static uint32_t under_thread(void *context, const struct sample *sample)
{
	struct splitter *splitter = context;
	struct profile *profile = splitter->profile;
	uint32_t label = profile_frame(profile, profile_thread_label(profile, sample->thread), "",
				       FRAME_LABEL);
	uint32_t stack = stacks_push(&profile->stacks, STACK_EMPTY, label);

	if (stacks_count(&profile->stacks) > STACK_MAX_NODES)
		return STACK_DROPPED;
	stacks_unfold(&profile->stacks, sample->stack, &splitter->frames);
	for (size_t i = splitter->frames.count; i--;)
		stack = stacks_push(&profile->stacks, stack, splitter->frames.items[i]);
	return stack;
}

struct error *profile_split_by_thread(struct profile *profile, struct series *series)
{
	struct splitter splitter = { .profile = profile };

	series_restack(series, under_thread, &splitter);
	id_list_deinit(&splitter.frames);
	if (stacks_count(&profile->stacks) > STACK_MAX_NODES)
		return error_create(ERROR_FAILED,
				    "split by thread, the stacks hold more than the limit of 30 "
				    "million frames; keep fewer with --thread or --include");
	return NULL;
}
