#include "engine/jfr/reserve.h"

#include "base/fd.h"
#include "target/access.h"
#include "target/cost.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define BALLAST_SIZE (4 * MIB)
#define BALLAST_PIECE MIB /* whatever fills the disk may take the first ones */
#define FULL_BELOW (512 * KIB)

static int reopen(const struct target *target, const void *argument)
{
	int fd = *(const int *)argument;
	struct stat status;
	char self[32];

	snprintf(self, sizeof(self), "/proc/self/fd/%d", fd);
	return fstat(fd, &status) || status.st_uid != target->credentials.uid ?
		       dup(fd) :
		       open(self, O_RDWR | O_NONBLOCK | O_CLOEXEC);
}

int reserve_open(const struct target *target, int folder, const char *name)
{
	SCOPED(fd_close) int readable = target_open_in(target, folder, name);
	int writable = readable < 0 ? -1 :
				      target_acquire_as_user(target, reopen, &readable, readable);

	return writable >= 0 ? writable : fd_take(&readable);
}

void reserve_ahead(int fd, uint64_t size)
{
	struct stat status;

	if (fstat(fd, &status))
		return;
	uint64_t held = (uint64_t)status.st_blocks * 512;

	/* Asking for too much would fill the disk, if only until the call has failed. */
	if (held < size)
		fallocate(fd, FALLOC_FL_KEEP_SIZE, 0,
			  (off_t)MIN(size, held + cost_disk_room(fd) / 2));
}

int ballast_create(const struct target *target, int folder, const char *name)
{
	if (!target_create_file(target, folder, name, ""))
		return -1;
	SCOPED(fd_close) int fd = reserve_open(target, folder, name);

	target_remove_file(target, folder, name);
	return fallocate(fd, 0, 0, BALLAST_SIZE) ? -1 : fd_take(&fd);
}

void ballast_drop_if_full(int *fd)
{
	struct stat status;

	if (*fd < 0 || cost_disk_room(*fd) >= FULL_BELOW)
		return;
	if (fstat(*fd, &status) || status.st_size <= (off_t)BALLAST_PIECE ||
	    ftruncate(*fd, status.st_size - (off_t)BALLAST_PIECE))
		fd_close(fd);
}
