#include "cli/analysis.h"
#include "cli/message.h"
#include "cli/verbs.h"
#include "report/overview.h"

static struct error *run(const struct verb *verb, char **argv, int *status_out)
{
	SCOPED(args_deinit) struct args args = { 0 };
	SCOPED(analysis_deinit) struct analysis analysis = { 0 };
	struct buffer text = { 0 };
	bool json = false;
	const struct option options[] = {
		{ "--json", NULL, OPTION_FLAG, &json, "Print JSON" },
		ANALYSIS_STRICT_OPTION(&analysis),
		ANALYSIS_ARGUMENTS_OPTION(&analysis),
		{ 0 },
	};

	(void)status_out;
	TRY(args_parse(&args, verb, options, argv));
	TRY(args_expect(&args, 1, 1, "the trace to describe"));
	const char *input = args.words.items[0];

	TRY(analysis_start(&analysis, false, 0));
	analysis.profile->wants_totals = true;
	TRY(analysis_read(&analysis, input, NULL));
	TRY(analysis_conclude(&analysis, input_name(input)));
	if (json)
		overview_print_json(&text, analysis.profile);
	else
		overview_print_table(&text, analysis.profile, &analysis.facts);
	TRY(message_print_data(&text));
	return analysis_check_strict(&analysis, input_name(input));
}

const struct verb info_verb = {
	.name = "info",
	.summary = "Say what is in a trace, and whether it is whole",
	.usage = "INPUT [--json]",
	.run = run,
};
