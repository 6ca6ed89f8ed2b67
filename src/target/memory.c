#include "target/memory.h"

#include "base/fd.h"
#include "target/access.h"

#include <errno.h>
#include <unistd.h>

int target_memory_open(const struct target *target)
{
	return target_open_proc(target, "mem");
}

size_t target_memory_read(int fd, uint64_t address, void *data, size_t size)
{
	ssize_t count = fd < 0 || address > INT64_MAX ? 0 : pread(fd, data, size, (off_t)address);

	return (size_t)MAX(count, 0);
}

static bool read_all(void *fd, uint64_t address, void *data, size_t size)
{
	return target_memory_read(*(int *)fd, address, data, size) == size;
}

struct process_access target_memory_access(int *fd)
{
	return (struct process_access){ .read = read_all, .context = fd };
}

/* Yama lets a process be sampled whose memory it does not let us read. */
bool diagnose_memory(struct diagnosis *d, const struct target *target, const char *what)
{
	SCOPED(fd_close) int fd = target_memory_open(target);
	int os_errno = errno;

	if (fd >= 0 || diagnose_credentials(d, target))
		return fd < 0;
	diagnosis_blame(d, "missing-capability", "%s, cannot be read (%s)", what,
			strerror(os_errno));
	return diagnosis_advise_capability(d, "SYS_PTRACE", "set kernel.yama.ptrace_scope=0");
}
