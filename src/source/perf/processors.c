#include "source/perf/processors.h"

#include "base/fd.h"
#include "source/perf/ring.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#define ONLINE "/sys/devices/system/cpu/online"

/* The file has ranges, such as "0-3,8". */
static void add_online(id_list *processors)
{
	SCOPED(buffer_deinit) struct buffer online = { 0 };

	fd_read_file(AT_FDCWD, ONLINE, &online);
	for (char *rest = online.data; *rest >= '0' && *rest <= '9'; rest += *rest == ',') {
		long first = strtol(rest, &rest, 10),
		     last = *rest == '-' ? strtol(rest + 1, &rest, 10) : first;

		for (long processor = first; processor <= last; processor++)
			VEC_PUSH(processors, (uint32_t)processor);
	}
}

/* The kernel says EINVAL past the last processor that it could ever have. */
static void add_possible(id_list *processors)
{
	struct perf_event_attr attributes = perf_attributes(PERF_COUNT_SW_DUMMY);

	for (int processor = 0;; processor++) {
		SCOPED(fd_close) int fd = perf_open(&attributes, 0, processor, 0);

		if (fd >= 0)
			VEC_PUSH(processors, (uint32_t)processor);
		else if (errno != ENODEV)
			return;
	}
}

/* lxcfs lays a file over the list, which counts a container's processors from 0. */
id_list perf_processors(void)
{
	id_list processors = { 0 };
	struct statfs system;

	if (!statfs(ONLINE, &system) && system.f_type == SYSFS_MAGIC)
		add_online(&processors);
	if (!processors.count)
		add_possible(&processors);
	return processors;
}
