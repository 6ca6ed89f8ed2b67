#include "target/cgroup.h"

#include "base/slice.h"
#include "base/text.h"
#include "target/access.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

/* Version 1 says "no limit" with a number near 2^63. */
#define NO_MEMORY_LIMIT ((uint64_t)1 << 60)
#define MAX_LEVELS 64

static const char *const controller_names[CGROUP_CONTROLLERS] = { "cpu", "memory", "freezer",
								  "pids", "perf_event" };

/* In version 1, and in version 2. */
static const char *const file_names[CGROUP_CONTROLLERS][CGROUP_FILES][2] = {
	[CGROUP_CPU][CGROUP_LIMIT] = { "cpu.cfs_quota_us", "cpu.max" },
	[CGROUP_CPU][CGROUP_PERIOD] = { "cpu.cfs_period_us" },
	[CGROUP_CPU][CGROUP_STAT] = { "cpu.stat", "cpu.stat" },
	[CGROUP_MEMORY][CGROUP_LIMIT] = { NULL, "memory.max" },
	[CGROUP_MEMORY][CGROUP_USAGE] = { "memory.usage_in_bytes", "memory.current" },
	[CGROUP_MEMORY][CGROUP_STAT] = { "memory.stat", "memory.stat" },
	[CGROUP_MEMORY][CGROUP_EVENTS] = { "memory.oom_control", "memory.events" },
	[CGROUP_FREEZER][CGROUP_EVENTS] = { "freezer.state", "cgroup.events" },
	[CGROUP_PIDS][CGROUP_LIMIT] = { "pids.max", "pids.max" },
	[CGROUP_PIDS][CGROUP_USAGE] = { "pids.current", "pids.current" },
};

/* Where the target is in one hierarchy. */
struct place {
	enum cgroup_controller controller;
	bool is_v2;
	char *path;
};

static bool list_has(const char *list, const char *name)
{
	for (struct slice rest = slice_of(list); rest.size;)
		if (slice_is(slice_split(&rest, ','), name))
			return true;
	return false;
}

/* Lines are "id:controllers:path". A controller on no version 1 line is on the one with none. */
static struct place find_place(const char *membership, enum cgroup_controller controller)
{
	SCOPED(mem_drop) char *copy = mem_strdup(membership);
	struct place place = { controller, true, NULL };

	for (char *rest = copy, *line; place.is_v2 && (line = strsep(&rest, "\n"));) {
		strsep(&line, ":");
		const char *controllers = strsep(&line, ":");

		if (!line || (*controllers && !list_has(controllers, controller_names[controller])))
			continue;
		place.is_v2 = !*controllers;
		mem_replace(&place.path, mem_strdup(line));
	}
	return place;
}

/* In place. mountinfo has a space, tab, line end or backslash as a backslash and octal digits. */
static const char *unescape(char *field)
{
	for (char *at = field; at && (at = strchr(at, '\\')); at++) {
		if (strspn(at + 1, "01234567") < 3)
			continue;
		*at = (char)((at[1] - '0') * 64 + (at[2] - '0') * 8 + (at[3] - '0'));
		memmove(at + 1, at + 4, strlen(at + 4) + 1);
	}
	return field;
}

/*
 * If the mountinfo @line is a mount that holds @place, return its mount point and store the path
 * below that. The kernel gives both the mount's root and the place as seen from our cgroup
 * namespace, so they can be compared.
 */
static const char *match_mount(char *line, const struct place *place, const char **below_out)
{
	char *tail = strstr(line, " - ");

	if (!tail)
		return NULL;
	tail += strlen(" - ");
	const char *type = strsep(&tail, " ");
	strsep(&tail, " ");
	if (strcmp(type, place->is_v2 ? "cgroup2" : "cgroup") != 0 ||
	    (!place->is_v2 && !list_has(tail ?: "", controller_names[place->controller])))
		return NULL;
	for (int field = 0; field < 3; field++)
		strsep(&line, " ");
	const char *root = unescape(strsep(&line, " ")) ?: "?";
	size_t length = strcmp(root, "/") ? strlen(root) : 0;

	if (strncmp(place->path, root, length) != 0)
		return NULL;
	*below_out = place->path + length;
	bool is_below = (!**below_out || **below_out == '/') &&
			!text_starts_with(*below_out, "/..");
	return is_below ? unescape(strsep(&line, " ")) : NULL;
}

/* @view is the target if the mount is its own, and NULL if it is ours. */
static bool open_levels(struct cgroup *cgroup, const struct target *view, const struct place *place,
			const char *mount_point, const char *below)
{
	SCOPED(mem_drop)
	char *path = mem_printf("%s%s", mount_point, strcmp(below, "/") ? below : "");
	size_t count_before = cgroup->levels.count;

	for (int level = 0; level < MAX_LEVELS; level++) {
		SCOPED(fd_close)
		int fd = view ? target_open_path(view, path) : open(path, O_PATH | O_CLOEXEC);
		struct statfs system;

		/* Its files are then the kernel's, and safe to open. */
		if (fd < 0 || fstatfs(fd, &system) ||
		    system.f_type != (place->is_v2 ? CGROUP2_SUPER_MAGIC : CGROUP_SUPER_MAGIC))
			break;
		VEC_PUSH(&cgroup->levels,
			 (struct cgroup_level){ fd_take(&fd), place->controller, place->is_v2 });
		if (strlen(path) <= strlen(mount_point))
			break;
		*strrchr(path, '/') = '\0';
	}
	return cgroup->levels.count > count_before;
}

static bool open_in(struct cgroup *cgroup, const struct target *view, const struct place *place)
{
	SCOPED(buffer_deinit) struct buffer mounts = { 0 };

	fd_read_file(view ? view->proc_fd : AT_FDCWD, view ? "mountinfo" : "/proc/self/mountinfo",
		     &mounts);
	for (char *rest = mounts.data, *line; (line = strsep(&rest, "\n"));) {
		const char *below = NULL, *mount_point = match_mount(line, place, &below);

		if (mount_point && open_levels(cgroup, view, place, mount_point, below))
			return true;
	}
	return false;
}

static void open_controller(struct cgroup *cgroup, const struct target *target,
			    const char *membership, enum cgroup_controller controller)
{
	struct place place = find_place(membership, controller);

	if (place.path && !open_in(cgroup, NULL, &place))
		open_in(cgroup, target, &place);
	free(place.path);
}

void cgroup_init(struct cgroup *cgroup, const struct target *target)
{
	SCOPED(buffer_deinit) struct buffer membership = { 0 };

	*cgroup = (struct cgroup){ 0 };
	fd_read_file(target->proc_fd, "cgroup", &membership);
	for (enum cgroup_controller controller = 0; controller < CGROUP_PERF; controller++)
		open_controller(cgroup, target, membership.data, controller);
	/* Version 2 can freeze a process even where version 1 has the controllers. */
	open_controller(cgroup, target, strstr(membership.data, "\n0::") ?: "", CGROUP_FREEZER);
}

void cgroup_deinit(struct cgroup *cgroup)
{
	VEC_EACH (level, &cgroup->levels) {
		fd_close(&level->fd);
		for (enum cgroup_file file = 0; file < CGROUP_FILES; file++)
			kept_file_close(&level->files[file]);
	}
	free(cgroup->levels.items);
}

static const char *read_setting(struct cgroup_level *level, enum cgroup_file file,
				struct buffer *text)
{
	kept_file_read(&level->files[file], level->fd,
		       file_names[level->controller][file][level->is_v2], text);
	return text->data;
}

static void read_cpu(struct cgroup_level *level, struct cgroup_state *state, struct buffer *text)
{
	char *rest;
	long long quota = strtoll(read_setting(level, CGROUP_LIMIT, text), &rest, 10);

	/* "max" and "-1" both mean no quota. */
	if (quota <= 0)
		return;
	long long period =
		strtoll(level->is_v2 ? rest : read_setting(level, CGROUP_PERIOD, text), NULL, 10);

	if (period <= 0)
		return;
	struct resource_limits *limits = &state->limits;
	uint64_t milli = MAX((uint64_t)quota * 1000 / (uint64_t)period, 1);
	const char *stat = read_setting(level, CGROUP_STAT, text);

	/* Any level can throttle: a pod's quota is shared among its containers. */
	limits->cpu_quota_milli = MIN(limits->cpu_quota_milli ?: milli, milli);
	limits->periods = MAX(limits->periods, text_find_number(stat, "nr_periods", 10, 0));
	limits->throttled_periods += text_find_number(stat, "nr_throttled", 10, 0);
	limits->throttled_periods = MIN(limits->throttled_periods, limits->periods);
	limits->throttled_ns += level->is_v2 ?
					text_find_number(stat, "throttled_usec", 10, 0) * 1000 :
					text_find_number(stat, "throttled_time", 10, 0);
}

/*
 * Before an OOM kill the kernel drops active page cache too, but the process needs what it has
 * mapped.
 */
static uint64_t droppable_cache(const struct cgroup_level *level, const char *stat,
				uint64_t inactive)
{
	uint64_t active =
		text_find_number(stat, level->is_v2 ? "active_file" : "total_active_file", 10, 0);
	uint64_t mapped =
		text_find_number(stat, level->is_v2 ? "file_mapped" : "total_mapped_file", 10, 0);

	return inactive + active - MIN(mapped, active);
}

static void read_memory(struct cgroup_level *level, struct cgroup_state *state, struct buffer *text)
{
	struct resource_limits own = { 0 };

	if (level->is_v2)
		own.memory_limit = strtoull(read_setting(level, CGROUP_LIMIT, text), NULL, 10);
	/* An ancestor counts only for a limit, and adding up its statistics is slow. */
	if (state->knows_memory && !(level->is_v2 ? own : state->limits).memory_limit)
		return;
	const char *stat = read_setting(level, CGROUP_STAT, text);
	uint64_t cache = text_find_number(
		stat, level->is_v2 ? "inactive_file" : "total_inactive_file", 10, 0);
	uint64_t droppable = droppable_cache(level, stat, cache);

	/* Version 1 reports the limit of all ancestors too, even those that we cannot see. */
	if (!level->is_v2)
		own.memory_limit = text_find_number(stat, "hierarchical_memory_limit", 10, 0);
	if (own.memory_limit >= NO_MEMORY_LIMIT)
		own.memory_limit = 0;
	uint64_t used = strtoull(read_setting(level, CGROUP_USAGE, text), NULL, 10);

	own.memory_used = used - MIN(cache, used);
	if (own.memory_limit) {
		used -= MIN(droppable, used);
		state->memory_room =
			MIN(state->memory_room, own.memory_limit - MIN(used, own.memory_limit));
	}

	if (!state->knows_memory)
		state->oom_kills = text_find_number(read_setting(level, CGROUP_EVENTS, text),
						    "oom_kill", 10, 0);
	if (!state->knows_memory || limits_memory_room(&own) < limits_memory_room(&state->limits)) {
		state->limits.memory_limit = own.memory_limit;
		state->limits.memory_used = own.memory_used;
	}
	state->knows_memory = true;
}

static void read_pids(struct cgroup_level *level, struct cgroup_state *state, struct buffer *text)
{
	/* "max" means no limit. */
	uint64_t limit = strtoull(read_setting(level, CGROUP_LIMIT, text), NULL, 10);
	uint64_t count = limit ? strtoull(read_setting(level, CGROUP_USAGE, text), NULL, 10) : 0;

	if (limit)
		state->thread_room = MIN(state->thread_room, limit - MIN(count, limit));
}

static bool is_frozen(struct cgroup_level *level, struct buffer *text)
{
	const char *events = read_setting(level, CGROUP_EVENTS, text);

	/* Version 1 says FROZEN or FREEZING. */
	return level->is_v2 ? text_find_number(events, "frozen", 10, 0) :
			      text_starts_with(events, "FR");
}

struct cgroup_state cgroup_read(const struct cgroup *cgroup)
{
	SCOPED(buffer_deinit) struct buffer text = { 0 };
	struct cgroup_state state = { .memory_room = UINT64_MAX, .thread_room = UINT64_MAX };

	VEC_EACH (level, &cgroup->levels) {
		if (level->controller == CGROUP_CPU)
			read_cpu(level, &state, &text);
		else if (level->controller == CGROUP_MEMORY)
			read_memory(level, &state, &text);
		else if (level->controller == CGROUP_PIDS)
			read_pids(level, &state, &text);
		else
			state.is_frozen |= is_frozen(level, &text);
	}
	return state;
}

struct cgroup_state cgroup_state_of(const struct target *target)
{
	SCOPED(cgroup_deinit) struct cgroup cgroup;

	cgroup_init(&cgroup, target);
	return cgroup_read(&cgroup);
}

static char *memory_path(int folder, const char *file)
{
	SCOPED(buffer_deinit) struct buffer text = { 0 };

	fd_read_file(folder, file, &text);
	return find_place(text.data, CGROUP_MEMORY).path;
}

bool cgroup_is_shared(const struct target *target)
{
	SCOPED(mem_drop) char *theirs = memory_path(target->proc_fd, "cgroup");
	SCOPED(mem_drop) char *ours = memory_path(AT_FDCWD, "/proc/self/cgroup");

	return ours && theirs && !strcmp(ours, theirs);
}

bool cgroup_paths_share_pod(const char *ours, const char *theirs)
{
	size_t length = (size_t)(text_basename(theirs) - theirs);

	/* A cgroup namespace hides the parent's name. */
	if (!strcmp(ours, "/"))
		return length == strlen("/../") && text_starts_with(theirs, "/../");
	return strstr(ours, "kubepods") && text_basename(ours) == ours + length &&
	       !strncmp(ours, theirs, length);
}

bool cgroup_shares_limit(const struct target *target)
{
	SCOPED(mem_drop) char *theirs = memory_path(target->proc_fd, "cgroup");
	SCOPED(mem_drop) char *ours = memory_path(AT_FDCWD, "/proc/self/cgroup");

	return ours && theirs && (!strcmp(ours, theirs) || cgroup_paths_share_pod(ours, theirs));
}

/*
 * The target may have mounted another cgroup there, so it must be listed in the one that is found.
 */
int cgroup_open_for_perf(const struct target *target)
{
	SCOPED(cgroup_deinit) struct cgroup cgroup = { 0 };
	SCOPED(buffer_deinit) struct buffer text = { 0 };

	fd_read_file(target->proc_fd, "cgroup", &text);
	struct place place = find_place(text.data, CGROUP_PERF);

	/* The root is the whole machine. */
	if (place.path && strcmp(place.path, "/") != 0)
		open_controller(&cgroup, target, text.data, CGROUP_PERF);
	free(place.path);
	if (!cgroup.levels.count)
		return -1;
	SCOPED(fd_close)
	int members = fd_open_regular(
		openat(cgroup.levels.items->fd, "cgroup.procs", O_PATH | O_NOFOLLOW | O_CLOEXEC));

	fd_read_all(members, 64 * KIB, &text);
	for (const char *line = text.data; *line; line = text_next_line(line))
		if (strtol(line, NULL, 10) == target->pid)
			return openat(cgroup.levels.items->fd, ".",
				      O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return -1;
}
