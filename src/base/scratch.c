#include "base/scratch.h"

#include "base/fd.h"
#include "base/folder.h"
#include "base/mem.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

__attribute__((noreturn)) static void await_and_remove(const char *path, int lifeline)
{
	char byte;

	setsid(); /* out of reach of a kill of our whole group */
	fd_close_others(&lifeline, 1);
	fd_read(lifeline, &byte, 1);
	folder_remove(path);
	_exit(EXIT_SUCCESS);
}

struct error *scratch_open(struct scratch *scratch)
{
	sigset_t all, before;
	int ends[2];

	if (scratch->path)
		return NULL;
	if (pipe2(ends, O_CLOEXEC))
		return error_os(errno, "cannot make a pipe");
	/* The janitor keeps them blocked, so that Ctrl-C spares it. */
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &before);
	char *path = folder_make_temporary(0);
	pid_t janitor = path ? fork() : -1;
	int os_errno = errno;

	if (!janitor) {
		close(ends[1]);
		await_and_remove(path, ends[0]);
	}
	sigprocmask(SIG_SETMASK, &before, NULL);
	close(ends[0]);
	if (janitor > 0) {
		*scratch = (struct scratch){ path, janitor, ends[1] };
		return NULL;
	}
	close(ends[1]);
	if (path)
		rmdir(path);
	free(path);
	return error_os(os_errno, "cannot make a temporary folder (TMPDIR chooses where)");
}

void scratch_close(struct scratch *scratch)
{
	if (!scratch->path)
		return;
	fd_close(&scratch->lifeline);
	while (waitpid(scratch->janitor, NULL, 0) < 0 && errno == EINTR)
		continue;
	mem_replace(&scratch->path, NULL);
}
