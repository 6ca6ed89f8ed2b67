#include "source/jfr/guard.h"

#include "base/fd.h"
#include "base/wait.h"
#include "source/jfr/reserve.h"
#include "source/jfr/session.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

/* The guard has nobody waiting for it, so it can outlast a long pause of the JVM. */
#define TIMEOUTS 12
#define TICK_NS (100 * NS_PER_MS)
#define EXPOSED_TICK_NS NS_PER_MS
#define STALL_NS (1500 * NS_PER_MS)

enum message { SAFE, EXPOSED, RELEASED };

/* A process that records wakes several times a second, so its CPU time never stands still. */
struct progress {
	pid_t pid;
	uint64_t cpu_ns, changed_ns;
};

static bool has_stalled(struct progress *progress)
{
	clockid_t clock;
	uint64_t cpu_ns = progress->pid && !clock_getcpuclockid(progress->pid, &clock) ?
				  wait_clock_ns(clock) :
				  0;

	/* A clock that is missing, or counts in whole ticks as under gVisor, proves nothing. */
	if (cpu_ns != progress->cpu_ns || cpu_ns % NS_PER_MS == 0)
		*progress = (struct progress){ progress->pid, cpu_ns, wait_now_ns() };
	return wait_now_ns() - progress->changed_ns >= STALL_NS;
}

static void stop_recordings(struct jfr_session *session)
{
	for (size_t slot = 0; slot < JFR_SLOTS; slot++)
		error_ignore(jfr_session_stop(session, slot));
}

static _Noreturn void run(struct jfr_session *session, int channel, struct ballast *ballast,
			  pid_t parent, pid_t client)
{
	_Atomic unsigned *suspensions = session->guard.suspensions;
	struct progress of_parent = { parent }, of_client = { client };
	char message = SAFE;

	session->timeout_ns *= TIMEOUTS;
	for (;;) {
		struct pollfd fds[] = { { channel, POLLIN, 0 },
					{ ballast->parent.news, POLLIN, 0 },
					{ ballast->repository.news, POLLIN, 0 } };
		int repository = -1;
		uint64_t tick_ns = message == EXPOSED && *suspensions % 2 == 0 ? EXPOSED_TICK_NS :
										 TICK_NS;

		wait_poll(fds, ARRAY_SIZE(fds), wait_now_ns() + tick_ns);
		ballast_tend(ballast, session->target);
		if (fds[0].revents && fd_receive(channel, &message, 1, &repository) != 1)
			break;
		if (message == RELEASED)
			_exit(0);
		if (repository >= 0)
			ballast_watch(ballast, session->target, repository);
		bool is_stalled = has_stalled(&of_parent);

		is_stalled |= has_stalled(&of_client);
		if (is_stalled != *suspensions % 2 && ++*suspensions % 2)
			stop_recordings(session);
	}
	ballast_deinit(ballast);
	stop_recordings(session);
	jfr_session_remove_files(session);
	_exit(0);
}

struct error *jfr_guard_start(struct jfr_session *session, struct ballast *ballast, pid_t client)
{
	struct jfr_guard *guard = &session->guard;
	void *shared = mmap(NULL, sizeof(*guard->suspensions), PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pid_t self = getpid();
	const struct child_policy policy = { "sf-guard", CHILD_OWN_SESSION, 0, CHILD_MESSAGES,
					     CHILD_KEEPS(session->folder, session->target->proc_fd,
							 ballast->fd, ballast->parent.folder,
							 ballast->parent.news) };

	if (shared == MAP_FAILED)
		return error_os(errno, "cannot map memory");
	guard->suspensions = shared;
	TRY(child_start(&policy, &guard->child));
	if (!guard->child.pid)
		run(session, guard->child.channel, ballast, self, client);
	return NULL;
}

static bool tell(const struct jfr_guard *guard, enum message message)
{
	return guard->child.pid > 0 && send(guard->child.channel, &(char){ (char)message }, 1,
					    MSG_DONTWAIT | MSG_NOSIGNAL) == 1;
}

void jfr_guard_show_repository(const struct jfr_guard *guard, int folder)
{
	fd_send(guard->child.channel, folder, &(char){ EXPOSED }, 1);
}

void jfr_guard_alert(const struct jfr_guard *guard, bool is_exposed)
{
	tell(guard, is_exposed ? EXPOSED : SAFE);
}

void jfr_guard_deinit(struct jfr_guard *guard, bool has_work)
{
	if (!guard->suspensions)
		return;
	if (!has_work && tell(guard, RELEASED))
		child_finish(&guard->child);
	fd_close(&guard->child.channel);
	munmap((void *)guard->suspensions, sizeof(*guard->suspensions));
}
