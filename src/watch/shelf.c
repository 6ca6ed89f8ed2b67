#include "watch/shelf.h"

#include "base/fd.h"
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

void shelved_list_deinit(shelved_list *list)
{
	VEC_EACH (file, list)
		free(file->name);
	free(list->items);
}

static bool is_ours(const struct shelf *shelf, const char *name)
{
	for (size_t i = 0; i < strlen(STAMP); i++)
		if (STAMP[i] == '0' ? !isdigit((unsigned char)name[i]) : name[i] != STAMP[i])
			return false;
	for (const char *const *extension = shelf->extensions; *extension; extension++)
		if (text_ends_with(name, *extension))
			return true;
	return false;
}

static int by_name(const void *left, const void *right)
{
	const struct shelved *a = left, *b = right;

	return strcmp(a->name, b->name);
}

shelved_list shelf_list(const struct shelf *shelf)
{
	SCOPED(fd_close_folder) DIR *folder = opendir(shelf->path);
	shelved_list list = { 0 };
	struct stat status;

	for (const struct dirent *entry; folder && (entry = readdir(folder));)
		if (is_ours(shelf, entry->d_name) &&
		    !fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) &&
		    S_ISREG(status.st_mode))
			VEC_PUSH(&list,
				 (struct shelved){ mem_strdup(entry->d_name),
						   (uint64_t)status.st_size, status.st_mtime });
	VEC_SORT(&list, by_name);
	return list;
}

static bool is_older(time_t then, uint64_t age_ns)
{
	return age_ns && time(NULL) - then > (time_t)(age_ns / NS_PER_S);
}

static char *describe_cause(const struct shelf *shelf, enum removal_cause cause)
{
	if (cause == REMOVED_FOR_SIZE)
		return mem_printf("to keep within %s, %s", shelf->size_option,
				  units_size(shelf->max_size).text);
	return mem_strdup(cause == REMOVED_FOR_AGE ? "to keep within --max-age" :
						     "since the disk is full");
}

void shelf_log_removals(struct shelf *shelf)
{
	for (enum removal_cause cause = 0; cause < REMOVAL_CAUSES; cause++) {
		uint64_t count = shelf->unlogged[cause];

		if (!count)
			continue;
		SCOPED(mem_drop) char *why = describe_cause(shelf, cause);

		journal_note(shelf->journal, "Removed %s old profile%s from %s, %s.",
			     units_count(count).text, count > 1 ? "s" : "", shelf->path, why);
		shelf->unlogged[cause] = 0;
		shelf->log_due_ns = wait_now_ns() + LOG_PAUSE_NS;
	}
}

static bool is_profile(const struct shelf *shelf, const struct shelved *file)
{
	return text_ends_with(file->name, shelf->extensions[0]);
}

/* Returns whether it is gone. */
static bool remove_file(struct shelf *shelf, const struct shelved *file, enum removal_cause cause)
{
	SCOPED(mem_drop) char *path = mem_printf("%s/%s", shelf->path, file->name);

	if (unlink(path))
		return errno == ENOENT;
	shelf->evicted += cause != REMOVED_FOR_AGE;
	if (is_profile(shelf, file)) {
		shelf->unlogged[cause]++;
		return true;
	}
	SCOPED(mem_drop) char *why = describe_cause(shelf, cause);

	journal_note(shelf->journal, "Removed the recording %s, %s.", path, why);
	return true;
}

/* Read the folder, and remove what is too old. Returns the rest, in the order in which it goes. */
static shelved_list take_stock(struct shelf *shelf)
{
	SCOPED(shelved_list_deinit) shelved_list list = shelf_list(shelf);
	shelved_list kept = { 0 };

	shelf->size = 0;
	shelf->oldest = time(NULL);
	for (int takes_profiles = 1; takes_profiles >= 0; takes_profiles--) {
		VEC_EACH (file, &list) {
			if (is_profile(shelf, file) != takes_profiles)
				continue;
			if (!is_older(file->time, shelf->max_age_ns))
				shelf->oldest = MIN(shelf->oldest, file->time);
			else if (remove_file(shelf, file, REMOVED_FOR_AGE))
				continue;
			VEC_PUSH(&kept, (struct shelved){ mem_strdup(file->name), file->size });
			shelf->size += file->size;
		}
	}
	shelf->count = kept.count;
	return kept;
}

static bool evict(struct shelf *shelf, const struct shelved *file, enum removal_cause cause)
{
	if (!remove_file(shelf, file, cause))
		return false;
	shelf->size -= file->size;
	shelf->count--;
	return true;
}

static void make_room(struct shelf *shelf, uint64_t room)
{
	SCOPED(shelved_list_deinit) shelved_list list = take_stock(shelf);
	uint64_t limit = shelf->max_size;

	if (shelf->size + room <= limit)
		return;
	/* No recording goes for the sake of slack. */
	VEC_EACH (file, &list)
		if (shelf->size + room > limit - (is_profile(shelf, file) ? limit / SLACK : 0))
			evict(shelf, file, REMOVED_FOR_SIZE);
}

/*
 * After a write of @size bytes has failed with @os_errno: returns whether to try again. A disk that
 * stays full when we have given back more than we ask for is being filled by another, and emptying
 * the folder would not help. *@freed begins as 0.
 */
static bool free_disk(struct shelf *shelf, int os_errno, uint64_t size, uint64_t *freed)
{
	if ((os_errno != ENOSPC && os_errno != EDQUOT) || *freed > 2 * size + FILE_OVERHEAD)
		return false;
	SCOPED(shelved_list_deinit) shelved_list list = take_stock(shelf);
	uint64_t before = *freed;

	VEC_EACH (file, &list) {
		if (*freed > before && (*freed - before >= size || !is_profile(shelf, file)))
			break;
		if (evict(shelf, file, REMOVED_FOR_DISK))
			*freed += MAX(file->size, 1);
	}
	return *freed > before;
}

void shelf_review(struct shelf *shelf)
{
	make_room(shelf, 0);
}

void shelf_tend(struct shelf *shelf)
{
	if (shelf->path && is_older(shelf->oldest, shelf->max_age_ns + shelf->max_age_ns / SLACK))
		shelf_review(shelf);
	if (wait_now_ns() >= shelf->log_due_ns)
		shelf_log_removals(shelf);
}

/* Returns why one of them could not be made, or 0. */
static int make_folders(const struct shelf *shelf)
{
	SCOPED(mem_drop) char *copy = mem_printf("%s/", shelf->path);
	int os_errno = 0;

	for (char *slash = copy; (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		if (mkdir(copy, S_IRWXU)) {
			os_errno = os_errno ?: errno == EEXIST ? 0 : errno;
		} else if (shelf->is_for_user) {
			SCOPED(fd_close) int fd = open(copy, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

			fd_give_to_invoker(fd);
		}
	}
	return os_errno;
}

/* Takes @err. Without the file's name, each failure of a kind reads the same. */
static struct error *blame_folder(const struct shelf *shelf, struct error *err)
{
	int os_errno = err->os_errno;

	error_destroy(err);
	return error_os(os_errno, "cannot write in %s", shelf->path);
}

struct error *shelf_open(struct shelf *shelf)
{
	SCOPED(mem_drop) char *path = mem_printf("%s/probe", shelf->path);
	SCOPED(output_drop) struct output *probe = NULL;
	int os_errno = make_folders(shelf);
	struct error *err = output_open_unfollowed(path, &probe);

	/* A full disk is dealt with at each write. */
	if (!err || err->os_errno == ENOSPC || err->os_errno == EDQUOT) {
		error_destroy(err);
		return NULL;
	}
	if (err->os_errno == ENOENT && os_errno)
		err->os_errno = os_errno;
	return blame_folder(shelf, err);
}

char *shelf_path(const struct shelf *shelf, uint64_t unix_ns, const struct buffer *labels,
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
	return mem_printf("%s/%s.%03uZ-%s-%s%s", shelf->path, stamp,
			  (unsigned)(unix_ns % NS_PER_S / NS_PER_MS), service,
			  labels_get(labels, "pid"), extension);
}

struct error *shelf_append(struct shelf *shelf, int fd, const void *data, size_t size)
{
	off_t start = lseek(fd, 0, SEEK_CUR);

	for (uint64_t freed = 0; !fd_write_all(fd, data, size); lseek(fd, start, SEEK_SET)) {
		int os_errno = errno;

		if (!free_disk(shelf, os_errno, size, &freed))
			return error_os(os_errno, "cannot write in %s", shelf->path);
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

struct error *shelf_put(struct shelf *shelf, uint64_t unix_ns, const struct buffer *labels,
			const struct buffer *content)
{
	SCOPED(mem_drop) char *path = shelf_path(shelf, unix_ns, labels, shelf->extensions[0]);
	struct error *err;

	if (content->size > shelf->max_size)
		return error_create(ERROR_FAILED, "a single profile is over the limit of %s, %s",
				    shelf->path, units_size(shelf->max_size).text);
	if (shelf->size + content->size > shelf->max_size)
		make_room(shelf, content->size);
	if (access(shelf->path, F_OK))
		make_folders(shelf);
	for (uint64_t freed = 0; (err = write_file(path, content)); error_destroy(err))
		if (!free_disk(shelf, err->os_errno, content->size, &freed))
			return blame_folder(shelf, err);
	shelf->size += content->size;
	shelf->count++;
	return NULL;
}
