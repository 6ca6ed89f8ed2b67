#include "cli/message.h"

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/wait.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#define WARNING "sideflame: warning: "
#define ERASE_LINE "\r\x1b[K"
#define PROGRESS_PERIOD_NS (100 * NS_PER_MS)

static bool is_quiet, is_holding, defers_warnings, shows_progress;
static struct buffer held, warnings;
static uint64_t progress_due_ns;

void message_set_quiet(bool quiet)
{
	is_quiet = quiet;
}

size_t message_terminal_width(int fd)
{
	struct winsize size;

	return ioctl(fd, TIOCGWINSZ, &size) ? 0 : size.ws_col ?: 80;
}

void message_block(const char *text)
{
	message_progress_clear();
	if (is_holding)
		buffer_add_text(&held, text);
	else
		fd_write_all(STDERR_FILENO, text, strlen(text));
}

void message_hold(bool holds)
{
	is_holding = holds;
	if (holds)
		return;
	fd_write_all(STDERR_FILENO, held.data, held.size);
	buffer_deinit(&held);
}

void message_progress_clear(void)
{
	if (shows_progress)
		fd_write_all(STDERR_FILENO, ERASE_LINE, strlen(ERASE_LINE));
	shows_progress = false;
}

/* Takes @message. */
static void say(const char *prefix, char *message)
{
	SCOPED(mem_drop) char *text = message;
	SCOPED(mem_drop) char *clean = text_clean_copy(text);
	SCOPED(mem_drop) char *line = mem_printf("%s%s\n", prefix, clean);

	if (!defers_warnings || strcmp(prefix, WARNING) != 0)
		message_block(line);
	else if (!strstr(buffer_text(&warnings), line))
		buffer_add_text(&warnings, line);
}

void message_defer_warnings(void)
{
	defers_warnings = true;
}

void message_flush_warnings(void)
{
	if (warnings.size)
		message_block(buffer_text(&warnings));
	buffer_deinit(&warnings);
	defers_warnings = false;
}

bool message_streams_meet(void)
{
	struct stat out, err;

	return !fstat(STDOUT_FILENO, &out) && !fstat(STDERR_FILENO, &err) &&
	       out.st_dev == err.st_dev && out.st_ino == err.st_ino;
}

void message_note(const char *format, ...)
{
	if (!is_quiet)
		say("", MEM_PRINTF_ARGUMENTS(format));
}

void message_warning(const char *format, ...)
{
	say(WARNING, MEM_PRINTF_ARGUMENTS(format));
}

void message_error(const char *format, ...)
{
	say("sideflame: ", MEM_PRINTF_ARGUMENTS(format));
}

void message_progress(const char *format, ...)
{
	uint64_t now_ns = wait_now_ns();

	if (is_quiet || now_ns < progress_due_ns)
		return;
	progress_due_ns = now_ns + PROGRESS_PERIOD_NS;
	size_t width = message_terminal_width(STDERR_FILENO);
	if (!width)
		return;

	SCOPED(mem_drop) char *text = MEM_PRINTF_ARGUMENTS(format);
	SCOPED(mem_drop) char *clean = text_clean_copy(text);
	SCOPED(mem_drop)
	char *line = mem_printf(ERASE_LINE "%.*s", (int)text_prefix_size(clean, width - 1), clean);
	fd_write_all(STDERR_FILENO, line, strlen(line));
	shows_progress = true;
}

struct error *message_print_data(struct buffer *text)
{
	message_progress_clear();
	int os_errno = fd_write_all(STDOUT_FILENO, text->data, text->size) ? 0 : errno;

	buffer_deinit(text);
	return os_errno ? error_os(os_errno, "cannot write standard output") : NULL;
}
