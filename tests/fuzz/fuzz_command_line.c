/* Words, one to a line, as options of every type and as each kind of value that is parsed later. */
#include "base/units.h"
#include "cli/args.h"
#include "fuzz.h"
#include "model/pattern.h"
#include "model/time_range.h"
#include "source/eventpipe/providers.h"
#include "source/eventpipe/stop_rule.h"
#include "watch/address.h"
#include "watch/choice.h"
#include "watch/folder.h"
#include "watch/trigger.h"

#define MAX_WORDS 32

static void parse_options(char **words)
{
	static const struct verb verb = { .name = "fuzz", .usage = "[-- COMMAND]" };
	SCOPED(args_deinit) struct args args = { 0 };
	SCOPED(string_list_deinit) string_list list = { 0 };
	enum tristate tristate;
	const char *text;
	uint64_t number = 1, amount;
	bool flag;
	const struct option options[] = {
		{ "-f, --flag", NULL, OPTION_FLAG, &flag },
		{ "--tristate", NULL, OPTION_TRISTATE, &tristate },
		{ "-t, --text", "TEXT", OPTION_TEXT, &text },
		{ "-l, --list", "LIST", OPTION_LIST, &list },
		{ "-n, --number", "N", OPTION_NUMBER, &number },
		{ "-d, --duration", "DURATION", OPTION_DURATION, &amount },
		{ "-i, --interval", "INTERVAL", OPTION_INTERVAL, &amount },
		{ "-s, --size", "SIZE", OPTION_SIZE, &amount },
		{ "-a, --address", "ADDRESS", OPTION_ADDRESS, &amount },
		{ 0 },
	};
	struct error *err = args_parse(&args, &verb, options, words);

	REQUIRE(err ? err->kind == ERROR_USAGE : number >= 1 && number <= INT32_MAX);
	error_destroy(err);
}

/* Regular expressions are the C library's to parse. */
static void parse_filters(const char *word, const char *next)
{
	struct trace_info info = { .start_unix_ns = 1700000000 * NS_PER_S };
	struct time_range range;
	struct pattern pattern;

	if (!error_ignore(time_range_parse(&range, word, next, &info)))
		time_range_resolve(&range);
	if (*word == '/' || *word == '.' || error_ignore(pattern_init(&pattern, word)))
		return;
	pattern_matches(&pattern, next ?: "");
	pattern_deinit(&pattern);
}

static void parse_value(const char *word, const char *next)
{
	SCOPED(providers_deinit) struct providers providers = { 0 };
	SCOPED(stop_rule_deinit) struct stop_rule rule = { 0 };
	SCOPED(choice_deinit) struct choice choice = { 0 };

	parse_filters(word, next);
	error_ignore(choice_add(&choice, word, false));
	error_ignore(trigger_parse(&(struct trigger){ 0 }, word));
	error_ignore(folder_parse_range(word, next, (struct period){ NS_PER_S, 86400 * NS_PER_S },
					&(struct period){ 0 }));
	error_ignore(address_parse(word, &(struct address){ 0 }));
	error_ignore(providers_add(&providers, word));
	error_ignore(providers_add_profiles(&providers, word));
	error_ignore(providers_add_clr_events(&providers, word, next));
	error_ignore(stop_rule_init(&rule, "Provider", "Event", word));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	SCOPED(mem_drop) char *text = mem_strndup((const char *)data, size);
	char *words[MAX_WORDS + 1] = { 0 }, *rest = text;
	size_t count = 0;

	while (rest && count < MAX_WORDS) {
		char *word = strsep(&rest, "\n");

		/* These would end the program. */
		if (strcmp(word, "--help") != 0 && strcmp(word, "-h") != 0 &&
		    strcmp(word, "-?") != 0)
			words[count++] = word;
	}
	parse_options(words);
	for (size_t i = 0; i < count; i++)
		parse_value(words[i], words[i + 1]);
	return 0;
}
