#include "source/jvm_heap/outlet.h"

#include "base/fd.h"
#include "base/wait.h"
#include "protocol/jvm/attach_check.h"
#include "target/access.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#define EMPTY_NAME "empty"
#define PIPE_SIZE MIB
#define TICK_NS (50 * NS_PER_MS)
#define STALL_NS NS_PER_S
#define KILL_AFTER_S 5
#define GRACE_NS \
	(300 * NS_PER_MS) /* for a JVM that had found a FIFO just before it was removed \
			   */
#define FINISHED OUTLET_PARTS /* as a message to the guard; the others bring a part's pipe */

/* Shared with the guard. */
struct outlet_watch {
	_Atomic unsigned progress;
	_Atomic bool is_abandoned;
};

/* What is done in the folder, as the JVM's user. */
struct job {
	const struct outlet *outlet;
	enum outlet_part part;
	const char *link;
};

static const char *const part_names[] = { "dump", "dump.p0" };

static int open_folder(int tmp, const char *name)
{
	return openat(tmp, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* Root that cannot change its ids may still give a file away. */
static bool give_away(const struct target *target, int fd)
{
	return geteuid() == target->credentials.uid ||
	       !fchown(fd, target->credentials.uid, target->credentials.gid);
}

static int make_folder(const struct target *target, const void *argument)
{
	const struct outlet *outlet = ((const struct job *)argument)->outlet;
	SCOPED(fd_close)
	int folder = mkdirat(outlet->tmp, outlet->name, 0700) ?
			     -1 :
			     open_folder(outlet->tmp, outlet->name);

	return folder >= 0 && give_away(target, folder) ? fd_take(&folder) : -1;
}

static int make_link(const struct target *target, const void *argument)
{
	const struct job *job = argument;
	SCOPED(fd_close) int folder = open_folder(job->outlet->tmp, job->outlet->name);

	(void)target;
	return symlinkat(job->link, folder, part_names[job->part]) ? -1 : fd_take(&folder);
}

static int make_fifo(const struct target *target, const void *argument)
{
	const struct job *job = argument;
	SCOPED(fd_close) int folder = open_folder(job->outlet->tmp, job->outlet->name);
	const char *name = part_names[job->part];
	SCOPED(fd_close)
	int fd = mkfifoat(folder, name, 0600) ?
			 -1 :
			 openat(folder, name,
				O_RDWR | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);
	struct stat status;

	return fd >= 0 && !fstat(fd, &status) && S_ISFIFO(status.st_mode) && give_away(target, fd) ?
		       fd_take(&fd) :
		       -1;
}

static int take_file(const struct target *target, const void *argument)
{
	const struct outlet *outlet = ((const struct job *)argument)->outlet;
	SCOPED(fd_close) int folder = open_folder(outlet->tmp, outlet->name);
	const char *name = part_names[OUTLET_MAIN];
	int fd = fd_open_regular(openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC));

	(void)target;
	if (fd >= 0)
		unlinkat(folder, name, 0);
	return fd;
}

static int empty_side(const struct target *target, const void *argument)
{
	const struct outlet *outlet = ((const struct job *)argument)->outlet;
	SCOPED(fd_close) int folder = open_folder(outlet->tmp, outlet->name);

	(void)target;
	return renameat(folder, EMPTY_NAME, folder, part_names[OUTLET_SIDE]) ? -1 :
									       fd_take(&folder);
}

/* The folder is renamed first, or the JVM could create a file in place of a pipe that has gone. */
static int remove_folder(const struct target *target, const void *argument)
{
	const struct outlet *outlet = ((const struct job *)argument)->outlet;
	SCOPED(mem_drop) char *name = mem_printf("%s.old", outlet->name);

	(void)target;
	renameat(outlet->tmp, outlet->name, outlet->tmp, name);
	int folder = open_folder(outlet->tmp, name);

	for (int tries = 0; folder >= 0 && tries < 3; tries++) {
		for (size_t part = 0; part < OUTLET_PARTS; part++)
			unlinkat(folder, part_names[part], 0);
		unlinkat(folder, EMPTY_NAME, 0);
		if (!unlinkat(outlet->tmp, name, AT_REMOVEDIR))
			break;
	}
	return folder;
}

static int acquire(target_opener *opener, struct job job)
{
	return target_acquire_as_user(job.outlet->target, opener, &job, job.outlet->tmp);
}

static bool perform(target_opener *opener, struct job job)
{
	SCOPED(fd_close) int fd = acquire(opener, job);

	return fd >= 0;
}

static void put_off_kill(const struct outlet *outlet)
{
	if (outlet->has_timer)
		timer_settime(outlet->timer, 0,
			      &(struct itimerspec){ .it_value.tv_sec = KILL_AFTER_S }, NULL);
}

/* Ctrl-Z waits until the dump has ended. */
static void hold_suspension(bool holds)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGTSTP);
	sigprocmask(holds ? SIG_BLOCK : SIG_UNBLOCK, &set, NULL);
}

static void arm_kill(struct outlet *outlet)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL };

	outlet->has_timer = outlet->kind != OUTLET_FILE &&
			    !timer_create(CLOCK_MONOTONIC, &event, &outlet->timer);
	put_off_kill(outlet);
}

static _Noreturn void guard(struct outlet *outlet)
{
	struct outlet_watch *watch = outlet->watch;
	uint64_t progress_ns = wait_now_ns(), end_ns = WAIT_FOREVER;
	int channel = outlet->guard.channel;
	char *sink = mem_alloc(PIPE_SIZE, 1);

	/* It ends by itself, soon after we do. */
	signal(SIGTERM, SIG_IGN);
	signal(SIGINT, SIG_IGN);
	signal(SIGHUP, SIG_IGN);
	arm_kill(outlet);
	for (unsigned progress = 0; wait_now_ns() < end_ns;) {
		struct pollfd fds[] = { { outlet->fds[OUTLET_MAIN], POLLIN, 0 },
					{ outlet->fds[OUTLET_SIDE], POLLIN, 0 },
					{ channel, POLLIN, 0 } };
		size_t first = watch->is_abandoned ? 0 : OUTLET_PARTS;
		uint8_t message;
		int fd;

		put_off_kill(outlet);
		wait_poll(fds + first, ARRAY_SIZE(fds) - first, wait_now_ns() + TICK_NS);
		for (size_t part = 0; part < OUTLET_PARTS; part++)
			while (fds[part].revents &&
			       read(fds[part].fd, sink, PIPE_SIZE) == PIPE_SIZE)
				put_off_kill(outlet);
		if (fds[OUTLET_PARTS].revents) {
			if (fd_receive(channel, &message, 1, &fd) != 1)
				channel = -1;
			else if (message == FINISHED)
				break;
			else
				outlet->fds[message] = fd;
		}
		if (progress != watch->progress)
			progress_ns = wait_now_ns();
		progress = watch->progress;
		if ((channel < 0 && end_ns == WAIT_FOREVER) ||
		    (!watch->is_abandoned && wait_now_ns() - progress_ns > STALL_NS)) {
			watch->is_abandoned = true;
			perform(remove_folder, (struct job){ outlet });
			end_ns = channel < 0 ? wait_now_ns() + GRACE_NS : WAIT_FOREVER;
		}
	}
	_exit(0);
}

static struct error *start_guard(struct outlet *outlet)
{
	void *shared = mmap(NULL, sizeof(*outlet->watch), PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	const struct child_policy policy = { "sf-guard", CHILD_OWN_SESSION, 0, CHILD_MESSAGES,
					     CHILD_KEEPS(outlet->tmp, outlet->target->proc_fd) };

	if (shared == MAP_FAILED)
		return error_os(errno, "cannot map memory");
	outlet->watch = shared;
	TRY(child_start(&policy, &outlet->guard));
	if (!outlet->guard.pid)
		guard(outlet);
	hold_suspension(true);
	arm_kill(outlet);
	return NULL;
}

bool outlet_may_link(const struct target *target)
{
	struct credentials own = credentials_of_self();
	SCOPED(mem_drop) char *path = mem_printf("root/proc/%d/fd/%d", getpid(), target->proc_fd);
	struct stat seen, known;

	return own.uid == target->credentials.uid && own.gid == target->credentials.gid &&
	       !(own.permitted & ~target->credentials.effective) && prctl(PR_GET_DUMPABLE) == 1 &&
	       !fstatat(target->proc_fd, path, &seen, 0) && !fstat(target->proc_fd, &known) &&
	       seen.st_dev == known.st_dev && seen.st_ino == known.st_ino;
}

/* Returns a descriptor that is open both ways. */
static int make_pipe(const struct outlet *outlet, enum outlet_part part)
{
	int ends[2];

	if (outlet->kind == OUTLET_FIFOS)
		return acquire(make_fifo, (struct job){ outlet, part });
	if (pipe2(ends, O_CLOEXEC))
		return -1;
	SCOPED(mem_drop) char *path = mem_printf("/proc/self/fd/%d", ends[0]);
	SCOPED(fd_close) int fd = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);

	fd_close(&ends[0]);
	fd_close(&ends[1]);
	mem_replace(&path, mem_printf("/proc/%d/fd/%d", getpid(), fd));
	return fd >= 0 && perform(make_link, (struct job){ outlet, part, path }) ? fd_take(&fd) :
										   -1;
}

static bool make_pipes(struct outlet *outlet, int folder)
{
	for (enum outlet_part part = 0; part < OUTLET_PARTS; part++) {
		outlet->fds[part] = make_pipe(outlet, part);
		if (outlet->fds[part] < 0 || !fd_send(outlet->guard.channel, outlet->fds[part],
						      &(uint8_t){ (uint8_t)part }, 1))
			return false;
	}
	fcntl(outlet->fds[OUTLET_MAIN], F_SETPIPE_SZ, PIPE_SIZE);
	/* Less than any dump, so the JVM cannot get to appending before outlet_empty_side(). */
	fcntl(outlet->fds[OUTLET_SIDE], F_SETPIPE_SZ, 1);
	return target_create_file(outlet->target, folder, EMPTY_NAME, "");
}

struct error *outlet_open(struct outlet *outlet, const struct target *target, enum outlet_kind kind)
{
	uint64_t id = wait_now_ns();

	if (getrandom(&id, sizeof(id), GRND_NONBLOCK) < 0)
		id ^= (uint64_t)getpid() << 40;
	outlet->target = target;
	outlet->kind = kind;
	outlet->name = mem_printf("sideflame-heap-%016" PRIx64, id);
	outlet->path = mem_printf(JVM_TMPDIR "/%s/%s", outlet->name, part_names[OUTLET_MAIN]);
	outlet->tmp = target_open_path(target, JVM_TMPDIR);
	if (outlet->tmp < 0)
		return error_os(errno, "cannot open its " JVM_TMPDIR);
	TRY(start_guard(outlet));
	SCOPED(fd_close) int folder = acquire(make_folder, (struct job){ outlet });

	if (folder < 0 || (kind != OUTLET_FILE && !make_pipes(outlet, folder)))
		return error_os(errno, "cannot prepare a folder for the dump in its " JVM_TMPDIR);
	return NULL;
}

bool outlet_keep(struct outlet *outlet)
{
	put_off_kill(outlet);
	outlet->watch->progress++;
	return !outlet->watch->is_abandoned;
}

void outlet_take_file(struct outlet *outlet)
{
	if (outlet->fds[OUTLET_MAIN] < 0)
		outlet->fds[OUTLET_MAIN] = acquire(take_file, (struct job){ outlet });
}

struct error *outlet_empty_side(struct outlet *outlet)
{
	if (!perform(empty_side, (struct job){ outlet }))
		return error_os(errno, "cannot rename a file in its " JVM_TMPDIR);
	fcntl(outlet->fds[OUTLET_SIDE], F_SETPIPE_SZ, PIPE_SIZE);
	return NULL;
}

static void end_guard(struct outlet *outlet, bool is_finished)
{
	if (!outlet->guard.pid)
		return;
	perform(remove_folder, (struct job){ outlet });
	if (is_finished)
		fd_send(outlet->guard.channel, -1, &(uint8_t){ FINISHED }, 1);
	child_finish(&outlet->guard);
	if (outlet->has_timer)
		timer_delete(outlet->timer);
	outlet->has_timer = false;
	hold_suspension(false);
}

void outlet_finish(struct outlet *outlet)
{
	end_guard(outlet, true);
}

void outlet_deinit(struct outlet *outlet)
{
	end_guard(outlet, false);
	for (size_t part = 0; part < OUTLET_PARTS; part++)
		fd_close(&outlet->fds[part]);
	fd_close(&outlet->tmp);
	if (outlet->watch)
		munmap(outlet->watch, sizeof(*outlet->watch));
	free(outlet->name);
	free(outlet->path);
}
