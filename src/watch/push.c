#include "watch/push.h"

#include "base/fd.h"
#include "base/units.h"
#include "base/wait.h"
#include "watch/push_request.h"
#include "watch/receiver.h"
#include "watch/sender.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>
#include <xxhash.h>

#define FAREWELL_NS (5 * NS_PER_S)

static const char *const extensions[] = { PUSH_EXTENSION, NULL };

/* Each receiver has its own, so that no profile goes where it was not meant to. */
static char *default_spool(const struct push_options *options)
{
	const char *service = getenv("STATE_DIRECTORY"), *state = getenv("XDG_STATE_HOME");
	const char *tenant = options->tenant ?: "", *home = getenv("HOME");
	uint64_t receiver = XXH3_64bits_withSeed(options->url, strlen(options->url),
						 XXH3_64bits(tenant, strlen(tenant)));

	if (service && *service)
		return mem_printf("%.*s/spool-%016" PRIx64, (int)strcspn(service, ":"), service,
				  receiver);
	if (state && *state)
		return mem_printf("%s/sideflame/spool-%016" PRIx64, state, receiver);
	return mem_printf("%s/.local/state/sideflame/spool-%016" PRIx64, home ?: "", receiver);
}

static void end_sender(struct push *push, uint64_t patience_ns)
{
	if (push->sender.channel < 0)
		return;
	shutdown(push->sender.channel, SHUT_WR);
	/* While its end is open, the pid is still its own. */
	if (wait_for(push->sender.channel, POLLIN, wait_now_ns() + patience_ns) != WAIT_READY)
		kill(push->sender.pid, SIGKILL);
	child_finish(&push->sender);
}

static struct error *start_sender(struct push *push)
{
	char problem[1000] = "the sender ended at once";

	/* It outlasts an interrupt, to send the last profiles. */
	TRY(child_start(
		&(struct child_policy){ "sf-sender", CHILD_OUR_GROUP, SIGKILL, CHILD_MESSAGES,
					CHILD_KEEPS(STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO) },
		&push->sender));
	if (!push->sender.pid) {
		wait_catch_interrupts();
		sender_run(push, push->sender.channel);
		_exit(0);
	}
	fd_read(push->sender.channel, problem, sizeof(problem) - 1);
	fcntl(push->sender.channel, F_SETFL, O_NONBLOCK);
	return *problem ? error_create(ERROR_FAILED, "%s", problem) : NULL;
}

static struct error *take_spool(struct push *push)
{
	const struct push_options *options = push->options;

	push->spool_path = options->spool ? mem_strdup(options->spool) : default_spool(options);
	push->spool = (struct retention){ push->spool_path, extensions, push->journal,
					  "--spool-size", UINT64_MAX };
	TRY(error_wrap(retention_open(&push->spool), "no spool (see --spool)"));
	push->lock = open(push->spool_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (flock(push->lock, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
		return error_create(ERROR_FAILED,
				    "another watch uses the spool %s; give each its own --spool",
				    push->spool_path);
	/* What an earlier run has left is only counted, since it may be about to be accepted. */
	retention_review(&push->spool);
	push->spool.max_size = options->spool_size;
	return NULL;
}

struct error *push_start(struct push *push, const struct push_options *options,
			 struct journal *journal)
{
	void *shared = mmap(NULL, sizeof(*push->counts), PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (shared == MAP_FAILED)
		return error_os(errno, "cannot map memory");
	push->options = options;
	push->journal = journal;
	push->counts = shared;
	TRY(receiver_check(options));
	TRY(take_spool(push));
	return start_sender(push);
}

/* Tell the sender that there is more: in the spool, or in @file unless that is -1. */
static struct error *wake_sender(struct push *push, int file)
{
	if (fd_send(push->sender.channel, file, "", 1) || errno == EAGAIN || errno == ETOOMANYREFS)
		return NULL;
	journal_warn(
		push->journal,
		error_create(ERROR_FAILED,
			     "the process that sends profiles has died, and is started again"));
	end_sender(push, 0);
	TRY(start_sender(push));
	fd_send(push->sender.channel, file, "", 1);
	return NULL;
}

struct error *push_profile(struct push *push, uint64_t unix_ns, const struct buffer *labels,
			   enum sample_kind kind, const struct buffer *profile)
{
	SCOPED(mem_drop)
	char *extension = mem_printf(".%s" PUSH_EXTENSION, sample_kinds[kind].name);
	SCOPED(buffer_deinit) struct buffer request = { 0 };
	SCOPED(fd_close) int file = -1;
	uint64_t evicted = push->spool.evicted;

	push_request_encode(&request, labels, kind, profile);
	struct error *err = retention_put(&push->spool, unix_ns, labels,
					  kind == SAMPLE_CPU ? PUSH_EXTENSION : extension,
					  &request);

	if (push->spool.evicted > evicted)
		journal_warn(push->journal,
			     error_create(ERROR_FAILED,
					  "the spool is full, so its oldest profiles are dropped"));
	if (journal_warn(push->journal, error_wrap(err, "pushing from memory"))) {
		file = memfd_create("sideflame-push", MFD_CLOEXEC);
		if (file < 0 || !fd_write_all(file, request.data, request.size))
			return error_os(errno, "cannot put a profile in memory");
		push->counts->unspooled++;
	}
	return wake_sender(push, file);
}

struct error *push_finish(struct push *push)
{
	if (!push->counts)
		return NULL;
	end_sender(push, FAREWELL_NS);
	retention_log_removals(&push->spool);
	SCOPED(stored_list_deinit) stored_list left = retention_list(&push->spool);
	const struct push_counts *counts = push->counts;
	uint64_t lost = push->spool.evicted + counts->unspooled - counts->unspooled_accepted;

	if (left.count)
		journal_note(push->journal, "Profiles that wait in %s for the next run: %zu",
			     push->spool_path, left.count);
	if (lost)
		return error_create(ERROR_FAILED,
				    "profiles that were lost, since the spool had no room: %s",
				    units_count(lost).text);
	if (counts->rejected && !counts->accepted)
		return error_create(ERROR_FAILED, "%s has refused every profile",
				    push->options->url);
	return NULL;
}

void push_deinit(struct push *push)
{
	end_sender(push, 0);
	if (push->counts)
		munmap(push->counts, sizeof(*push->counts));
	fd_close(&push->lock);
	free(push->spool_path);
}
