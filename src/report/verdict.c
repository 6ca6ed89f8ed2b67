#include "report/verdict.h"

static void print_checks_json(struct json *json, const struct figures *f,
			      const problem_list *problems, bool is_checked, bool in_words)
{
	json_open(json, is_checked ? "checked" : "not_checked", '[');
	for (const struct check *check = problem_checks; check->kind; check++)
		if (problems_checked(problems, check, f) == is_checked)
			json_string(json, NULL, in_words ? check->subject : check->kind);
	json_close(json, ']');
}

void verdict_print_checks_json(struct json *json, const struct figures *f,
			       const problem_list *problems, const text_list *notes, bool in_words)
{
	json_open(json, "notes", '[');
	VEC_EACH (note, notes)
		json_string(json, NULL, *note);
	json_close(json, ']');
	print_checks_json(json, f, problems, true, in_words);
	print_checks_json(json, f, problems, false, in_words);
}

void verdict_print_problems(struct sheet *s, const struct figures *f, const problem_list *problems)
{
	struct sheet unwrapped = { s->out };

	if (s->json)
		json_open(s->json, "problems", '[');
	VEC_EACH (problem, problems) {
		SCOPED(mem_drop) char *next = problem_command(problem, &s->words);

		sheet_line(s, "Problem", "%s: %s", problem->title, problem->text);
		if (!s->json) {
			if (next)
				sheet_line(&unwrapped, "  Next", "%s", next);
			continue;
		}
		json_open(s->json, NULL, '{');
		json_string(s->json, "kind", problem->kind);
		json_string(s->json, "title", problem->title);
		json_string(s->json, "text", problem->text);
		sheet_figure(s, TEXT_CELL("method", NULL, figures_text(f, problem->method)));
		sheet_figure(s, TEXT_CELL("file", NULL, figures_text(f, problem->file)));
		sheet_figure(s, cell_if(problem->line, ID_CELL("line", NULL, problem->line)));
		sheet_figure(s, TEXT_CELL("type", NULL, figures_text(f, problem->type)));
		json_string(s->json, "event", problem->event);
		json_string(s->json, "next", next);
		json_close(s->json, '}');
	}
	if (s->json)
		json_close(s->json, ']');
}

static void print_checks(struct sheet *s, const problem_list *problems, const text_list *notes,
			 struct buffer *checked, struct buffer *unchecked)
{
	if (!problems->count)
		sheet_line(s, "Verdict", "no problem found%s",
			   unchecked->size > checked->size / 2 ? ", but much could not be checked" :
								 "");
	VEC_EACH (note, notes)
		sheet_line(s, "Note", "%s", *note);
	if (!problems->count)
		sheet_line(s, "Checked", "%s", buffer_text(checked));
	if (unchecked->size)
		sheet_line(s, "Not checked", "%s", buffer_text(unchecked));
}

bool verdict_print(struct sheet *s, struct figures *f, const problem_list *problems)
{
	SCOPED(text_list_deinit) text_list notes = problems_notes(f);
	SCOPED(buffer_deinit) struct buffer checked = { 0 };
	SCOPED(buffer_deinit) struct buffer unchecked = { 0 };

	for (const struct check *check = problem_checks; check->kind; check++) {
		struct buffer *list = problems_checked(problems, check, f) ? &checked : &unchecked;

		buffer_printf(list, "%s%s", list->size ? ", " : "", check->subject);
	}
	verdict_print_problems(s, f, problems);
	if (s->json)
		verdict_print_checks_json(s->json, f, problems, &notes, false);
	else if (checked.size)
		print_checks(s, problems, &notes, &checked, &unchecked);
	return checked.size;
}
