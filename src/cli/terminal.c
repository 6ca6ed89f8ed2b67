#include "cli/terminal.h"

#include "base/columns.h"
#include "base/fd.h"
#include "base/text.h"
#include "base/wait.h"
#include "cli/message.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

/* The alternate screen, with no cursor; and no wrapping, should a width be misjudged. */
#define ENTER "\x1b[?1049h\x1b[?25l\x1b[?7l"
#define LEAVE "\x1b[m\x1b[?7h\x1b[?25h\x1b[?1049l"

/* Those whose default is to stop or end us, but for the ones that base/wait.h counts. */
static const int leaving_signals[] = { SIGTSTP, SIGQUIT, SIGABRT, SIGSEGV, SIGBUS,  SIGFPE,
				       SIGILL,	SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU, SIGSYS };

static struct sigaction old_actions[NSIG];
static struct termios old_modes;
static pid_t owner; /* our children have the handlers too */
static volatile sig_atomic_t is_taken, has_keys, is_stale, was_continued;
static char keys[256];
static size_t keys_start, keys_end;

static bool is_foreground(int fd)
{
	pid_t group = tcgetpgrp(fd);

	return group < 0 || group == getpgrp();
}

/* Safe in a signal handler. A shell that has the terminal already has set its own modes. */
static void give_back(void)
{
	if (!is_taken || getpid() != owner)
		return;
	if (has_keys && is_foreground(STDIN_FILENO))
		tcsetattr(STDIN_FILENO, TCSANOW, &old_modes);
	fd_write_all(STDOUT_FILENO, LEAVE, strlen(LEAVE));
	is_taken = has_keys = false;
}

static void on_leaving(int number)
{
	int saved_errno = errno;
	struct sigaction ours;

	give_back();
	sigaction(number, &old_actions[number], &ours);
	raise(number);
	sigaction(number, &ours, NULL);
	errno = saved_errno;
}

static void on_change(int number)
{
	is_stale = true;
	was_continued |= number == SIGCONT;
}

static void handle(int number, void (*handler)(int))
{
	struct sigaction action = { .sa_handler = handler, .sa_flags = SA_RESTART | SA_NODEFER };

	sigaction(number, NULL, &old_actions[number]);
	if (handler == on_change || old_actions[number].sa_handler != SIG_IGN)
		sigaction(number, &action, NULL);
}

/* Ctrl-Z must not come between two halves of a change. */
static void hold_stops(int how)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGTSTP);
	sigprocmask(how, &set, NULL);
}

bool terminal_is_capable(void)
{
	return isatty(STDOUT_FILENO) && strcmp(getenv("TERM") ?: "", "dumb") != 0;
}

static void enter(void)
{
	has_keys = has_keys ||
		   (is_foreground(STDIN_FILENO) && !tcgetattr(STDIN_FILENO, &old_modes));
	struct termios modes = old_modes;

	/* Ctrl-S would hold up the recording with the output. */
	modes.c_iflag &= ~(tcflag_t)IXON;
	modes.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
	modes.c_cc[VMIN] = modes.c_cc[VTIME] = 0;
	if (has_keys)
		tcsetattr(STDIN_FILENO, TCSANOW, &modes);
	if (!is_taken)
		fd_write_all(STDOUT_FILENO, ENTER, strlen(ENTER));
	is_taken = is_stale = true;
	was_continued = false;
}

bool terminal_take(void)
{
	if (!owner) {
		owner = getpid();
		for (size_t i = 0; i < ARRAY_SIZE(leaving_signals); i++)
			handle(leaving_signals[i], on_leaving);
		handle(SIGWINCH, on_change);
		handle(SIGCONT, on_change);
		message_hold(true);
	}
	hold_stops(SIG_BLOCK);
	/* SIGSTOP gives no notice, and the shell may have had the terminal since. */
	if (!is_foreground(STDOUT_FILENO))
		give_back();
	else if (!is_taken || was_continued)
		enter();
	hold_stops(SIG_UNBLOCK);
	return is_taken && is_stale;
}

void terminal_release(void)
{
	give_back();
	message_hold(false);
}

/* What follows an escape: "[A" or "OA" for an arrow, "[5~" for a page, and so on. */
static int take_sequence(void)
{
	static const struct {
		const char *tail;
		enum key key;
	} known[] = { { "A", KEY_UP },	       { "B", KEY_DOWN }, { "5~", KEY_PAGE_UP },
		      { "6~", KEY_PAGE_DOWN }, { "H", KEY_HOME }, { "1~", KEY_HOME },
		      { "F", KEY_END },	       { "4~", KEY_END } };
	const char *tail = keys + ++keys_start;

	while (keys_start < keys_end && keys[keys_start++] < '@')
		continue;
	size_t size = (size_t)(keys + keys_start - tail);

	for (size_t i = 0; i < ARRAY_SIZE(known); i++)
		if (size == strlen(known[i].tail) && !memcmp(tail, known[i].tail, size))
			return known[i].key;
	return KEY_UNKNOWN;
}

int terminal_read_key(void)
{
	struct pollfd terminal = { STDOUT_FILENO, 0, 0 };

	if (keys_start == keys_end) {
		if (poll(&terminal, 1, 0) > 0)
			return KEY_HANGUP;
		hold_stops(SIG_BLOCK);
		ssize_t size = has_keys ? read(STDIN_FILENO, keys, sizeof(keys)) : 0;

		hold_stops(SIG_UNBLOCK);
		if (size <= 0)
			return KEY_NONE;
		keys_start = 0;
		keys_end = (size_t)size;
	}
	int key = (unsigned char)keys[keys_start++];

	if (key == KEY_ESCAPE && keys_start < keys_end &&
	    (keys[keys_start] == '[' || keys[keys_start] == 'O'))
		return take_sequence();
	return key;
}

struct screen screen_begin(void)
{
	struct winsize size = { 0 };

	is_stale = false;
	ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	return (struct screen){ size.ws_col ?: 80, size.ws_row ?: 24 };
}

void screen_add(struct screen *screen, const char *text, enum line_style style)
{
	static const char *const styles[] = { "", "\x1b[1m", "\x1b[7m" };

	for (; *text && screen->lines < screen->height; text = text_next_line(text)) {
		/* Erasing after a full line would take its last character. */
		buffer_printf(&screen->bytes, "\x1b[%zuH\x1b[K%s", ++screen->lines, styles[style]);
		columns_fit(&screen->bytes, text, strcspn(text, "\n"), screen->width,
			    style == STYLE_REVERSED);
		buffer_add_text(&screen->bytes, style ? "\x1b[m" : "");
	}
}

void screen_show(struct screen *screen)
{
	while (screen->lines < screen->height)
		screen_add(screen, "\n", STYLE_PLAIN);
	hold_stops(SIG_BLOCK);
	if (is_taken && wait_for(STDOUT_FILENO, POLLOUT, 0) == WAIT_READY)
		fd_write_all(STDOUT_FILENO, screen->bytes.data, screen->bytes.size);
	else
		is_stale = true;
	hold_stops(SIG_UNBLOCK);
	buffer_deinit(&screen->bytes);
}
