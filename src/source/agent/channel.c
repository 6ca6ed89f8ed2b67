#include "source/agent/channel.h"

#include "base/fd.h"
#include "base/units.h"
#include "base/wait.h"
#include "calls.h"
#include "symbols/walk.h"
#include "target/access.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#define STAT_START_STACK 28

static void unmap_ring(struct agent_channel *channel)
{
	if (channel->ring)
		munmap(channel->ring, channel->mapped_size);
	channel->ring = NULL;
	channel->blocks = NULL;
}

void agent_channel_deinit(struct agent_channel *channel)
{
	fd_close(&channel->socket);
	fd_close(&channel->memory_fd);
	unmap_ring(channel);
}

/* Where the runtime has its own socket, and so can write. */
char *agent_socket_path(const struct process *process, const char *name)
{
	SCOPED(mem_drop) char *folder = target_tmpdir(process->target);

	return mem_printf("%s/.%s", process->runtime.has_jvm_attach ? "/tmp" : folder, name);
}

bool agent_diagnose_forbidden(struct diagnosis *d, size_t answer)
{
#define NAME(name, ...) #name,
	static const char *const calls[] = { AGENT_CALLS(NAME) AGENT_HOOK_CALLS(NAME) };
	size_t index = answer - AGENT_FORBIDDEN_CALL;

	return diagnosis_blame(d, "seccomp",
			       "the process's seccomp filter forbids %s, which the agent needs",
			       index < ARRAY_SIZE(calls) ?
				       calls[index] :
				       "a child process in which to try its system calls") &&
	       diagnosis_advise(
		       d,
		       mem_strdup("use --no-agent, or allow that call and restart the application"),
		       NULL, NULL);
}

bool agent_diagnose_problem(struct diagnosis *d, enum agent_problem problem, uint32_t code)
{
	const char *reason = strerror((int)code);

	switch (problem) {
	case AGENT_BUSY:
		return diagnosis_blame(d, AGENT_BUSY_CAUSE,
				       "its agent is serving another sideflame") &&
		       diagnosis_advise(d, mem_strdup("wait for that one to end"), NULL, NULL);
	case AGENT_SIGNAL_TAKEN:
		return diagnosis_blame(
			d, "signal-taken",
			"something in the process handles SIGURG, such as another profiler or a "
			"Go library, and the agent will not displace it");
	case AGENT_NO_MEMORY_FILE:
		return diagnosis_blame(
			d, "not-dumpable",
			"the process cannot open its own /proc/self/mem (%s), as when it has changed "
			"its user or its program has file capabilities",
			reason);
	case AGENT_NO_RING:
		return diagnosis_blame(d, "agent-failed", "the agent cannot map its buffer (%s)",
				       reason);
	case AGENT_NO_TIMERS:
		return diagnosis_blame(
			d, "no-timers",
			"the process cannot create timers (%s): its seccomp profile or its limit on "
			"pending signals forbids it",
			reason);
	case AGENT_HOOKS_FORBIDDEN:
		return agent_diagnose_forbidden(d, code);
	case AGENT_UNHOOKABLE:
		return diagnosis_blame(
			d, "agent-failed",
			"malloc cannot be hooked in a program that is not position-independent and "
			"takes the address of such a function");
	default:
		return diagnosis_blame(
			d, "agent-failed",
			"the JVM would not have its code recompiled (JVMTI error %u)", code);
	}
}

static struct error *receive(struct agent_channel *channel, struct diagnosis *diagnosis,
			     struct agent_reply *reply, int *fd_out)
{
	enum wait_result result =
		wait_for(channel->socket, POLLIN, wait_now_ns() + channel->timeout_ns);

	if (result == WAIT_INTERRUPTED)
		return error_create(ERROR_INTERRUPTED, "interrupted while waiting for the agent");
	if (result == WAIT_TIMEOUT)
		return error_create(ERROR_TIMEOUT, "the agent did not answer within %s",
				    units_time(channel->timeout_ns).text);
	if (fd_receive(channel->socket, reply, sizeof(*reply), fd_out) != sizeof(*reply))
		return error_create(ERROR_FAILED, "the agent hung up");
	if (!reply->problem)
		return NULL;
	agent_diagnose_problem(diagnosis, reply->problem, reply->code);
	return error_create(ERROR_REFUSED, "the agent refused");
}

struct error *agent_channel_open(struct agent_channel *channel, const struct process *process,
				 const char *name, struct diagnosis *diagnosis)
{
	SCOPED(mem_drop) char *path = agent_socket_path(process, name);
	SCOPED(fd_close) int file = target_open_path(process->target, path);
	uint64_t before_ns = wait_now_ns();
	struct agent_reply greeting = { 0 };
	struct statfs system;

	agent_channel_deinit(channel);
	channel->socket = file < 0 ? -1 : target_connect_as_user(process->target, file);
	if (channel->socket < 0 || socket_peer(channel->socket) != process->target->pid)
		return error_os(channel->socket >= 0 || errno == ECONNREFUSED ? ENOENT : errno,
				"cannot reach its agent at %s", path);
	TRY(receive(channel, diagnosis, &greeting, &channel->memory_fd));
	/* Reading any other kind of file might block for good. */
	if (fstatfs(channel->memory_fd, &system) || system.f_type != PROC_SUPER_MAGIC)
		return error_create(ERROR_BAD_INPUT, "the agent gave no access to its memory");
	uint64_t now_ns = wait_now_ns();

	/* The clocks differ only between time namespaces. */
	channel->clock_offset_ns = greeting.time_ns >= before_ns && greeting.time_ns <= now_ns ?
					   0 :
					   (int64_t)(now_ns - greeting.time_ns);
	return NULL;
}

static struct error *call(struct agent_channel *channel, const struct agent_request *request,
			  int fd, struct diagnosis *diagnosis)
{
	SCOPED(fd_close) int unwanted = -1;

	if (!fd_send(channel->socket, fd, request, sizeof(*request)))
		return error_create(ERROR_FAILED, "the agent hung up");
	return receive(channel, diagnosis, &(struct agent_reply){ 0 }, &unwanted);
}

struct error *agent_channel_call(struct agent_channel *channel, const struct agent_request *request,
				 struct diagnosis *diagnosis)
{
	return call(channel, request, -1, diagnosis);
}

struct error *agent_channel_start(struct agent_channel *channel, const struct target *target,
				  enum agent_timer timer, uint64_t interval_ns,
				  struct diagnosis *diagnosis)
{
	SCOPED(fd_close) int fd = memfd_create("sideflame-ring", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	SCOPED(buffer_deinit) struct buffer stat = { 0 };
	bool has_blocks = timer == AGENT_NATIVEMEM;
	size_t size = has_blocks ? AGENT_BLOCKS_OFFSET + sizeof(*channel->blocks) :
				   sizeof(*channel->ring);
	void *ring = MAP_FAILED;

	unmap_ring(channel);
	/* Its pages count against whoever makes them; and sealed, it can fault neither side. */
	if (fd >= 0 && !fallocate(fd, 0, 0, (off_t)size) &&
	    !fcntl(fd, F_ADD_SEALS, F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW))
		ring = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (ring == MAP_FAILED)
		return error_os(errno, "cannot make a buffer for the agent");
	channel->ring = ring;
	channel->blocks = has_blocks ? (void *)((char *)ring + AGENT_BLOCKS_OFFSET) : NULL;
	channel->mapped_size = size;
	channel->position = 0;
	channel->is_damaged = false;
	target_read_proc(target, "stat", &stat);
	return call(channel,
		    &(struct agent_request){
			    AGENT_START, timer, interval_ns,
			    strtoull(stat_field(stat.data, STAT_START_STACK), NULL, 10),
			    (uint64_t)getpagesize() },
		    fd, diagnosis);
}

/* It says nothing unasked. */
bool agent_channel_is_closed(const struct agent_channel *channel)
{
	return poll(&(struct pollfd){ channel->socket, POLLIN, 0 }, 1, 0) > 0;
}

const uint8_t *agent_channel_peek(struct agent_channel *channel, struct agent_record *record_out)
{
	const struct agent_record *shared =
		(void *)(channel->ring->data + channel->position % AGENT_RING_SIZE);

	if (channel->is_damaged ||
	    __atomic_load_n(&shared->seal, __ATOMIC_ACQUIRE) != channel->position + 1)
		return NULL;
	*record_out = *(const volatile struct agent_record *)shared;
	record_out->time_ns += (uint64_t)channel->clock_offset_ns;
	record_out->name[sizeof(record_out->name) - 1] = '\0';
	channel->is_damaged = record_out->size % sizeof(uint64_t) ||
			      record_out->size > AGENT_MAX_RECORD ||
			      record_out->size < sizeof(*shared) + record_out->stack_size +
							 record_out->objects_size ||
			      record_out->stack_size > AGENT_MAX_STACK ||
			      record_out->stack_size % sizeof(uint64_t) ||
			      record_out->kind >= AGENT_RECORD_KINDS ||
			      (record_out->kind == AGENT_ALLOCATED &&
			       (!channel->blocks || record_out->block > AGENT_BLOCKS ||
				record_out->function >= AGENT_FUNCTIONS)) ||
			      !record_out->tid || record_out->tid > INT32_MAX;
	return channel->is_damaged ? NULL : (const uint8_t *)(shared + 1);
}

void agent_channel_pass(struct agent_channel *channel, const struct agent_record *record)
{
	channel->position += record->size;
	__atomic_store_n(&channel->ring->tail, channel->position, __ATOMIC_RELEASE);
}

void agent_record_capture(const struct agent_record *record, const uint8_t *stack,
			  struct capture *capture_out)
{
	_Static_assert(sizeof(record->registers) == sizeof(capture_out->registers.value), "");
	static const char *const functions[AGENT_FUNCTIONS] = {
		"malloc",   "calloc", "realloc", "posix_memalign", "aligned_alloc",
		"memalign", "valloc", "mmap",	 "mremap"
	};
	struct registers *registers = &capture_out->registers;

	*capture_out = (struct capture){ .tid = record->tid,
					 .time_ns = record->time_ns,
					 .stack = stack,
					 .stack_size = record->stack_size,
					 .is_partial = record->stack_size == AGENT_MAX_STACK };
	if (record->unsearched != AGENT_NOT_PLANNED) {
		capture_out->objects = stack + record->stack_size;
		capture_out->objects_size = record->objects_size;
		capture_out->unsearched = record->unsearched;
	}
	registers->known = record->kind == AGENT_RAN ? ALL_REGISTERS :
						       REGISTER_BIT(CPU_SP) | REGISTER_BIT(CPU_IP);
	if (record->kind == AGENT_ALLOCATED) {
		registers->known |= REGISTER_BIT(CPU_FP);
		capture_out->callee = functions[record->function];
	}
	if (!record->registers[AGENT_IP])
		registers->known = 0;
	for (size_t i = 0; i < REGISTER_COUNT; i++)
		registers->value[i] = registers->known & REGISTER_BIT(i) ? record->registers[i] : 0;
}
