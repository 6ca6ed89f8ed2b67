#include "cli/complete.h"

#include "base/slice.h"
#include "format/writer.h"
#include "runtime/discover.h"
#include "session/session.h"
#include "source/eventpipe/providers.h"

#include <ctype.h>

static void add_word(struct buffer *out, struct slice word, const char *meaning)
{
	buffer_printf(out, "%.*s\t%s\n", (int)word.size, word.text, meaning);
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

void complete_arguments(struct buffer *out, const struct verb *verb, const struct option *options,
			char **words)
{
	const struct option *awaiting = NULL;
	bool only_words = false;
	size_t plain_words = 0;

	for (; words[1]; words++) {
		const struct option *option = args_find_option(options, slice_of(*words));

		plain_words += !awaiting && **words != '-';
		only_words |= !strcmp(*words, "--");
		awaiting = !awaiting && !only_words && option && option->value_name ? option : NULL;
	}
	if (only_words) {
		buffer_add_text(out, args_take_command(verb) ? "command\n" : "files\n");
	} else if (awaiting) {
		add_values(out, awaiting);
	} else if (**words == '-') {
		buffer_add_text(out, "words\n");
		add_options(out, options);
	} else {
		/* A usage starts with the files that it needs, and names its fixed words later. */
		size_t start = out->size;

		buffer_add_text(out, "words\n");
		if (strstr(verb->usage, "[PID"))
			add_processes(out, false);
		else if (plain_words && add_named(out, verb->usage, NULL))
			return;
		if (isupper((unsigned char)*verb->usage) ||
		    (strstr(verb->usage, "SNAPSHOT") && **words &&
		     !isdigit((unsigned char)**words))) {
			out->size = start;
			buffer_add_text(out, "files\n");
		}
	}
}
