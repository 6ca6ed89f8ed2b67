#include "target/descriptors.h"

#include "target/access.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_LINKS_READ 30000 /* about 0.1 s */
#define SOCKET_PREFIX "socket:"

static int open_list(const struct target *target, const void *unused)
{
	(void)unused;
	return openat(target->proc_fd, "fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

DIR *descriptors_open(const struct target *target)
{
	SCOPED(fd_close) int fd = target_acquire(target, open_list, NULL);
	DIR *list = fd < 0 ? NULL : fdopendir(fd);

	if (list)
		fd_take(&fd);
	return list;
}

uint64_t descriptors_total(DIR *list)
{
	struct stat status;

	return fstat(dirfd(list), &status) ? 0 : (uint64_t)status.st_size;
}

struct descriptor_counts descriptors_count(DIR *list)
{
	struct descriptor_counts counts = { .knows_sockets = true };
	char link[sizeof(SOCKET_PREFIX) - 1];

	rewinddir(list);
	for (const struct dirent *entry; (entry = readdir(list));) {
		if (*entry->d_name == '.')
			continue;
		counts.knows_sockets &= ++counts.all <= MAX_LINKS_READ;
		if (!counts.knows_sockets)
			continue;
		ssize_t size = readlinkat(dirfd(list), entry->d_name, link, sizeof(link));

		/* One may be closed after it was listed. */
		counts.knows_sockets = size >= 0 || errno == ENOENT;
		counts.sockets += size == sizeof(link) &&
				  !memcmp(link, SOCKET_PREFIX, sizeof(link));
	}
	return counts;
}
