#include "held.h"

#include <fcntl.h>
#include <sys/stat.h>

#define FIRST_FD 3

long held_take(struct held *held, long result)
{
	struct stat status = { 0 };

	*held = (struct held){ 0 };
	/* A program that has closed its standard streams may still write to them. */
	if (result >= 0 && result < FIRST_FD) {
		long low = result;

		result = KERNEL(fcntl, low, F_DUPFD_CLOEXEC, FIRST_FD);
		KERNEL(close, low);
	}
	if (result < 0)
		return result;
	KERNEL(fstat, result, &status);
	*held = (struct held){ (int)result, status.st_dev, status.st_ino };
	return 0;
}

int held_fd(const struct held *held)
{
	struct stat status = { 0 };

	return held->fd && !KERNEL(fstat, held->fd, &status) && status.st_dev == held->device &&
			       status.st_ino == held->inode ?
		       held->fd :
		       -1;
}

void held_close(struct held *held)
{
	if (held_fd(held) >= 0)
		KERNEL(close, held->fd);
	*held = (struct held){ 0 };
}
