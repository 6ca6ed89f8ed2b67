#include "report/heap.h"

#include "base/text.h"
#include "report/heap_suspects.h"

#include <fnmatch.h>
#include <stdio.h>

#define SUSPECTS_SHOWN 5
#define TYPES_WITH_PATHS 50 /* by each of their two sizes */
#define PATHS_PER_TYPE 5

/* "List<string>" for "System.Collections.Generic.List<string>". */
static void add_short_name(struct buffer *out, const char *name)
{
	while (*name) {
		name += heap_library_prefix(name);
		size_t size = strcspn(name, "<,( ");

		size += name[size] != '\0';
		buffer_add(out, name, size);
		name += size;
	}
}

/* Each step is a type, with the field that leads to the next. */
static void print_path(struct sheet *sheet, const struct holders *tree, uint32_t end)
{
	SCOPED(id_list_deinit) id_list path = { 0 };
	SCOPED(buffer_deinit) struct buffer text = { 0 };

	holders_path(tree, end, &path);
	if (sheet->json)
		json_open(sheet->json, "path", '[');
	for (size_t i = 0; i < path.count; i++) {
		const char *name = heap_name(tree->graph, tree->list.items[path.items[i]].name);
		const struct holder *next =
			&tree->list.items[i + 1 < path.count ? path.items[i + 1] : 0];

		(sheet->json || !i ? buffer_add_text : add_short_name)(&text, name);
		if (next->field)
			buffer_printf(&text, ".%s", heap_name(tree->graph, next->field));
		if (!sheet->json) {
			buffer_add_text(&text, next->is_indirect ? " -> ..." : "");
			buffer_add_text(&text, next->depth ? " -> " : "");
			continue;
		}
		json_string(sheet->json, NULL, buffer_text(&text));
		text.size = 0;
		if (next->is_indirect)
			json_string(sheet->json, NULL, "...");
	}
	if (sheet->json)
		json_close(sheet->json, ']');
	sheet_line(sheet, "", "held by %s", buffer_text(&text));
}

/* A group of objects, and the path to them. */
struct group {
	const char *label, *count_key, *bytes_key;
	struct heap_amount amount;
	uint64_t whole_bytes; /* 0 if no share is to be shown */
	uint32_t path;
};

static void print_group(struct sheet *sheet, const struct holders *paths, struct group group)
{
	const char *name = heap_name(paths->graph, paths->list.items[group.path].name);
	struct label share = { "" };

	if (sheet->json) {
		json_open(sheet->json, NULL, '{');
		json_string(sheet->json, "name", name);
		json_number(sheet->json, group.count_key, group.amount.count);
		json_number(sheet->json, group.bytes_key, group.amount.bytes);
	}
	if (group.whole_bytes)
		snprintf(share.text, sizeof(share.text), " (%.0f%%)",
			 units_percent(group.amount.bytes, group.whole_bytes));
	sheet_line(sheet, group.label, "%s%s in %s%s %s", units_size(group.amount.bytes).text,
		   share.text, group.amount.count ? units_count(group.amount.count).text : "larger",
		   group.amount.count && !group.whole_bytes ? " more" : "", name);
	print_path(sheet, paths, group.path);
	if (sheet->json)
		json_close(sheet->json, '}');
}

static void print_suspects(struct sheet *sheet, const struct heap_analysis *analysis,
			   const struct heap_analysis *earlier)
{
	heap_suspect_list suspects = { 0 };
	struct group group = { "Suspect", "count", "retained_bytes",
			       .whole_bytes = analysis->reachable.bytes };

	if (earlier)
		group = (struct group){ "Grew", "count_change", "retained_bytes_change" };
	heap_find_suspects(analysis, earlier, &suspects);
	if (sheet->json)
		json_open(sheet->json, earlier ? "holders" : "suspects", '[');
	for (size_t i = 0; i < suspects.count && (sheet->json || i < SUSPECTS_SHOWN); i++) {
		group.amount = suspects.items[i].amount;
		group.path = suspects.items[i].path;
		print_group(sheet, &analysis->paths, group);
	}
	if (sheet->json)
		json_close(sheet->json, ']');
	if (!suspects.count)
		sheet_line(sheet, group.label, "%s %d%% of the %s",
			   earlier ? "nothing under one holder that is" :
				     "none: no one group of objects retains",
			   SUSPECT_MIN_PERCENT, earlier ? "growth" : "heap");
	free(suspects.items);
}

/* The namespace and the type arguments may be left out, and * stands for any text. */
static bool type_matches(const char *name, const char *wanted)
{
	SCOPED(buffer_deinit) struct buffer pattern = { 0 };
	SCOPED(buffer_deinit) struct buffer brief = { 0 };
	SCOPED(mem_drop)
	char *bare =
		mem_strndup(name, text_ends_with(name, ">") ? strcspn(name, "<") : strlen(name));

	for (; *wanted; wanted++)
		buffer_printf(&pattern, *wanted == '*' ? "%c" : "\\%c", *wanted);
	add_short_name(&brief, name);
	const char *spellings[] = { name, bare, buffer_text(&brief) };

	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++)
		for (const char *at = spellings[i]; *at && *at != '<'; at++)
			if ((at == spellings[i] || strchr(".+$", at[-1])) &&
			    !fnmatch(buffer_text(&pattern), at, 0))
				return true;
	return false;
}

static int compare_groups(const void *a, const void *b)
{
	const struct group *one = a, *other = b;

	return COMPARE(other->amount.bytes, one->amount.bytes) ?: COMPARE(one->path, other->path);
}

static void print_holders(struct sheet *sheet, const struct heap_analysis *analysis,
			  const bool *is_wanted)
{
	const struct holders *paths = &analysis->paths;
	VEC(struct group) groups = { 0 };
	struct heap_amount rest = { 0 };
	uint64_t whole = 0;

	VEC_EACH (holder, &paths->list) {
		if (!holder->count || !is_wanted[holder->name])
			continue;
		VEC_PUSH(&groups, (struct group){ "Holder",
						  "count",
						  "bytes",
						  { holder->count, holder->bytes },
						  .path = (uint32_t)(holder - paths->list.items) });
		whole += holder->bytes;
	}
	VEC_SORT(&groups, compare_groups);
	if (sheet->json)
		json_open(sheet->json, "holders", '[');
	VEC_EACH (group, &groups) {
		group->whole_bytes = MAX(whole, 1);
		if ((size_t)(group - groups.items) < sheet->max_rows) {
			print_group(sheet, paths, *group);
			continue;
		}
		rest.count += group->amount.count;
		rest.bytes += group->amount.bytes;
	}
	if (sheet->json)
		json_close(sheet->json, ']');
	if (rest.count)
		sheet_line(sheet, "Others", "%s in %s objects on %s more paths",
			   units_size(rest.bytes).text, units_count(rest.count).text,
			   units_count(groups.count - sheet->max_rows).text);
	free(groups.items);
}

static int compare_own_sizes(const void *a, const void *b)
{
	const struct heap_type_total *one = a, *other = b;

	return COMPARE(other->bytes, one->bytes) ?: COMPARE(one->name, other->name);
}

/* The caller frees it. */
static struct heap_type_total *sort_by_own_size(const struct heap_analysis *analysis)
{
	size_t count = analysis->types.count;
	struct heap_type_total *types = mem_alloc(count, sizeof(*types));

	for (size_t i = 0; i < count; i++)
		types[i] = analysis->types.items[i];
	qsort(types, count, sizeof(*types), compare_own_sizes);
	return types;
}

static void print_table(struct sheet *sheet, const struct heap_analysis *analysis,
			const char *title, const struct heap_type_total *types,
			const bool *is_wanted)
{
	sheet_open_table(sheet, "types", title);
	for (const struct heap_type_total *type = types;
	     type && type < types + analysis->types.count; type++)
		if (!is_wanted || is_wanted[type->name])
			SHEET_ROW(
				sheet,
				SIZE_CELL("retained_bytes", "Retained", type->retained_bytes),
				SIZE_CELL("bytes", "Own", type->bytes),
				COUNT_CELL("count", "Objects", type->count),
				TEXT_CELL("name", "Type", heap_name(analysis->graph, type->name)));
	sheet_close_table(sheet);
}

static void print_types(struct sheet *sheet, const struct heap_analysis *analysis,
			const bool *is_wanted)
{
	print_table(sheet, analysis, "Types by retained size", analysis->types.items, is_wanted);
	if (sheet->json || is_wanted)
		return;
	SCOPED(mem_drop) struct heap_type_total *by_own = sort_by_own_size(analysis);

	print_table(sheet, analysis, "Types by own size", by_own, NULL);
}

static void add_part(struct buffer *text, const char *name, uint64_t bytes)
{
	if (bytes)
		buffer_printf(text, "%s%s %s", text->size ? ", " : "", name,
			      units_size(bytes).text);
}

static void print_spaces(struct sheet *sheet, const struct heap_graph *graph)
{
	SCOPED(buffer_deinit) struct buffer text = { 0 };
	uint64_t used = graph->free_bytes;

	if (sheet->json)
		sheet_open_table(sheet, "spaces", NULL);
	VEC_EACH (space, &graph->spaces) {
		add_part(&text, heap_name(graph, space->name), space->bytes);
		used += space->bytes;
		if (sheet->json)
			SHEET_ROW(sheet, TEXT_CELL("name", NULL, heap_name(graph, space->name)),
				  SIZE_CELL("bytes", NULL, space->bytes));
	}
	if (sheet->json)
		sheet_close_table(sheet);
	sheet_figure(sheet, cell_if(graph->spaces.count,
				    SIZE_CELL("free_bytes", NULL, graph->free_bytes)));
	add_part(&text, "free between objects", graph->free_bytes);
	add_part(&text, "kept for new objects",
		 graph->resident.managed - MIN(graph->resident.managed, used));
	if (graph->spaces.count)
		sheet_line(sheet, "Managed heap", "%s", buffer_text(&text));
}

static void print_resident(struct sheet *sheet, const struct heap_resident *resident)
{
	SCOPED(buffer_deinit) struct buffer text = { 0 };
	const struct cell parts[] = {
		SIZE_CELL("managed_bytes", "managed heap", resident->managed),
		SIZE_CELL("native_bytes", "native heap", resident->native),
		SIZE_CELL("stack_bytes", "stacks", resident->stacks),
		SIZE_CELL("code_bytes", "code", resident->code),
		SIZE_CELL("file_bytes", "mapped files", resident->files),
	};

	sheet_figure(sheet, cell_if(resident->rss, SIZE_CELL("rss_bytes", NULL, resident->rss)));
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		add_part(&text, parts[i].title, parts[i].number);
		if (sheet->json)
			sheet_figure(sheet, cell_if(resident->rss, parts[i]));
	}
	if (!resident->rss)
		return;
	sheet_line(sheet, "RSS", "%s: %s", units_size(resident->rss).text, buffer_text(&text));
}

static void print_totals(struct sheet *sheet, const struct heap_analysis *analysis)
{
	const struct heap_graph *graph = analysis->graph;

	sheet_figure(sheet, COUNT_CELL("objects", NULL, analysis->reachable.count));
	sheet_figure(sheet, SIZE_CELL("bytes", NULL, analysis->reachable.bytes));
	sheet_figure(sheet, COUNT_CELL("unreachable_objects", NULL, analysis->unreachable.count));
	sheet_figure(sheet, SIZE_CELL("unreachable_bytes", NULL, analysis->unreachable.bytes));
	sheet_line(sheet, "Reachable", "%s in %s objects",
		   units_size(analysis->reachable.bytes).text,
		   units_count(analysis->reachable.count).text);
	if (analysis->unreachable.count)
		sheet_line(sheet, "Unreachable", "%s in %s objects",
			   units_size(analysis->unreachable.bytes).text,
			   units_count(analysis->unreachable.count).text);
	print_resident(sheet, &graph->resident);
	print_spaces(sheet, graph);
	sheet_figure(sheet,
		     cell_if(graph->is_live, TIME_CELL("pause_ns", "Pause", graph->pause_ns)));
	if (!sheet->json)
		return;
	json_open(sheet->json, "caveats", '[');
	VEC_EACH (caveat, &graph->caveats)
		json_string(sheet->json, NULL, *caveat);
	json_close(sheet->json, ']');
}

struct error *heap_report(struct sheet *sheet, const struct heap_analysis *analysis,
			  const char *type)
{
	const struct heap_graph *graph = analysis->graph;
	SCOPED(mem_drop)
	bool *is_wanted = type ? mem_alloc(strtab_count(&graph->names), sizeof(*is_wanted)) : NULL;
	bool is_found = false;

	for (size_t i = 0; type && i < analysis->types.count; i++) {
		uint32_t name = analysis->types.items[i].name;

		is_found |= is_wanted[name] = type_matches(heap_name(graph, name), type);
	}
	if (type && !is_found)
		return error_create(ERROR_FAILED,
				    "no reachable object has the type '%s'; * stands for any text",
				    type);
	if (type)
		print_holders(sheet, analysis, is_wanted);
	if (!type || sheet->json)
		print_suspects(sheet, analysis, NULL);
	print_types(sheet, analysis, is_wanted);
	if (!sheet->json)
		buffer_add_byte(sheet->out, '\n');
	print_totals(sheet, analysis);
	return NULL;
}

void heap_report_with_paths(struct sheet *sheet, const struct heap_analysis *analysis)
{
	SCOPED(mem_drop) struct heap_type_total *by_own = sort_by_own_size(analysis);
	size_t names = strtab_count(&analysis->graph->names);
	SCOPED(mem_drop) bool *is_large = mem_alloc(names, sizeof(*is_large));
	SCOPED(mem_drop) bool *is_wanted = mem_alloc(names, sizeof(*is_wanted));
	struct sheet brief = { sheet->out, sheet->json, PATHS_PER_TYPE };

	for (size_t i = 0; i < MIN(analysis->types.count, TYPES_WITH_PATHS); i++)
		is_large[analysis->types.items[i].name] = is_large[by_own[i].name] = true;
	print_suspects(sheet, analysis, NULL);
	print_types(sheet, analysis, is_large);
	print_totals(sheet, analysis);
	json_open(sheet->json, "paths", '[');
	VEC_EACH (type, &analysis->types) {
		if (!is_large[type->name])
			continue;
		json_open(sheet->json, NULL, '{');
		json_string(sheet->json, "name", heap_name(analysis->graph, type->name));
		is_wanted[type->name] = true;
		print_holders(&brief, analysis, is_wanted);
		is_wanted[type->name] = false;
		json_close(sheet->json, '}');
	}
	json_close(sheet->json, ']');
}

struct type_change {
	const char *name;
	struct heap_type_total sides[2];
	struct label labels[3];
};

static int64_t growth_of(const struct type_change *change)
{
	return (int64_t)(change->sides[1].bytes - change->sides[0].bytes);
}

static int compare_changes(const void *a, const void *b)
{
	const struct type_change *one = a, *other = b;

	return COMPARE(growth_of(other), growth_of(one)) ?: strcmp(one->name, other->name);
}

static struct label label_change(struct label (*spell)(uint64_t), uint64_t before, uint64_t after)
{
	struct label label;

	snprintf(label.text, sizeof(label.text), "%c%.30s", after < before ? '-' : '+',
		 spell(MAX(before, after) - MIN(before, after)).text);
	return label;
}

static void print_change(struct sheet *sheet, struct type_change *change)
{
	const struct heap_type_total *before = &change->sides[0], *after = &change->sides[1];

	if (sheet->json) {
		SHEET_ROW(sheet, TEXT_CELL("name", NULL, change->name),
			  COUNT_CELL("count_before", NULL, before->count),
			  COUNT_CELL("count_after", NULL, after->count),
			  SIZE_CELL("bytes_before", NULL, before->bytes),
			  SIZE_CELL("bytes_after", NULL, after->bytes),
			  SIZE_CELL("retained_bytes_before", NULL, before->retained_bytes),
			  SIZE_CELL("retained_bytes_after", NULL, after->retained_bytes));
		return;
	}
	change->labels[0] = label_change(units_size, before->bytes, after->bytes);
	change->labels[1] = label_change(units_count, before->count, after->count);
	change->labels[2] = label_change(units_size, before->retained_bytes, after->retained_bytes);
	SHEET_ROW(sheet, TEXT_CELL(NULL, "Own", change->labels[0].text),
		  TEXT_CELL(NULL, "Objects", change->labels[1].text),
		  TEXT_CELL(NULL, "Retained", change->labels[2].text),
		  SIZE_CELL(NULL, "Own now", after->bytes), TEXT_CELL(NULL, "Type", change->name));
}

static void print_type_changes(struct sheet *sheet, const struct heap_analysis *const sides[2])
{
	SCOPED(strtab_deinit) struct strtab names = { 0 };
	VEC(struct type_change) changes = { 0 };

	for (size_t side = 0; side < 2; side++)
		VEC_EACH (type, &sides[side]->types) {
			const char *name = heap_name(sides[side]->graph, type->name);
			uint32_t id = strtab_intern(&names, name, strlen(name));

			while (id >= changes.count)
				VEC_PUSH(&changes, (struct type_change){ name });
			changes.items[id].sides[side] = *type;
		}
	VEC_SORT(&changes, compare_changes);
	sheet_open_table(sheet, "grew", "Types that grew");
	for (size_t i = 0; i < changes.count && growth_of(&changes.items[i]) > 0; i++)
		print_change(sheet, &changes.items[i]);
	sheet_close_table(sheet);
	sheet_open_table(sheet, "shrank", "Types that shrank");
	for (size_t i = changes.count; i-- && growth_of(&changes.items[i]) < 0;)
		print_change(sheet, &changes.items[i]);
	sheet_close_table(sheet);
	free(changes.items);
}

__attribute__((nonnull)) void heap_report_changes(struct sheet *sheet,
						  const struct heap_analysis *before,
						  const struct heap_analysis *after)
{
	const struct heap_amount *old = &before->reachable, *new = &after->reachable;

	print_suspects(sheet, after, before);
	print_type_changes(sheet, (const struct heap_analysis *const[]){ before, after });
	if (!sheet->json)
		buffer_add_byte(sheet->out, '\n');
	sheet_figure(sheet, COUNT_CELL("objects_before", NULL, old->count));
	sheet_figure(sheet, COUNT_CELL("objects_after", NULL, new->count));
	sheet_figure(sheet, SIZE_CELL("bytes_before", NULL, old->bytes));
	sheet_figure(sheet, SIZE_CELL("bytes_after", NULL, new->bytes));
	sheet_line(sheet, "Reachable", "%s (%s) in %s objects (%s)", units_size(new->bytes).text,
		   label_change(units_size, old->bytes, new->bytes).text,
		   units_count(new->count).text,
		   label_change(units_count, old->count, new->count).text);

	const struct heap_resident *was = &before->graph->resident, *is = &after->graph->resident;

	sheet_figure(sheet, cell_if(was->rss, SIZE_CELL("rss_bytes_before", NULL, was->rss)));
	sheet_figure(sheet, cell_if(is->rss, SIZE_CELL("rss_bytes_after", NULL, is->rss)));
	if (was->rss && is->rss)
		sheet_line(sheet, "RSS", "%s (%s): managed heap %s, native heap %s",
			   units_size(is->rss).text,
			   label_change(units_size, was->rss, is->rss).text,
			   label_change(units_size, was->managed, is->managed).text,
			   label_change(units_size, was->native, is->native).text);
}
