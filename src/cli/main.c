#include "base/fd.h"
#include "cli/complete.h"
#include "cli/manual.h"
#include "cli/message.h"
#include "cli/terminal.h"
#include "cli/verbs.h"
#include "format/writer.h"
#include "session/session.h"
#include "source/mono/module.h"
#include "version.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum { EXIT_USAGE = 2 };

static const struct verb *const verbs[] = {
	&profile_verb,	   &top_verb,  &stacks_verb, &heap_verb,    &stats_verb,
	&collect_verb,	   &ps_verb,   &doctor_verb, &convert_verb, &report_verb,
	&diff_verb,	   &info_verb, &events_verb, &watch_verb,   &list_profiles_verb,
	&mono_module_verb,
};

static void end_at_once(const char *message)
{
	terminal_release();
	fd_write_all(STDERR_FILENO, message, strlen(message));
	_exit(EXIT_FAILURE);
}

static void out_of_memory(void)
{
	end_at_once("sideflame: out of memory\n");
}

static void mapped_file_failed(int number)
{
	(void)number;
	end_at_once(
		"sideflame: a file was cut short, or its disk failed, while it was being read\n");
}

static void show_help(FILE *stream)
{
	fprintf(stream,
		"Usage: sideflame VERB [OPTION]...\n\n"
		"Profile and trace .NET and JVM processes from outside, and convert their traces.\n\n");
	for (size_t i = 0; i < ARRAY_SIZE(verbs); i++)
		fprintf(stream, "  %-15s%s\n", verbs[i]->name, verbs[i]->summary);
	fprintf(stream,
		"\n'sideflame VERB --help' explains a verb; 'sideflame --version' names this build.\n");
}

static void show_features(void)
{
	const char *const features[] = {
		SIDEFLAME_READS_CTF ? "reading CTF" : NULL,
		error_ignore(mono_module_bytes(&(struct bytes){ 0 })) ? NULL : "the Mono module",
		SIDEFLAME_PUSHES ? "watch --push" : NULL,
		SIDEFLAME_SERVES ? "watch --listen" : NULL,
	};
	size_t count = 0;

	printf("Optional features:");
	for (size_t i = 0; i < ARRAY_SIZE(features); i++)
		if (features[i])
			printf("%s %s", count++ ? "," : "", features[i]);
	printf("%s\n", count ? "" : " none");
}

static void show_version(void)
{
	SCOPED(buffer_deinit) struct buffer formats = { 0 };

	write_format_list(&formats);
	printf("sideflame " SIDEFLAME_VERSION "\nLinking: " SIDEFLAME_LINKING "\nEngines:");
	for (size_t i = 0; i < engine_count; i++)
		printf("%s %s", i ? "," : "", engines[i]->name);
	printf("\nReads: nettrace, JFR, pprof, perf script text, collapsed stacks, in gzip, zstd or zip too\nWrites: %s\n",
	       buffer_text(&formats));
	show_features();
}

static const struct verb *find_verb(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(verbs); i++)
		if (!strcmp(name, verbs[i]->name))
			return verbs[i];
	return NULL;
}

static int run(const struct verb *verb, char **argv)
{
	int status = EXIT_SUCCESS;
	struct error *err = verb->run(verb, argv, &status);

	message_progress_clear();
	message_flush_warnings();
	if (!err)
		return status;
	status = err->kind == ERROR_USAGE || verb->is_gate ? EXIT_USAGE : EXIT_FAILURE;
	if (err->os_errno == EPIPE)
		status = EXIT_SUCCESS; /* the reader has all it wants, as with "| head" */
	else if (err->kind == ERROR_USAGE)
		message_error("%s (see 'sideflame %s --help')", err->message, verb->name);
	else
		message_error("%s", err->message);
	if (err->details)
		message_block(err->details);
	error_destroy(err);
	return status;
}

static char **typed_words; /* for --complete; NULL for --manual */

static void describe_verb(const struct verb *verb, const struct option *options)
{
	SCOPED(buffer_deinit) struct buffer text = { 0 };

	if (typed_words)
		complete_arguments(&text, verb, options, typed_words);
	else
		manual_page(&text, verb, options);
	fputs(buffer_text(&text), stdout);
}

/* "--manual [VERB]" is for scripts/manuals, and "--complete [WORD]... START" for the shells. */
static int describe(bool is_manual, char **words)
{
	SCOPED(buffer_deinit) struct buffer text = { 0 };
	bool is_help = words[0] && words[1] && !words[2] && !strcmp(words[0], "help");

	if (words[0] && (is_manual || (words[1] && !is_help))) {
		const struct verb *verb = find_verb(words[0]);

		typed_words = is_manual ? NULL : words + 1;
		args_only_describe(describe_verb);
		return verb ? run(verb, (char *[]){ NULL }) : EXIT_USAGE;
	}
	for (size_t i = 0; is_manual && i < ARRAY_SIZE(verbs); i++)
		manual_entry(&text, verbs[i]);
	if (!is_manual)
		complete_verbs(&text, verbs, ARRAY_SIZE(verbs));
	fputs(buffer_text(&text), stdout);
	return EXIT_SUCCESS;
}

/* Were a standard descriptor closed, an output file would get its number, and our messages. */
static void fill_standard_descriptors(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", O_RDWR);
}

int main(int argc, char **argv)
{
	fill_standard_descriptors();
	mem_on_failure(out_of_memory);
	sigaction(SIGBUS, &(struct sigaction){ .sa_handler = mapped_file_failed }, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	if (argc < 2) {
		show_help(stderr);
		return EXIT_USAGE;
	}
	if (!strcmp(argv[1], "--version") || !strcmp(argv[1], "-V")) {
		show_version();
		return EXIT_SUCCESS;
	}
	if (!strcmp(argv[1], "--manual") || !strcmp(argv[1], "--complete"))
		return describe(!strcmp(argv[1], "--manual"), argv + 2);
	bool wants_help = !strcmp(argv[1], "help") || !strcmp(argv[1], "--help") ||
			  !strcmp(argv[1], "-h");
	if (wants_help && argc == 2) {
		show_help(stdout);
		return EXIT_SUCCESS;
	}
	const char *name = argv[wants_help ? 2 : 1];
	const struct verb *verb = find_verb(name);

	if (!verb) {
		message_error("unknown verb '%s' (see 'sideflame --help')", name);
		return EXIT_USAGE;
	}
	return run(verb, wants_help ? (char *[]){ "--help", NULL } : argv + 2);
}
