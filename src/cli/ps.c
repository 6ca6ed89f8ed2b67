#include "cli/message.h"
#include "cli/process_view.h"
#include "cli/select.h"
#include "cli/verbs.h"
#include "source/eventpipe/diagnose.h"

#include <unistd.h>

static void explain_empty_list(const struct selection *selection)
{
	SCOPED(diagnosis_deinit) struct diagnosis diagnosis = { 0 };
	SCOPED(buffer_deinit) struct buffer text = { 0 };

	message_note("No managed process %s.",
		     selection_is_given(selection) ? "matches" : "can be seen");
	if (selection_is_given(selection) || !diagnose_visibility(&diagnosis))
		return;
	process_view_diagnosis(&text, &diagnosis);
	message_block(buffer_text(&text));
}

/* To @json if there is one; else as a note. */
static void add_limit(struct json *json, const struct process *process)
{
	SCOPED(diagnosis_deinit) struct diagnosis diagnosis = { 0 };

	eventpipe_diagnose_build(process, &diagnosis);
	if (json)
		json_string(json, "eventpipe_limit", diagnosis.cause);
	else if (diagnosis.cause)
		message_note("%d: %s; %s.", process->target->pid, diagnosis.detail, diagnosis.fix);
}

static struct error *run(const struct verb *verb, char **argv, int *status_out)
{
	SCOPED(args_deinit) struct args args = { 0 };
	SCOPED(selection_deinit) struct selection selection = { 0 };
	struct buffer text = { 0 };
	struct json json = { .out = &text };
	bool as_json = false;
	const struct option options[] = {
		SELECTOR_OPTIONS(&selection),
		{ "--json", NULL, OPTION_FLAG, &as_json, "Print JSON" },
		{ 0 },
	};

	(void)status_out;
	TRY(args_parse(&args, verb, options, argv));
	TRY(args_expect(&args, 0, 0, NULL));
	TRY(discover(&selection.selector, &selection.processes));
	if (!selection.processes.count)
		explain_empty_list(&selection);
	if (as_json) {
		json_open(&json, NULL, '[');
		VEC_EACH (process, &selection.processes) {
			json_open(&json, NULL, '{');
			process_view_json(&json, process, true);
			add_limit(&json, process);
			json_close(&json, '}');
		}
		json_close(&json, ']');
	} else if (selection.processes.count) {
		process_view_table(&text, &selection.processes,
				   message_terminal_width(STDOUT_FILENO), true);
	}
	TRY(message_print_data(&text));
	VEC_EACH (process, &selection.processes)
		if (!as_json)
			add_limit(NULL, process);
	return NULL;
}

const struct verb ps_verb = {
	.name = "ps",
	.summary = "List the .NET, Mono and JVM processes that can be seen",
	.usage = "[--name NAME] [--container ID] [--json]",
	.details =
		"INSIDE is the id that a process has in its own container. A runtime with ? is a guess\n"
		"about a process that sideflame may not look into; 'sideflame doctor' says why.",
	.run = run,
};
