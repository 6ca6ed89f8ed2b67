#include "source/jfr/reserve.h"

#include "base/fd.h"
#include "target/access.h"
#include "target/cost.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#define BALLAST_SIZE (5 * MIB)
#define BALLAST_PIECE MIB
#define KEPT_FOR_CHUNKS (2 * MIB) /* one step of the relay makes two */
#define FULL_BELOW (512 * KIB)
#define MAX_FIRST_ENTRIES 8
#define FIRST_WATCH 1 /* of an inotify instance */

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

static int open_inotify(const struct target *target, const void *argument)
{
	SCOPED(fd_close) int news = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	char self[32];

	(void)target;
	snprintf(self, sizeof(self), "/proc/self/fd/%d", *(const int *)argument);
	return inotify_add_watch(news, self, IN_CREATE) < 0 ? -1 : fd_take(&news);
}

static void unwatch(struct folder_watch *watch)
{
	fd_close(&watch->folder);
	fd_close(&watch->news);
}

static void watch_folder(struct folder_watch *watch, const struct target *target, int folder)
{
	unwatch(watch);
	watch->folder = folder;
	watch->news = target_acquire_as_user(target, open_inotify, &folder, folder);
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
	watch_folder(&ballast->parent, target, fcntl(folder, F_DUPFD_CLOEXEC, 0));
}

void ballast_deinit(struct ballast *ballast)
{
	fd_close(&ballast->fd);
	unwatch(&ballast->parent);
	unwatch(&ballast->repository);
}

void ballast_watch(struct ballast *ballast, const struct target *target, int repository)
{
	/* To close it would take milliseconds, and a chunk may be about to come. */
	inotify_rm_watch(ballast->parent.news, FIRST_WATCH);
	watch_folder(&ballast->repository, target, repository);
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
	SCOPED(fd_close) int chunk = reserve_open(target, ballast->repository.folder, name);

	while (fallocate(chunk, FALLOC_FL_KEEP_SIZE, 0, BALLAST_PIECE / 4 * 3) && errno == ENOSPC &&
	       drop_piece(ballast, 0))
		continue;
}

/*
 * As Flight Recorder first starts, it makes a repository named DATE_TIME_PID, removes it, and makes
 * another. A chunk is in that at once, but is first written to some tens of milliseconds later.
 */
static void watch_if_repository(struct ballast *ballast, const struct target *target,
				const char *name)
{
	char pattern[48];

	snprintf(pattern, sizeof(pattern), "????_??_??_??_??_??_%d", target->inner_pid);
	if (fnmatch(pattern, name, 0))
		return;
	SCOPED(fd_close)
	int place = openat(ballast->parent.folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	SCOPED(fd_close) int fd = place < 0 ? -1 : target_open_in(target, place, ".");
	SCOPED(fd_close_folder) DIR *repository = fd < 0 ? NULL : fdopendir(fd);
	const struct dirent *entry;

	if (!repository)
		return;
	fd_take(&fd);
	watch_folder(&ballast->repository, target, fd_take(&place));
	for (size_t i = 0; i < MAX_FIRST_ENTRIES && (entry = readdir(repository)); i++)
		provide_for(ballast, target, entry->d_name);
}

static void each_new_name(struct ballast *ballast, const struct target *target, int inotify,
			  void (*take)(struct ballast *, const struct target *, const char *name))
{
	_Alignas(struct inotify_event) char news[sizeof(struct inotify_event) + NAME_MAX + 1];
	ssize_t size = read(inotify, news, sizeof(news));

	for (ssize_t at = 0; at < size;) {
		const struct inotify_event *event = (const void *)(news + at);

		if (event->len)
			take(ballast, target, event->name);
		at += (ssize_t)(sizeof(*event) + event->len);
	}
}

void ballast_tend(struct ballast *ballast, const struct target *target)
{
	each_new_name(ballast, target, ballast->parent.news, watch_if_repository);
	each_new_name(ballast, target, ballast->repository.news, provide_for);
	bool gets_news = ballast->parent.news >= 0 || ballast->repository.news >= 0;

	/* This comes in time even if we are not scheduled then, but others can take the space. */
	if (cost_disk_room(ballast->fd) < FULL_BELOW)
		drop_piece(ballast, gets_news ? KEPT_FOR_CHUNKS : 0);
}
