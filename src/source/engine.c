#include "source/engine.h"

#include "base/wait.h"

#define LAUNCH_POLL_NS (5 * NS_PER_MS)
#define POLLS_PER_SEARCH 10

/* Most often it is the command itself. A search of its descendants reads all of /proc. */
static bool find_launched(struct subject *subject, bool (*wanted)(const struct runtime *),
			  bool searches)
{
	SCOPED(process_list_deinit) process_list list = { 0 };
	SCOPED(target_drop) struct target *target = NULL;

	if (error_ignore(target_open(subject->launch.pid, &target)))
		return false;
	struct runtime runtime = runtime_identify(target, false);

	if (wanted(&runtime))
		process_init(&subject->launched, MOVE(target));
	else if (searches)
		error_ignore(
			discover(&(struct selector){ .ancestor = subject->launch.pid }, &list));
	VEC_EACH (process, &list)
		if (!subject->launched.target && wanted(&process->runtime))
			process_init(&subject->launched, MOVE(process->target));
	return subject->launched.target;
}

struct error *subject_launch(struct subject *subject, bool (*wanted)(const struct runtime *),
			     const char *what, uint64_t timeout_ns)
{

	uint64_t deadline_ns = wait_now_ns() + timeout_ns;

	TRY(launch_start(&subject->launch, subject->command, NULL, NULL));
	for (unsigned poll = 1; !find_launched(subject, wanted, poll % POLLS_PER_SEARCH == 0);
	     poll++) {
		if (wait_interrupts() ||
		    wait_for(-1, 0, wait_now_ns() + LAUNCH_POLL_NS) == WAIT_INTERRUPTED)
			return error_create(ERROR_INTERRUPTED, "interrupted while waiting for %s",
					    what);
		if (launch_wait(&subject->launch, 0))
			return launch_too_short(&subject->launch, what);
		if (wait_now_ns() >= deadline_ns)
			return error_create(
				ERROR_TIMEOUT,
				"timed out while waiting for %s to start %s; --timeout waits longer",
				subject->command[0], what);
	}
	subject->process = &subject->launched;
	return NULL;
}

static bool wants_runtime_samples(const struct recording *recording)
{
	for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++)
		if (sample_kind_is_from_runtime(kind) && recording_wants(recording, kind))
			return true;
	return false;
}

static bool is_managed(const struct runtime *runtime)
{
	return runtime->is_managed;
}

struct error *subject_launch_managed(struct subject *subject, uint64_t timeout_ns)
{
	return subject->process ?
		       NULL :
		       subject_launch(subject, is_managed, "a .NET runtime or a JVM", timeout_ns);
}

void recording_set_kinds(struct recording *recording, unsigned kinds)
{
	recording->is_profile = true;
	recording->kinds = kinds;
	/* A recording of wall-clock time has the CPU time too. */
	recording->kind = kinds & 1U << SAMPLE_WALL ? SAMPLE_WALL : __builtin_ctz(kinds);
	recording->wants_summary_events = wants_runtime_samples(recording) && kinds & (kinds - 1);
}

bool recording_wants_events(const struct recording *recording)
{
	return recording->wants_requests || wants_runtime_samples(recording);
}

bool recording_suits_sampling(const struct recording *recording, const struct subject *subject)
{
	const struct runtime *runtime = subject->process ? &subject->process->runtime : NULL;

	return recording->is_profile && !sample_kind_is_from_runtime(recording->kind) &&
	       (!recording_wants_events(recording) || !runtime || runtime->has_eventpipe ||
		runtime->has_jvm_attach);
}

void recording_notice(const struct recording *recording, bool is_warning, const char *format, ...)
{
	SCOPED(mem_drop) char *text = MEM_PRINTF_ARGUMENTS(format);

	recording->notice(recording->context, is_warning, text);
}

void recording_note_attached(const struct recording *recording, const struct process *process)
{
	const struct target *target = process->target;

	/* The recording has the second. */
	if (target->inner_pid != target->pid)
		recording_notice(recording, false,
				 "Attached to %s (pid %d, which is %d in its container)",
				 process->name, target->pid, target->inner_pid);
	else
		recording_notice(recording, false, "Attached to %s (pid %d)", process->name,
				 target->pid);
}
