#include "target/target.h"

#include "base/command.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/wait.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define STARTING_NS (2 * NS_PER_S)

#define STAT_STATE 3
#define STAT_MINOR_FAULTS 10
#define STAT_MAJOR_FAULTS 12
#define STAT_THREADS 20
#define STAT_START_TIME 22
#define MAX_GENERATIONS 1000
#define MAX_ARGUMENTS_SIZE (32 * KIB)

const char *stat_field(const char *stat, int number)
{
	/* The name, in parentheses, may hold anything. */
	const char *at = strrchr(stat, ')');

	for (int field = 2; at && field < number; field++) {
		at = strchr(at, ' ');
		at = at ? at + 1 : NULL;
	}
	return at ?: "";
}

pid_t status_inner_pid(const char *status, pid_t outer)
{
	const char *at = text_find_key(status, "NSpid:");

	for (char *end; at && *at >= '0' && *at <= '9'; at = end + strspn(end, " \t"))
		outer = (pid_t)strtol(at, &end, 10);
	return outer;
}

static unsigned effective_id(const char *status, const char *key)
{
	char *second;

	strtoul(text_find_key(status, key) ?: "", &second, 10);
	return (unsigned)strtoul(second, NULL, 10);
}

static struct credentials parse_credentials(const char *status)
{
	return (struct credentials){
		.uid = effective_id(status, "Uid:"),
		.gid = effective_id(status, "Gid:"),
		.permitted = text_find_number(status, "CapPrm:", 16, 0),
		.effective = text_find_number(status, "CapEff:", 16, 0),
		.seccomp_filters =
			text_find_number(status, "Seccomp_filters:", 10,
					 text_find_number(status, "Seccomp:", 10, 0) > 0),
	};
}

struct credentials credentials_of_self(void)
{
	SCOPED(buffer_deinit) struct buffer status = { 0 };

	fd_read_file(AT_FDCWD, "/proc/self/status", &status);
	struct credentials self = parse_credentials(status.data);
	self.uid = geteuid();
	self.gid = getegid();
	return self;
}

static struct error *no_process(pid_t pid)
{
	struct error *err = error_create(ERROR_FAILED, "there is no process %d", pid);

	err->os_errno = ESRCH;
	return err;
}

static void read_arguments(const struct target *target, struct buffer *arguments)
{
	SCOPED(fd_close) int fd = openat(target->proc_fd, "cmdline", O_RDONLY | O_CLOEXEC);

	fd_read_all(fd, MAX_ARGUMENTS_SIZE, arguments);
}

struct error *target_open(pid_t pid, struct target **target_out)
{
	SCOPED(target_drop) struct target *target = NEW(struct target);
	SCOPED(mem_drop) char *path = mem_printf("/proc/%d", pid);
	SCOPED(buffer_deinit) struct buffer text = { 0 };

	target->pid = pid;
	target->proc_fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (target->proc_fd < 0 || !fd_read_file(target->proc_fd, "status", &text))
		return errno == ENOENT || errno == ESRCH ? no_process(pid) :
							   error_os(errno, "cannot read %s", path);
	pid_t leader = (pid_t)text_find_number(text.data, "Tgid:", 10, (uint64_t)pid);
	if (leader != pid)
		return error_create(ERROR_FAILED, "%d is a thread; its process is %d", pid, leader);
	target->inner_pid = status_inner_pid(text.data, pid);
	target->credentials = parse_credentials(text.data);

	fd_read_file(target->proc_fd, "comm", &text);
	target->name = text_clean_copy(text_trim(text.data));
	fd_read_file(target->proc_fd, "stat", &text);
	target->start_ticks = strtoull(stat_field(text.data, STAT_START_TIME), NULL, 10);
	read_arguments(target, &target->arguments);
	if (!target_is_alive(target))
		return no_process(pid);
	*target_out = MOVE(target);
	return NULL;
}

void target_close(struct target *target)
{
	if (!target)
		return;
	fd_close(&target->proc_fd);
	free(target->name);
	buffer_deinit(&target->arguments);
	free(target);
}

char target_state(const struct target *target)
{
	SCOPED(buffer_deinit) struct buffer stat = { 0 };

	if (!fd_read_file(target->proc_fd, "stat", &stat) || !stat.size)
		return 'X';
	char state = *stat_field(stat.data, STAT_STATE);
	/* A process whose first thread has ended looks like a zombie while the others run. */
	if (state == 'Z' && strtol(stat_field(stat.data, STAT_THREADS), NULL, 10) <= 1)
		return 'X';
	return state;
}

/* The folder has two links, and one for each thread. The state takes a pass over them all. */
bool target_is_alive(const struct target *target)
{
	struct stat threads;

	return (!fstatat(target->proc_fd, "task", &threads, 0) && threads.st_nlink > 3) ||
	       target_state(target) != 'X';
}

uint64_t target_page_faults(const struct target *target)
{
	SCOPED(buffer_deinit) struct buffer stat = { 0 };

	if (!fd_read_file(target->proc_fd, "stat", &stat) || !stat.size)
		return 0;
	return strtoull(stat_field(stat.data, STAT_MINOR_FAULTS), NULL, 10) +
	       strtoull(stat_field(stat.data, STAT_MAJOR_FAULTS), NULL, 10);
}

bool target_has_new_command(const struct target *target)
{
	SCOPED(buffer_deinit) struct buffer now = { 0 };

	/* A process that is ending has none. */
	read_arguments(target, &now);
	return now.size && (now.size != target->arguments.size ||
			    memcmp(now.data, target->arguments.data, now.size) != 0);
}

uint64_t target_age_ns(const struct target *target)
{
	uint64_t start_ns = target->start_ticks * (NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK));

	return MAX(wait_clock_ns(CLOCK_BOOTTIME), start_ns) - start_ns;
}

bool target_is_starting(const struct target *target)
{
	return target_age_ns(target) < STARTING_NS;
}

char *target_command(const struct target *target)
{
	const struct buffer *arguments = &target->arguments;
	struct buffer command = { 0 };

	for (size_t at = 0; at < arguments->size; at += strlen(arguments->data + at) + 1) {
		buffer_add_text(&command, at && arguments->data[at] ? " " : "");
		text_clean(&command, arguments->data + at, strlen(arguments->data + at));
	}
	if (!command.size)
		buffer_add_text(&command, target->name);
	return buffer_take(&command);
}

char *target_describe_command(const struct target *target, bool with_arguments)
{
	return with_arguments || !target->arguments.size ? target_command(target) :
							   command_summarize(&target->arguments);
}

char *target_program(const struct target *target)
{
	char path[PATH_MAX];
	ssize_t size = readlinkat(target->proc_fd, "exe", path, sizeof(path) - 1);

	path[MAX(size, 0)] = '\0';
	if (text_ends_with(path, " (deleted)"))
		*strrchr(path, ' ') = '\0';
	const char *name = text_basename(*path ? path : target->arguments.data);
	return text_clean_copy(*name ? name : target->name);
}

static unsigned inner_id(const struct target *target, const char *map_name, unsigned id)
{
	SCOPED(buffer_deinit) struct buffer map = { 0 };
	SCOPED(buffer_deinit) struct buffer own_map = { 0 };
	SCOPED(mem_drop) char *own_path = mem_printf("/proc/self/%s", map_name);

	fd_read_file(target->proc_fd, map_name, &map);
	fd_read_file(AT_FDCWD, own_path, &own_map);
	/* In our own user namespace, the map leads to the one above it. */
	if (!strcmp(map.data, own_map.data))
		return id;
	for (const char *line = map.data; *line; line = text_next_line(line)) {
		char *at;
		unsigned long inner = strtoul(line, &at, 10), outer = strtoul(at, &at, 10);

		if (id >= outer && id - outer < strtoul(at, NULL, 10))
			return (unsigned)(inner + id - outer);
	}
	return id;
}

void target_inner_ids(const struct target *target, uid_t *uid_out, gid_t *gid_out)
{
	*uid_out = inner_id(target, "uid_map", target->credentials.uid);
	*gid_out = inner_id(target, "gid_map", target->credentials.gid);
}

bool pids_are_the_hosts(void)
{
	const ino_t first_namespace = 0xEFFFFFFC; /* PROC_PID_INIT_INO in the kernel */
	struct stat status;

	return stat("/proc/self/ns/pid", &status) || status.st_ino == first_namespace;
}

bool pid_descends_from(pid_t pid, pid_t ancestor)
{
	SCOPED(buffer_deinit) struct buffer status = { 0 };

	for (int generation = 0; pid && pid != ancestor && generation < MAX_GENERATIONS;
	     generation++) {
		SCOPED(mem_drop) char *path = mem_printf("/proc/%d/status", pid);

		fd_read_file(AT_FDCWD, path, &status);
		pid = (pid_t)text_find_number(status.data, "PPid:", 10, 0);
	}
	return pid == ancestor;
}
