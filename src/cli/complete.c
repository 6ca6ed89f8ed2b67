#include "cli/complete.h"

#include "base/slice.h"
#include "format/writer.h"
#include "runtime/discover.h"
#include "session/session.h"
#include "source/eventpipe/providers.h"

#include <ctype.h>

/* A word is offered once. */
static void add_word(struct buffer *out, struct slice word, const char *meaning)
{
	SCOPED(mem_drop) char *line_start = mem_printf("\n%.*s\t", (int)word.size, word.text);

	if (!strstr(buffer_text(out), line_start))
		buffer_printf(out, "%s%s\n", line_start + 1, meaning);
}

void complete_verbs(struct buffer *out, const struct verb *const *verbs, size_t count)
{
	buffer_add_text(out, "words\n");
	for (size_t i = 0; i < count; i++)
		add_word(out, slice_of(verbs[i]->name), verbs[i]->summary);
	add_word(out, slice_of("--help"), "List the verbs");
	add_word(out, slice_of("--version"), "Name this build");
}

static void add_options(struct buffer *out, const struct option *options)
{
	for (; options->names; options++)
		for (struct slice names = slice_of(options->names); names.size;
		     slice_eat(&names, " "))
			add_word(out, slice_split(&names, ','), options->help);
	add_word(out, slice_of("--help"), "Show the options");
}

/* A process chooses its own name, which is never offered if a shell could take it for more. */
static void add_processes(struct buffer *out, bool by_name)
{
	SCOPED(process_list_deinit) process_list processes = { 0 };

	error_ignore(discover(&(struct selector){ 0 }, &processes));
	VEC_EACH (process, &processes) {
		bool is_plain = *process->name && *process->name != '-';

		for (const char *c = process->name; *c; c++)
			is_plain &= isalnum((unsigned char)*c) || strchr("._-", *c);
		if (!by_name)
			buffer_printf(out, "%d\t%s\n", process->target->pid,
				      is_plain ? process->name : "");
		else if (is_plain)
			buffer_printf(out, "%s\t%d\n", process->name, process->target->pid);
	}
}

static bool is_format(const char *word)
{
	return write_format_by_name(word) || !strcmp(word, "perfcollect");
}

static bool is_engine(const char *word)
{
	return engine_find(word) || !strcmp(word, "auto");
}

static bool is_event(const char *word)
{
	return sample_kind_find(word) != SAMPLE_OWN;
}

/* The words of @text that start in lower case and that @accepts, if it is given. */
static bool add_named(struct buffer *out, const char *text, bool (*accepts)(const char *word))
{
	size_t before = out->size;

	for (size_t size; *text; text += size ?: 1) {
		size = strcspn(text, " []()|.,;:\n");
		SCOPED(mem_drop) char *word = mem_strndup(text, size);

		if (islower((unsigned char)*word) && (!accepts || accepts(word)))
			add_word(out, slice_of(word), "");
	}
	return out->size > before;
}

static bool chooses_process(const struct option *option)
{
	return strstr(option->value_name, "PID") || strstr(option->value_name, "NAME") ||
	       strstr(option->names, "--container");
}

/* Verbs differ in the formats, engines and events that they take, and say so in their help. */
static void add_values(struct buffer *out, const struct option *option)
{
	struct slice kind = slice_of(option->value_name);

	if (strstr(kind.text, "FILE") || slice_starts(kind, "PATH") || slice_is(kind, "DIR")) {
		buffer_add_text(out, slice_is(kind, "DIR") ? "folders\n" : "files\n");
		return;
	}
	buffer_add_text(out, "words\n");
	if (strchr(kind.text, '|'))
		add_named(out, kind.text, NULL);
	for (size_t i = 0; !strcmp(option->names, "--profile") && i < provider_profile_count; i++)
		add_word(out, slice_of(provider_profiles[i].name),
			 provider_profiles[i].description);
	if (slice_is(kind, "FORMAT"))
		add_named(out, option->help, is_format);
	if (slice_is(kind, "ENGINE") && !add_named(out, option->help, is_engine))
		for (size_t i = 0; i < engine_count; i++)
			add_word(out, slice_of(engines[i]->name), "");
	if (slice_is(kind, "EVENT") && !add_named(out, option->help, is_event))
		for (size_t i = 0; i < SAMPLE_KINDS; i++)
			if (is_event(sample_kinds[i].name))
				add_word(out, slice_of(sample_kinds[i].name), "");
	if (slice_is(kind, "PID") || strstr(option->names, "-n, --name"))
		add_processes(out, !slice_is(kind, "PID"));
}

/* After a comma, each value that the list lacks is offered behind what has been typed. */
static void add_list_values(struct buffer *out, const struct option *option, const char *typed)
{
	const char *comma = strrchr(typed, ',');
	SCOPED(buffer_deinit) struct buffer values = { 0 };

	add_values(comma ? &values : out, option);
	if (!comma)
		return;
	SCOPED(mem_drop) char *list = mem_printf(",%.*s,", (int)(comma - typed), typed);
	struct slice lines = slice_of(buffer_text(&values)), kind = slice_split(&lines, '\n');

	buffer_printf(out, "%.*s\n", (int)kind.size, kind.text);
	while (lines.size) {
		struct slice line = slice_split(&lines, '\n');
		SCOPED(mem_drop)
		char *item = mem_printf(",%.*s,", (int)strcspn(line.text, "\t"), line.text);

		if (!strstr(list, item))
			buffer_printf(out, "%s%.*s\n", list + 1, (int)line.size, line.text);
	}
}

/* The details list the reports in indented lines: a name, and what it tells. */
static void add_reports(struct buffer *out, const char *details, const char *typed)
{
	for (struct slice lines = slice_of(details); lines.size;) {
		struct slice line = slice_split(&lines, '\n');

		if (!slice_eat(&line, "  ") || !slice_starts(line, typed))
			continue;
		struct slice name = slice_split(&line, ' ');

		while (slice_eat(&line, " "))
			continue;
		SCOPED(mem_drop) char *meaning = mem_strndup(line.text, line.size);

		if (name.size)
			add_word(out, name, meaning);
	}
}

/* Whether @typed, which is no option, is offered words. Otherwise it may be a file. */
static bool add_operands(struct buffer *out, const struct verb *verb, const char *typed,
			 size_t earlier)
{
	bool takes_files = isupper((unsigned char)*verb->usage) || strstr(verb->usage, "INPUT") ||
			   strstr(verb->usage, "SNAPSHOT") || strstr(verb->usage, "RECORDING");
	size_t start = out->size;

	if (strstr(verb->usage, "[REPORT]") && earlier)
		add_reports(out, verb->details, typed);
	else if (strstr(verb->usage, "[PID") && !earlier &&
		 (!takes_files || !*typed || isdigit((unsigned char)*typed)))
		add_processes(out, false);
	return out->size > start || !takes_files;
}

void complete_arguments(struct buffer *out, const struct verb *verb, const struct option *options,
			char **words)
{
	const struct option *awaiting = NULL;
	bool only_words = false;
	size_t plain_words = 0;

	for (; words[1]; words++) {
		const struct option *option = args_find_option(options, slice_of(*words));

		/* A process may be chosen by an option. */
		plain_words += awaiting ? chooses_process(awaiting) : **words != '-';
		only_words |= !strcmp(*words, "--");
		awaiting = !awaiting && !only_words && option && option->value_name ? option : NULL;
	}
	if (only_words) {
		buffer_add_text(out, args_take_command(verb) ? "command\n" : "files\n");
	} else if (awaiting) {
		add_list_values(out, awaiting, *words);
	} else if (**words == '-') {
		buffer_add_text(out, "words\n");
		add_options(out, options);
	} else {
		size_t start = out->size;

		buffer_add_text(out, "words\n");
		if (!add_operands(out, verb, *words, plain_words)) {
			out->size = start;
			buffer_add_text(out, "files\n");
		}
	}
}
