#include "watch/retention.h"

#include "base/fd.h"
#include "base/folder.h"
#include "base/output.h"
#include "base/text.h"
#include "base/units.h"
#include "base/wait.h"
#include "watch/labels.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define STAMP "00000000T000000.000Z-" /* where any digit stands for a 0 */
#define MAX_SERVICE 60

/* Once a limit is reached, this part of it is cleared, so that the folder is seldom read. */
#define SLACK 20

#define LOG_PAUSE_NS (60 * NS_PER_S)

/* What a file may take on a disk beyond its size. */
#define FILE_OVERHEAD (16 * KIB)

const char *const retention_folder_extensions[] = { ".pb.gz",	      ".nettrace",    ".jfr",
						    RETENTION_STACKS, RETENTION_HEAP, NULL };

void stored_list_deinit(stored_list *list)
{
	VEC_EACH (file, list)
		free(file->name);
	free(list->items);
}

static bool is_ours(const struct retention *store, const char *name)
{
	for (size_t i = 0; i < strlen(STAMP); i++)
		if (STAMP[i] == '0' ? !isdigit((unsigned char)name[i]) : name[i] != STAMP[i])
			return false;
	for (const char *const *extension = store->extensions; *extension; extension++)
		if (text_ends_with(name, *extension))
			return true;
	return false;
}

static int by_name(const void *left, const void *right)
{
	const struct stored *a = left, *b = right;

	return strcmp(a->name, b->name);
}

stored_list retention_list(const struct retention *store)
{
	SCOPED(fd_close_folder) DIR *folder = opendir(store->path);
	stored_list list = { 0 };
	struct stat status;

	for (const struct dirent *entry; folder && (entry = readdir(folder));)
		if (is_ours(store, entry->d_name) &&
		    !fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) &&
		    S_ISREG(status.st_mode))
			VEC_PUSH(&list,
				 (struct stored){ mem_strdup(entry->d_name),
						  (uint64_t)status.st_size, status.st_mtime });
	VEC_SORT(&list, by_name);
	return list;
}

static bool is_older(time_t then, uint64_t age_ns)
{
	return age_ns && time(NULL) - then > (time_t)(age_ns / NS_PER_S);
}

static char *describe_cause(const struct retention *store, enum removal_cause cause)
{
	if (cause == REMOVED_FOR_SIZE)
		return mem_printf("to keep within %s, %s", store->size_option,
				  units_size(store->max_size).text);
	return mem_strdup(cause == REMOVED_FOR_AGE ? "to keep within --max-age" :
						     "since the disk is full");
}

void retention_log_removals(struct retention *store)
{
	for (enum removal_cause cause = 0; cause < REMOVAL_CAUSES; cause++) {
		uint64_t count = store->unlogged[cause];

		if (!count)
			continue;
		SCOPED(mem_drop) char *why = describe_cause(store, cause);

		journal_note(store->journal, "Removed %s old profile%s from %s, %s.",
			     units_count(count).text, count > 1 ? "s" : "", store->path, why);
		store->unlogged[cause] = 0;
		store->log_due_ns = wait_now_ns() + LOG_PAUSE_NS;
	}
}

static bool is_profile(const struct retention *store, const struct stored *file)
{
	return text_ends_with(file->name, store->extensions[0]) ||
	       text_ends_with(file->name, RETENTION_ORDINARY_END);
}

/* Returns whether it is gone. */
static bool remove_file(struct retention *store, const struct stored *file,
			enum removal_cause cause)
{
	SCOPED(mem_drop) char *path = mem_printf("%s/%s", store->path, file->name);

	if (unlink(path))
		return errno == ENOENT;
	store->evicted += cause != REMOVED_FOR_AGE;
	if (is_profile(store, file)) {
		store->unlogged[cause]++;
		return true;
	}
	SCOPED(mem_drop) char *why = describe_cause(store, cause);

	journal_note(store->journal, "Removed the recording %s, %s.", path, why);
	return true;
}

/* Read the folder, and remove what is too old. Returns the rest, in the order in which it goes. */
static stored_list take_stock(struct retention *store)
{
	SCOPED(stored_list_deinit) stored_list list = retention_list(store);
	stored_list kept = { 0 };

	store->size = 0;
	store->oldest = time(NULL);
	for (int takes_profiles = 1; takes_profiles >= 0; takes_profiles--) {
		VEC_EACH (file, &list) {
			if (is_profile(store, file) != takes_profiles)
				continue;
			if (!is_older(file->time, store->max_age_ns))
				store->oldest = MIN(store->oldest, file->time);
			else if (remove_file(store, file, REMOVED_FOR_AGE))
				continue;
			VEC_PUSH(&kept, (struct stored){ mem_strdup(file->name), file->size });
			store->size += file->size;
		}
	}
	store->count = kept.count;
	return kept;
}

static bool evict(struct retention *store, const struct stored *file, enum removal_cause cause)
{
	if (!remove_file(store, file, cause))
		return false;
	store->size -= file->size;
	store->count--;
	return true;
}

static void make_room(struct retention *store, uint64_t room)
{
	SCOPED(stored_list_deinit) stored_list list = take_stock(store);
	uint64_t limit = store->max_size;

	if (store->size + room <= limit)
		return;
	/* No recording goes for the sake of slack. */
	VEC_EACH (file, &list)
		if (store->size + room > limit - (is_profile(store, file) ? limit / SLACK : 0))
			evict(store, file, REMOVED_FOR_SIZE);
}

/*
 * After a write of @size bytes has failed with @os_errno: returns whether to try again. A disk that
 * stays full when we have given back more than we ask for is being filled by another, and emptying
 * the folder would not help. *@freed begins as 0.
 */
static bool free_disk(struct retention *store, int os_errno, uint64_t size, uint64_t *freed)
{
	if ((os_errno != ENOSPC && os_errno != EDQUOT) || *freed > 2 * size + FILE_OVERHEAD)
		return false;
	SCOPED(stored_list_deinit) stored_list list = take_stock(store);
	uint64_t before = *freed;

	VEC_EACH (file, &list) {
		if (*freed > before && (*freed - before >= size || !is_profile(store, file)))
			break;
		if (evict(store, file, REMOVED_FOR_DISK))
			*freed += MAX(file->size, 1);
	}
	return *freed > before;
}

void retention_review(struct retention *store)
{
	make_room(store, 0);
}

void retention_tend(struct retention *store)
{
	if (store->path && is_older(store->oldest, store->max_age_ns + store->max_age_ns / SLACK))
		retention_review(store);
	if (wait_now_ns() >= store->log_due_ns)
		retention_log_removals(store);
}

/* Takes @err. Without the file's name, each failure of a kind reads the same. */
static struct error *blame_folder(const struct retention *store, struct error *err)
{
	int os_errno = err->os_errno;

	error_destroy(err);
	return error_os(os_errno, "cannot write in %s", store->path);
}

struct error *retention_open(struct retention *store)
{
	SCOPED(mem_drop) char *path = mem_printf("%s/probe", store->path);
	SCOPED(output_drop) struct output *probe = NULL;
	int os_errno = folder_make_all(store->path, store->is_for_user);
	struct error *err = output_open_unfollowed(path, &probe);

	/* A full disk is dealt with at each write. */
	if (!err || err->os_errno == ENOSPC || err->os_errno == EDQUOT) {
		error_destroy(err);
		return NULL;
	}
	if (err->os_errno == ENOENT && os_errno)
		err->os_errno = os_errno;
	return blame_folder(store, err);
}

char *retention_path(const struct retention *store, uint64_t unix_ns, const struct buffer *labels,
		     const char *extension)
{
	SCOPED(mem_drop) char *service = mem_strndup(labels_get(labels, "service"), MAX_SERVICE);
	char stamp[32];
	struct tm parts;

	/* The process chooses its name. */
	for (char *c = service; *c; c++)
		if (!isalnum((unsigned char)*c) && !strchr(".-", *c))
			*c = '_';
	strftime(stamp, sizeof(stamp), "%Y%m%dT%H%M%S",
		 gmtime_r(&(time_t){ (time_t)(unix_ns / NS_PER_S) }, &parts));
	return mem_printf("%s/%s.%03uZ-%s-%s%s", store->path, stamp,
			  (unsigned)(unix_ns % NS_PER_S / NS_PER_MS), service,
			  labels_get(labels, "pid"), extension);
}

struct stored_name retention_parse_name(const char *name)
{
	const char *service = name + strlen(STAMP), *dash = strrchr(name, '-');
	struct tm parts = { 0 };
	const char *rest = strptime(name, "%Y%m%dT%H%M%S.", &parts);
	time_t seconds = rest ? timegm(&parts) : 0;

	return (struct stored_name){ seconds > 0 && (uint64_t)seconds < INT64_MAX / NS_PER_S ?
					     (uint64_t)seconds * NS_PER_S +
						     strtoull(rest, NULL, 10) * NS_PER_MS :
					     0,
				     strtoull(dash + 1, NULL, 10),
				     { service, (size_t)(MAX(dash, service) - service) } };
}

struct error *retention_append(struct retention *store, int fd, const void *data, size_t size)
{
	off_t start = lseek(fd, 0, SEEK_CUR);

	for (uint64_t freed = 0; !fd_write_all(fd, data, size); lseek(fd, start, SEEK_SET)) {
		int os_errno = errno;

		if (!free_disk(store, os_errno, size, &freed))
			return error_os(os_errno, "cannot write in %s", store->path);
	}
	return NULL;
}

static struct error *write_file(const char *path, const struct buffer *content)
{
	SCOPED(output_drop) struct output *output = NULL;

	TRY(output_open_unfollowed(path, &output));
	buffer_add(&output->buffer, content->data, content->size);
	return output_publish(output);
}

struct error *retention_put(struct retention *store, uint64_t unix_ns, const struct buffer *labels,
			    const char *extension, const struct buffer *content)
{
	SCOPED(mem_drop) char *path = retention_path(store, unix_ns, labels, extension);
	struct error *err;

	if (content->size > store->max_size)
		return error_create(ERROR_FAILED, "a single profile is over the limit of %s, %s",
				    store->path, units_size(store->max_size).text);
	if (store->size + content->size > store->max_size)
		make_room(store, content->size);
	if (access(store->path, F_OK))
		folder_make_all(store->path, store->is_for_user);
	for (uint64_t freed = 0; (err = write_file(path, content)); error_destroy(err))
		if (!free_disk(store, err->os_errno, content->size, &freed))
			return blame_folder(store, err);
	store->size += content->size;
	store->count++;
	return NULL;
}
