#include "cli/heap_outputs.h"

#include "base/text.h"
#include "cli/message.h"
#include "format/heap_input.h"
#include "report/findings.h"
#include "report/heap.h"
#include "report/heap_suspects.h"
#include "target/cgroup.h"
#include "target/cost.h"

#include <unistd.h>

#define DEFAULT_ROWS 10

void heap_init(struct heap *heap, const char *name, const struct target *target)
{
	SCOPED(target_drop) struct target *self = NULL;
	uint64_t room = error_ignore(target_open(getpid(), &self)) ? UINT64_MAX :
								     cost_memory_room(self);

	if (target && cgroup_shares_limit(target)) {
		uint64_t its_room = cost_memory_room(target);

		room = MIN(room, its_room);
	}
	*heap = (struct heap){ heap_create(room / 2 + 1), .name = text_clean_copy(name) };
}

void heap_deinit(struct heap *heap)
{
	heap_analysis_deinit(&heap->analysis);
	heap_destroy(heap->graph);
	free(heap->name);
}

struct error *heap_conclude(struct heap *heap)
{
	message_progress("Finding what holds %s objects", units_count(heap->graph->count).text);
	TRY(error_wrap((heap->is_only_saved ? heap_find_reachable : heap_analyze)(&heap->analysis,
										  heap->graph),
		       "%s", heap->name));
	message_progress_clear();
	VEC_EACH (caveat, &heap->graph->caveats)
		message_warning("%s: %s", heap->name, *caveat);
	if (!heap->analysis.reachable.count)
		return error_create(ERROR_FAILED, "%s: no object is reachable from a root",
				    heap->name);
	return NULL;
}

struct error *heap_load(struct heap *heap, const char *path)
{
	heap_init(heap, input_name(path), NULL);
	message_progress("Reading %s", heap->name);
	TRY(heap_input_read(path, heap->graph));
	return heap_conclude(heap);
}

/* Each holder becomes a stack, so that the width of its frame is its retained size. */
static void add_stacks(struct profile *profile, struct series *series, const struct heap *heap)
{
	const struct holders *tree = &heap->analysis.retainers;
	SCOPED(mem_drop) uint32_t *stacks = mem_alloc(tree->list.count, sizeof(*stacks));

	for (size_t i = 1; i < tree->list.count; i++) {
		const struct holder *holder = &tree->list.items[i];
		const char *type = heap_name(heap->graph, holder->name);
		SCOPED(mem_drop)
		char *name = mem_printf("%s%s%s%s", holder->is_indirect ? "... " : "",
					heap_name(heap->graph, holder->field),
					holder->field ? ": " : "", type);
		enum frame_kind kind = holder->depth == 1	      ? FRAME_LABEL :
				       heap_is_application_type(type) ? FRAME_MANAGED :
									FRAME_LIBRARY;

		stacks[i] = stacks_push(&profile->stacks, stacks[holder->parent],
					profile_frame(profile, name, "", kind));
		if (holder->bytes)
			series_add_up(series, &(struct sample){ 0, stacks[i], holder->count,
								holder->bytes });
	}
}

static struct error *draw(const struct heap_view *view)
{
	SCOPED(analysis_deinit) struct analysis analysis = { .profile = profile_create() };
	SCOPED(series_deinit) struct series baseline = { .kind = SAMPLE_RETAINED };
	SCOPED(mem_drop)
	char *title = mem_printf("%s: retained memory%s", view->heap->name,
				 view->earlier ? ", before and after" : "");
	struct profile *profile = analysis.profile;

	profile_want(profile, SAMPLE_RETAINED, 0);
	profile_thread(profile, 0);
	profile->info.lacks_times = profile->info.lacks_threads = true;
	VEC_EACH (caveat, &view->heap->graph->caveats)
		VEC_PUSH(&profile->info.caveats, mem_strdup(*caveat));
	analysis.series = &profile->series[SAMPLE_RETAINED];
	add_stacks(profile, analysis.series, view->heap);
	if (view->earlier)
		add_stacks(profile, &baseline, view->earlier);
	facts_init(&analysis.facts, profile, analysis.series);

	struct outputs outputs = *view->outputs;
	SCOPED(mem_drop)
	char *findings = findings_of_heap(&view->heap->analysis,
					  view->earlier ? &view->earlier->analysis : NULL);

	outputs.findings = findings;
	outputs.title = outputs.title ?: title;
	outputs.timeline = TRISTATE_FALSE;
	outputs.baseline = view->earlier ? &baseline : NULL;
	return outputs_write(&outputs, &analysis);
}

static struct error *print(const struct heap_view *view)
{
	SCOPED(buffer_deinit) struct buffer text = { 0 };
	struct json json = { &text };
	struct sheet sheet = { &text, view->is_json ? &json : NULL,
			       view->rows ?: (view->is_json ? SIZE_MAX : DEFAULT_ROWS),
			       view->is_verbose ? 0 : message_terminal_width(STDOUT_FILENO) };

	if (view->is_json)
		json_open(&json, NULL, '{');
	if (view->earlier)
		heap_report_changes(&sheet, &view->earlier->analysis, &view->heap->analysis);
	else
		TRY(heap_report(&sheet, &view->heap->analysis, view->type));
	if (view->is_json)
		json_close(&json, '}');
	if (!outputs_use_stdout(view->outputs))
		return message_print_data(&text);
	message_block(buffer_text(&text));
	return NULL;
}

struct error *heap_show(const struct heap_view *view)
{
	struct error *err = view->outputs->list.count ? draw(view) : NULL;

	return error_first(err, print(view));
}

struct error *heap_diff(struct heap_view view, const char *before, const char *after)
{
	SCOPED(heap_deinit) struct heap earlier = { 0 };
	SCOPED(heap_deinit) struct heap later = { 0 };

	TRY(heap_load(&earlier, before));
	heap_analysis_keep_sums(&earlier.analysis);
	TRY(heap_load(&later, after));
	if (!earlier.graph->field_names.count != !later.graph->field_names.count)
		message_warning("only one snapshot names fields, so holders may seem new that are "
				"not; take both with the same tool");
	view.earlier = &earlier;
	view.heap = &later;
	return heap_show(&view);
}
