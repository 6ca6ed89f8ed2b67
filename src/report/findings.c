#include "report/findings.h"

#include "report/heap.h"
#include "report/topics.h"
#include "report/verdict.h"

#define MAX_ROWS 200

static void add_problems(struct sheet *sheet, struct figures *f)
{
	SCOPED(problems_deinit) problem_list problems = problems_find(f);
	SCOPED(text_list_deinit) text_list notes = problems_notes(f);

	verdict_print_problems(sheet, f, &problems);
	verdict_print_checks_json(sheet->json, f, &problems, &notes, true);
}

char *findings_of_profile(struct profile *profile, purpose_finder purpose_of)
{
	struct buffer text = { 0 };
	struct json json = { &text, .is_one_line = true };
	struct sheet sheet = { &text, &json, MAX_ROWS };
	SCOPED(figures_deinit) struct figures figures = { 0 };

	if (!profile->records)
		return NULL;
	figures_init(&figures, profile, purpose_of, 1);
	json_open(&json, NULL, '{');
	add_problems(&sheet, &figures);
	if (profile->requests)
		requests_topic.print_tables(&sheet, &figures);
	json_close(&json, '}');
	return buffer_take(&text);
}

char *findings_of_heap(const struct heap_analysis *heap, const struct heap_analysis *earlier)
{
	struct buffer text = { 0 };
	struct json json = { &text, .is_one_line = true };
	struct sheet sheet = { &text, &json, MAX_ROWS };

	json_open(&json, NULL, '{');
	json_open(&json, "heap", '{');
	if (earlier)
		heap_report_changes(&sheet, earlier, heap);
	else
		heap_report_with_paths(&sheet, heap);
	json_close(&json, '}');
	json_close(&json, '}');
	return buffer_take(&text);
}
