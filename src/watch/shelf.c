#include "watch/shelf.h"

#include "base/fd.h"
#include "base/output.h"
#include "base/text.h"
#include "base/units.h"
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

static void make_room(struct shelf *shelf, uint64_t room)
{
	SCOPED(shelved_list_deinit) shelved_list list = shelf_list(shelf);
	uint64_t limit = shelf->max_size;

	shelf->size = 0;
	shelf->count = list.count;
	shelf->oldest = time(NULL);
	VEC_EACH (file, &list)
		shelf->size += file->size;
	if (shelf->size + room > limit)
		limit -= limit / SLACK;
	VEC_EACH (file, &list) {
		bool has_expired =
			is_older(file->time, shelf->max_age_ns - shelf->max_age_ns / SLACK);

		if (!has_expired && shelf->size + room <= limit) {
			shelf->oldest = MIN(shelf->oldest, file->time);
			continue;
		}
		SCOPED(mem_drop) char *path = mem_printf("%s/%s", shelf->path, file->name);

		if (!unlink(path))
			shelf->evicted += !has_expired;
		else if (errno != ENOENT)
			continue;
		shelf->size -= file->size;
		shelf->count--;
	}
}

void shelf_review(struct shelf *shelf)
{
	make_room(shelf, 0);
}

void shelf_expire(struct shelf *shelf)
{
	if (shelf->path && is_older(shelf->oldest, shelf->max_age_ns))
		shelf_review(shelf);
}

/* Returns why one of them could not be made, or 0. */
static int make_folders(const char *path, unsigned mode)
{
	SCOPED(mem_drop) char *copy = mem_printf("%s/", path);
	int os_errno = 0;

	for (char *slash = copy; (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		if (mkdir(copy, mode) && errno != EEXIST)
			os_errno = os_errno ?: errno;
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

struct error *shelf_open(struct shelf *shelf, unsigned mode)
{
	SCOPED(mem_drop) char *path = mem_printf("%s/probe", shelf->path);
	SCOPED(output_drop) struct output *probe = NULL;
	int os_errno = make_folders(shelf->path, mode);
	struct error *err = output_open_unfollowed(path, &probe);

	if (!err) {
		shelf_review(shelf);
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

struct error *shelf_put(struct shelf *shelf, uint64_t unix_ns, const struct buffer *labels,
			const struct buffer *content)
{
	SCOPED(mem_drop) char *path = shelf_path(shelf, unix_ns, labels, shelf->extensions[0]);
	SCOPED(output_drop) struct output *output = NULL;

	if (content->size > shelf->max_size)
		return error_create(ERROR_FAILED, "a single profile is over the limit of %s, %s",
				    shelf->path, units_size(shelf->max_size).text);
	if (shelf->size + content->size > shelf->max_size)
		make_room(shelf, content->size);
	if (access(shelf->path, F_OK))
		make_folders(shelf->path, S_IRWXU);
	struct error *err = output_open_unfollowed(path, &output);

	if (!err)
		buffer_add(&output->buffer, content->data, content->size);
	if (err || (err = output_publish(output)))
		return blame_folder(shelf, err);
	shelf->size += content->size;
	shelf->count++;
	return NULL;
}
