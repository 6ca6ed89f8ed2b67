#include "target/cost.h"

#include "base/fd.h"
#include "base/text.h"
#include "base/units.h"
#include "target/access.h"
#include "target/descriptors.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

/* The application may open a few more between our check and our use. */
#define DESCRIPTOR_RESERVE 4
#define AMPLE_DESCRIPTORS 256

/* What sideflame itself takes for a short profile: 8 MiB measured, and twice that for large
 * programs. */
#define OWN_MEMORY (16 * MIB)

uint64_t cost_disk_room(int folder)
{
	struct statfs system;

	if (fstatfs(folder, &system) || !system.f_blocks)
		return UINT64_MAX;
	return system.f_files && !system.f_ffree ? 0 : system.f_bavail * (uint64_t)system.f_frsize;
}

uint64_t cost_descriptor_room(const struct target *target)
{
	SCOPED(buffer_deinit) struct buffer text = { 0 };

	fd_read_file(target->proc_fd, "limits", &text);
	uint64_t limit = text_find_number(text.data, "Max open files", 10, UINT64_MAX);

	/* Counting is slow in a busy server, so try FDSize first, which is an upper bound. */
	fd_read_file(target->proc_fd, "status", &text);
	uint64_t most_open = text_find_number(text.data, "FDSize:", 10, limit);

	if (limit == UINT64_MAX)
		return limit;
	if (most_open + AMPLE_DESCRIPTORS <= limit)
		return limit - most_open;
	SCOPED(fd_close_folder) DIR *list = descriptors_open(target);
	uint64_t room = limit;

	if (!list)
		return UINT64_MAX;
	for (const struct dirent *entry; (entry = readdir(list));)
		room -= *entry->d_name != '.' && strtoull(entry->d_name, NULL, 10) < limit;
	return room;
}

static struct cgroup_state read_state(const struct target *target)
{
	SCOPED(buffer_deinit) struct buffer text = { 0 };
	struct cgroup_state state = cgroup_state_of(target);

	fd_read_file(AT_FDCWD, "/proc/meminfo", &text);
	state.memory_room =
		MIN(state.memory_room,
		    text_find_number(text.data, "MemAvailable:", 10, UINT64_MAX / KIB) * KIB);
	return state;
}

uint64_t cost_memory_room(const struct target *target)
{
	return read_state(target).memory_room;
}

static bool blame_memory(struct diagnosis *d, const char *what, uint64_t needed,
			 const struct cgroup_state *state)
{
	uint64_t limit = state->limits.memory_limit;
	unsigned enough_mb = (unsigned)((limit + needed - state->memory_room) / MIB + 1);

	diagnosis_blame(d, "low-memory", "%s needs %s of memory, and the process has %s left%s%s",
			what, units_size(needed).text, units_size(state->memory_room).text,
			limit ? " under its limit of " : " on the machine",
			limit ? units_size(limit).text : "");
	if (!limit)
		return diagnosis_suggest(d, "free some of the machine's memory");
	return diagnosis_advise(
		d, mem_printf("raise its memory limit to %u MiB or more", enough_mb),
		mem_printf("--memory %um   (with no restart: docker update)", enough_mb),
		mem_printf("resources: {limits: {memory: %uMi}}   (with no restart: "
			   "kubectl edit pod --subresource resize)",
			   enough_mb));
}

static bool blame_count(struct diagnosis *d, const char *cause, const char *what,
			const char *things, uint64_t needed, uint64_t room)
{
	return diagnosis_blame(d, cause,
			       "%s needs %s more %s in the process, whose limit leaves %s", what,
			       units_count(needed).text, things, units_count(room).text);
}

bool diagnose_cost(struct diagnosis *d, const struct target *target, const char *what,
		   const struct cost *cost)
{
	SCOPED(fd_close) int folder = cost->folder ? target_open_path(target, cost->folder) : -1;
	struct cgroup_state state = read_state(target);
	uint64_t memory = cost->memory + COST_MEMORY_RESERVE, disk_room = cost_disk_room(folder);
	uint64_t descriptors = cost->descriptors + DESCRIPTOR_RESERVE;
	uint64_t descriptor_room = cost->descriptors ? cost_descriptor_room(target) : UINT64_MAX;
	struct statfs system;

	if (disk_room < cost->disk)
		return diagnosis_blame(d, "low-disk",
				       "%s needs %s in the process's %s, which has %s free", what,
				       units_size(cost->disk).text, cost->folder,
				       units_size(disk_room).text) &&
		       diagnosis_suggest(d, "make room in its %s", cost->folder);
	if (!fstatfs(folder, &system) && system.f_type == TMPFS_MAGIC)
		memory += cost->disk;
	if (state.limits.memory_limit && cgroup_is_shared(target))
		memory += OWN_MEMORY;
	if (state.memory_room < memory)
		return blame_memory(d, what, memory, &state);
	if (descriptor_room < descriptors)
		return blame_count(d, "low-descriptors", what, "file descriptors", descriptors,
				   descriptor_room) &&
		       diagnosis_suggest(d, "raise its limit: prlimit --pid %d --nofile=COUNT",
					 target->pid);
	if (state.thread_room < cost->threads)
		return blame_count(d, "low-threads", what, "threads", cost->threads,
				   state.thread_room) &&
		       diagnosis_advise(
			       d, mem_strdup("raise its cgroup's pids.max"),
			       mem_strdup("--pids-limit COUNT   (with no restart: docker update)"),
			       NULL);
	return false;
}

bool diagnose_own_cost(struct diagnosis *d, const struct target *target)
{
	return cgroup_is_shared(target) &&
	       diagnose_cost(d, target, "sideflame, which runs in the same cgroup,",
			     &(struct cost){ 0 });
}

void cost_take_oom_kills(const struct target *target)
{
	if (!cgroup_shares_limit(target) || !read_state(target).limits.memory_limit)
		return;
	SCOPED(fd_close) int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);

	fd_write_all(fd, "1000", 4);
}
