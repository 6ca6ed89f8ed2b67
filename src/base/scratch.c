#include "base/scratch.h"

#include "base/fd.h"
#include "base/folder.h"
#include "base/mem.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

struct error *scratch_open(struct scratch *scratch)
{
	const struct child_policy janitor = { "sf-janitor", CHILD_OWN_SESSION, 0, CHILD_READS,
					      CHILD_KEEPS(-1) };
	sigset_t all, before;
	char byte;

	if (scratch->path)
		return NULL;
	/* The janitor keeps them blocked, so that Ctrl-C spares it. */
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &before);
	scratch->path = folder_make_temporary(0);
	struct error *err =
		scratch->path ?
			child_start(&janitor, &scratch->janitor) :
			error_os(errno, "cannot make a temporary folder (TMPDIR chooses where)");

	if (!err && !scratch->janitor.pid) {
		fd_read(scratch->janitor.channel, &byte, 1);
		folder_remove(scratch->path);
		_exit(EXIT_SUCCESS);
	}
	sigprocmask(SIG_SETMASK, &before, NULL);
	if (err && scratch->path)
		rmdir(scratch->path);
	if (err)
		scratch_close(scratch);
	return err;
}

void scratch_close(struct scratch *scratch)
{
	child_finish(&scratch->janitor);
	mem_replace(&scratch->path, NULL);
}
