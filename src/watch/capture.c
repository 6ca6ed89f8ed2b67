#include "watch/capture.h"

#include "base/fd.h"
#include "base/output.h"
#include "base/wait.h"
#include "watch/replay.h"

#include <errno.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* A larger file would push all else out of the folder. */
#define MAX_SHARE_OF_FOLDER 2

/* As a shell or a JVM exits when a signal has asked it to. */
#define STATUS_OF_SIGNAL 128

struct saving {
	const struct assignment *assignment;
	struct retention folder;
	uint64_t start_ns, size;
	const char *extension;
	struct output *output;
	char *path;
};

static void choose_path(struct saving *s)
{
	s->path = retention_path(&s->folder, wait_unix_ns() - (wait_now_ns() - s->start_ns),
				 &s->assignment->history->labels, s->extension);
}

static struct error *check_size(const struct saving *s)
{
	if (s->size <= s->folder.max_size / MAX_SHARE_OF_FOLDER)
		return NULL;
	return error_create(ERROR_FAILED, "it would take more than half of --max-size, %s",
			    units_size(s->folder.max_size).text);
}

static struct error *append(void *context, const struct buffer *bytes)
{
	struct saving *s = context;

	s->size += bytes->size;
	TRY(check_size(s));
	if (!s->output) {
		choose_path(s);
		TRY(output_open_unfollowed(s->path, &s->output));
	}
	return retention_append(&s->folder, s->output->fd, bytes->data, bytes->size);
}

static bool has_ended_well(const struct history *history)
{
	int status = history->cause.status;

	if (!history->end_ns || history->fired || status < 0)
		return false;
	int signal = WIFEXITED(status) ? WEXITSTATUS(status) - STATUS_OF_SIGNAL : WTERMSIG(status);

	return !status || signal == SIGTERM || signal == SIGINT;
}

static struct error *save_recording(struct saving *s)
{
	const struct history *history = s->assignment->history;

	s->extension = has_ended_well(history) ? RETENTION_ORDINARY_END : ".nettrace";
	TRY(replay_history(history, s->assignment->options, &s->start_ns, append, s));
	return output_publish(s->output);
}

/* @words are the verb, up to three more, and NULL. Its output goes to @file. The agent serves one
 * recording at a time. */
static struct error *run_verb(const struct saving *s, int file, const char *const *words)
{
	const struct history *history = s->assignment->history;
	const struct watch_options *options = s->assignment->options;
	SCOPED(mem_drop) char *pid = mem_printf("%d", history->pid);
	const char *argv[8] = { *words, "-p", pid }, **next = argv + 3;

	if (file < 0 || dup2(file, STDOUT_FILENO) < 0)
		return error_os(errno, "cannot make a temporary file");
	if (options->forbids_agent || (history->engine && history->engine->loads_agent))
		*next++ = "--no-agent";
	while (*++words)
		*next++ = *words;
	return options->run_verb((char **)argv);
}

static struct error *save_stacks(struct saving *s)
{
	SCOPED(fd_close) int file = fd_scratch();
	SCOPED(buffer_deinit) struct buffer text = { 0 };

	/* With the idle threads, since nobody can ask again. */
	TRY(run_verb(s, file, (const char *[]){ "stacks", "--all", NULL }));
	if (lseek(file, 0, SEEK_SET) || !fd_read_all(file, s->folder.max_size, &text))
		return error_os(errno, "cannot read a temporary file");
	s->extension = RETENTION_STACKS;
	TRY(append(s, &text));
	return output_publish(s->output);
}

static struct error *save_heap(struct saving *s)
{
	struct stat status;

	s->extension = RETENTION_HEAP;
	choose_path(s);
	TRY(output_open_unfollowed(s->path, &s->output));
	TRY(run_verb(s, s->output->fd, (const char *[]){ "heap", "--no-report", "-o", "-", NULL }));
	s->size = fstat(s->output->fd, &status) ? 0 : (uint64_t)status.st_size;
	TRY(check_size(s));
	return output_publish(s->output);
}

void capture_run(const struct assignment *assignment, int channel)
{
	struct saving s = { assignment, *assignment->folder, wait_now_ns() };

	/* The supervisor logs those that it has counted. */
	memset(s.folder.unlogged, 0, sizeof(s.folder.unlogged));
	struct error *err = assignment->job == JOB_RECORDING ? save_recording(&s) :
			    assignment->job == JOB_STACKS    ? save_stacks(&s) :
							       save_heap(&s);

	retention_log_removals(&s.folder);
	output_close(s.output);
	note_say(channel, err ? NOTE_FAILED : NOTE_SAVED, err ? err->message : s.path);
	note_say(channel, NOTE_STOPPED, "");
	error_destroy(err);
	free(s.path);
}
