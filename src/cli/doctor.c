#include "base/resources.h"
#include "base/text.h"
#include "cli/message.h"
#include "cli/process_view.h"
#include "cli/select.h"
#include "cli/verbs.h"
#include "session/session.h"
#include "target/cgroup.h"

#define DEFAULT_TIMEOUT_NS (3 * NS_PER_S)

struct doctor {
	bool as_json;
	const char *engine;
	uint64_t timeout_ns;
	struct buffer text;
	struct json json;
};

static void print_heading(struct doctor *d, const struct process *process)
{
	struct resource_limits limits = cgroup_state_of(process->target).limits;
	SCOPED(mem_drop) char *cpu = limits_describe_cpu(&limits);
	SCOPED(mem_drop) char *memory = limits_describe_memory(&limits);

	if (d->as_json) {
		json_open(&d->json, NULL, '{');
		process_view_json(&d->json, process, false);
		limits_json(&d->json, "limits", &limits);
		json_open(&d->json, "engines", '[');
		return;
	}
	buffer_printf(&d->text, "%sProcess %d: %s, %s%s%s, user %s", d->text.size ? "\n" : "",
		      process->target->pid, process->name, process->runtime.name,
		      *process->runtime.version ? " " : "", process->runtime.version,
		      process->user);
	if (*process->container.id)
		buffer_printf(&d->text, ", container %.12s", process->container.id);
	buffer_add_byte(&d->text, '\n');
	if (cpu)
		buffer_printf(&d->text, "  CPU limit: %s\n", cpu);
	if (memory)
		buffer_printf(&d->text, "  Memory: %s\n", memory);
}

static void print_engine(struct doctor *d, const struct engine *engine,
			 const struct diagnosis *diagnosis)
{
	if (d->as_json) {
		json_open(&d->json, NULL, '{');
		json_string(&d->json, "name", engine->name);
		json_bool(&d->json, "works", !diagnosis->cause);
		process_view_diagnosis_json(&d->json, diagnosis);
		json_close(&d->json, '}');
	} else if (diagnosis->cause) {
		buffer_printf(&d->text, "  %s: will not work (%s)\n", engine->name,
			      diagnosis->cause);
		process_view_diagnosis(&d->text, diagnosis);
	} else {
		buffer_printf(&d->text, "  %s: works; it gives %s\n", engine->name,
			      engine->summary);
		if (diagnosis->detail)
			buffer_printf(&d->text, "    But %s.\n", diagnosis->detail);
	}
}

/* Returns whether any engine works. */
static bool examine(struct doctor *d, const struct process *process)
{
	const struct engine *chosen = engine_find(d->engine);
	bool works = false;

	print_heading(d, process);
	for (size_t i = 0; i < engine_count; i++) {
		SCOPED(diagnosis_deinit) struct diagnosis diagnosis = { 0 };

		if (chosen ? engines[i] != chosen :
			     engines[i]->fit(&(struct subject){ .process = process }, NULL) ==
				     ENGINE_UNFIT)
			continue;
		session_diagnose(engines[i], process, d->timeout_ns, &diagnosis);
		print_engine(d, engines[i], &diagnosis);
		works |= !diagnosis.cause;
	}
	if (d->as_json) {
		json_close(&d->json, ']');
		json_close(&d->json, '}');
	}
	return works;
}

/* Seeing no process is a finding like any other. */
static void print_problem(struct doctor *d, const struct error *err, struct diagnosis *diagnosis)
{
	if (d->as_json && !err) {
		json_null(&d->json, "problem");
	} else if (d->as_json) {
		if (!diagnosis->cause)
			diagnosis_blame(diagnosis, "no-process", "%.*s",
					(int)strcspn(err->message, ";"), err->message);
		json_open(&d->json, "problem", '{');
		process_view_diagnosis_json(&d->json, diagnosis);
		json_close(&d->json, '}');
	} else if (err) {
		SCOPED(mem_drop) char *message = text_clean_copy(err->message);

		buffer_printf(&d->text, "No engine will work: %s\n%s", message, err->details ?: "");
		process_view_diagnosis(&d->text, diagnosis);
	}
}

static struct error *run(const struct verb *verb, char **argv, int *status_out)
{
	SCOPED(args_deinit) struct args args = { 0 };
	SCOPED(selection_deinit) struct selection selection = { 0 };
	SCOPED(diagnosis_deinit) struct diagnosis problem = { 0 };
	struct doctor d = { .timeout_ns = DEFAULT_TIMEOUT_NS, .json.out = &d.text };
	const struct option options[] = {
		SELECTION_OPTIONS(&selection),
		{ "--engine", "ENGINE", OPTION_TEXT, &d.engine, "Examine only this engine" },
		{ "--timeout", "DURATION", OPTION_DURATION, &d.timeout_ns,
		  "How long a runtime may take to answer (default 3s)" },
		{ "--json", NULL, OPTION_FLAG, &d.as_json, "Print JSON" },
		{ 0 },
	};

	TRY(args_parse(&args, verb, options, argv));
	TRY(selection_take_words(&selection, &args));
	TRY(engine_check_name(d.engine));
	if (!d.timeout_ns)
		return usage_error("--timeout must be above 0");
	struct error *err = selection_find(&selection, &problem);

	if (d.as_json)
		json_open(&d.json, NULL, '{');
	print_problem(&d, err, &problem);
	bool all_work = !error_ignore(err);
	if (d.as_json)
		json_open(&d.json, "processes", '[');
	VEC_EACH (process, &selection.processes)
		all_work &= examine(&d, process);
	if (d.as_json) {
		json_close(&d.json, ']');
		json_close(&d.json, '}');
	}
	*status_out = all_work ? EXIT_SUCCESS : EXIT_FAILURE;
	return message_print_data(&d.text);
}

const struct verb doctor_verb = {
	.name = "doctor",
	.summary = "Say whether a process can be profiled and, if not, what to change",
	.usage = "[-p PID | -n NAME | --container ID] [--engine ENGINE] [--json]",
	.details =
		"With no target it examines every managed process that it can see. The exit status is 0\n"
		"if some engine works for each of them.",
	.run = run,
};
