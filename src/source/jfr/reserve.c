#include "source/jfr/reserve.h"

#include "base/fd.h"
#include "target/access.h"
#include "target/cost.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#define BALLAST_SIZE (5 * MIB)
#define BALLAST_PIECE MIB
#define KEPT_FOR_CHUNKS (2 * MIB) /* one step of the relay makes two */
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
	SCOPED(fd_close)
	int readable = fd_open_regular(openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC));
	int writable = readable < 0 ? -1 : reopen(target, &readable);

	/* Acting as its user takes a child process, and the JVM is about to write. */
	if (writable >= 0)
		return writable;
	if (readable < 0)
		readable = target_open_in(target, folder, name);
	if (readable >= 0)
		writable = target_acquire_as_user(target, reopen, &readable, readable);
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

void ballast_create(struct ballast *ballast, const struct target *target, int folder,
		    const char *name)
{
	if (!target_create_file(target, folder, name, ""))
		return;
	ballast->fd = reserve_open(target, folder, name);
	target_remove_file(target, folder, name);
	if (fallocate(ballast->fd, 0, 0, BALLAST_SIZE))
		fd_close(&ballast->fd);
}

void ballast_deinit(struct ballast *ballast)
{
	fd_close(&ballast->fd);
	fd_close(&ballast->repository);
	fd_close(&ballast->news);
}

static int watch_folder(const struct target *target, const void *argument)
{
	SCOPED(fd_close) int news = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	char self[32];

	(void)target;
	snprintf(self, sizeof(self), "/proc/self/fd/%d", *(const int *)argument);
	return inotify_add_watch(news, self, IN_CREATE) < 0 ? -1 : fd_take(&news);
}

void ballast_watch(struct ballast *ballast, const struct target *target, int repository)
{
	ballast->repository = repository;
	ballast->news = target_acquire_as_user(target, watch_folder, &repository, repository);
}

/* Returns false if no more than @kept bytes were left. */
static bool drop_piece(struct ballast *ballast, uint64_t kept)
{
	struct stat status;

	if (fstat(ballast->fd, &status) || (uint64_t)status.st_size <= kept)
		return false;
	if (status.st_size <= (off_t)BALLAST_PIECE ||
	    ftruncate(ballast->fd, status.st_size - (off_t)BALLAST_PIECE))
		fd_close(&ballast->fd);
	return true;
}

/* The JVM first writes to it after finishing the chunk before, which takes a few milliseconds. */
static void provide_for(struct ballast *ballast, const struct target *target, const char *name)
{
	SCOPED(fd_close) int chunk = reserve_open(target, ballast->repository, name);

	while (fallocate(chunk, FALLOC_FL_KEEP_SIZE, 0, BALLAST_PIECE / 4 * 3) && errno == ENOSPC &&
	       drop_piece(ballast, 0))
		continue;
}

void ballast_tend(struct ballast *ballast, const struct target *target)
{
	_Alignas(struct inotify_event) char news[sizeof(struct inotify_event) + NAME_MAX + 1];
	ssize_t size = read(ballast->news, news, sizeof(news));

	for (ssize_t at = 0; at < size;) {
		const struct inotify_event *event = (const void *)(news + at);

		if (event->len)
			provide_for(ballast, target, event->name);
		at += (ssize_t)(sizeof(*event) + event->len);
	}
	/* This comes in time even if we are not scheduled then, but others can take the space. */
	if (cost_disk_room(ballast->fd) < FULL_BELOW)
		drop_piece(ballast, ballast->news < 0 ? 0 : KEPT_FOR_CHUNKS);
}
