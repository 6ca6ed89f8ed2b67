#include "cli/args.h"

#include "base/text.h"
#include "base/units.h"

#include <stdio.h>

#define HELP_COLUMN 30

static void (*describer)(const struct verb *verb, const struct option *options);

void args_only_describe(void (*describe)(const struct verb *verb, const struct option *options))
{
	describer = describe;
}

bool args_take_command(const struct verb *verb)
{
	return strstr(verb->usage, "-- COMMAND");
}

void args_deinit(struct args *args)
{
	string_list_deinit(&args->words);
}

static _Noreturn void show_help(const struct verb *verb, const struct option *options)
{
	printf("Usage: sideflame %s %s\n\n%s.\n", verb->name, verb->usage, verb->summary);
	if (verb->details)
		printf("\n%s\n", verb->details);
	if (options->names)
		printf("\nOptions:\n");
	for (const struct option *option = options; option->names; option++) {
		int width = printf("  %s %s", option->names, option->value_name ?: "");

		if (width >= HELP_COLUMN) {
			printf("\n");
			width = 0;
		}
		printf("%*s%s\n", HELP_COLUMN - width, "", option->help);
	}
	exit(0);
}

const struct option *args_find_option(const struct option *options, struct slice name)
{
	for (; options->names; options++) {
		for (struct slice names = slice_of(options->names); names.size;
		     slice_eat(&names, " ")) {
			struct slice known = slice_split(&names, ',');

			if (known.size == name.size && !memcmp(known.text, name.text, name.size))
				return options;
		}
	}
	return NULL;
}

static enum tristate parse_bool(const char *text)
{
	if (text && !strcasecmp(text, "true"))
		return TRISTATE_TRUE;
	return text && !strcasecmp(text, "false") ? TRISTATE_FALSE : TRISTATE_UNSET;
}

/* Returns NULL, or what the value should have been. */
static const char *store(const struct option *option, const char *text)
{
	switch (option->type) {
	case OPTION_FLAG:
		*(bool *)option->value = parse_bool(text) == TRISTATE_TRUE;
		return parse_bool(text) ? NULL : "true or false";
	case OPTION_TRISTATE:
		*(enum tristate *)option->value = parse_bool(text);
		return parse_bool(text) ? NULL : "true or false";
	case OPTION_TEXT:
		*(const char **)option->value = text;
		return NULL;
	case OPTION_LIST:
		VEC_PUSH((string_list *)option->value, text);
		return NULL;
	case OPTION_NUMBER:
		return units_parse_number(text, 1, INT32_MAX, option->value) ?
			       NULL :
			       "a whole number above 0";
	case OPTION_DURATION:
		return units_parse_duration(text, option->value) ?
			       NULL :
			       "a duration such as 30, 30s, 5m, 1h, hh:mm:ss or dd:hh:mm:ss";
	case OPTION_INTERVAL:
		return units_parse_interval(text, option->value) ?
			       NULL :
			       "an interval such as 10ms, 500us or 99hz";
	case OPTION_SIZE:
		return units_parse_size(text, option->value) ?
			       NULL :
			       "a size such as 500kB, 100MB or 1GiB";
	case OPTION_ADDRESS:
		return units_parse_address(text, option->value) ?
			       NULL :
			       "an address in hex, such as 0x55d0c0a00000";
	}
	return NULL;
}

/* Take the option at **@argv, as "--name value", "--name=value", "--name:value" or "-nvalue". */
static struct error *parse_option(const struct option *options, char ***argv)
{
	const char *word = **argv, *next = (*argv)[1];
	struct slice name = { word, strcspn(word, "=:") };
	const struct option *option = args_find_option(options, name);
	const char *value = word[name.size] ? word + name.size + 1 : NULL;

	if (!option && word[1] != '-') {
		option = args_find_option(options, (struct slice){ word, 2 });
		option = option && option->value_name ? option : NULL;
		name.size = option ? 2 : name.size;
		value = word + 2;
	}
	if (!option)
		return usage_error("unknown option %.*s", (int)name.size, word);
	if (!value && next && (option->value_name ? strcmp(next, "--") != 0 : parse_bool(next)))
		value = *++*argv;
	if (option->value_name && (!value || !*value))
		return usage_error("%.*s needs a value: %s", (int)name.size, word,
				   option->value_name);

	const char *wanted = store(option, value ?: "true");
	return wanted ?
		       usage_error("%.*s takes %s, not '%s'", (int)name.size, word, wanted, value) :
		       NULL;
}

struct error *args_parse(struct args *args, const struct verb *verb, const struct option *options,
			 char **argv)
{
	bool only_words = false;

	if (describer) {
		describer(verb, options);
		exit(0);
	}
	for (; *argv; argv++) {
		if (only_words || (*argv)[0] != '-' || !(*argv)[1]) {
			VEC_PUSH(&args->words, *argv);
		} else if (!strcmp(*argv, "--") && args_take_command(verb)) {
			args->command = argv + 1;
			return argv[1] ? NULL : usage_error("a command must follow --");
		} else if (!strcmp(*argv, "--")) {
			only_words = true;
		} else if (!strcmp(*argv, "--help") || !strcmp(*argv, "-h") ||
			   !strcmp(*argv, "-?")) {
			show_help(verb, options);
		} else {
			TRY(parse_option(options, &argv));
		}
	}
	return NULL;
}

struct error *args_expect(const struct args *args, size_t min, size_t max, const char *first)
{
	if (args->words.count < min)
		return usage_error("%s is missing", first);
	if (args->words.count > max)
		return usage_error("unexpected argument '%s'", args->words.items[max]);
	return NULL;
}
