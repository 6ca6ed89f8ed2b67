/* perf.c: the engine that has the kernel sample a process, and why the kernel may refuse. */
#include "base/fd.h"
#include "format/reader.h"
#include "source/eventpipe/diagnose.h"
#include "source/mono/module.h"
#include "source/perf/recorder.h"
#include "source/perf/source.h"
#include "source/sampling/run.h"
#include "source/sampling/snapshot.h"
#include "symbols/cpu.h"
#include "target/access.h"
#include "target/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static enum engine_fit fit(const struct subject *subject, const struct recording *recording)
{
	return subject->port || (recording && !recording_suits_sampling(recording, subject)) ?
		       ENGINE_UNFIT :
		       ENGINE_FIT;
}

static long paranoia(void)
{
	SCOPED(buffer_deinit) struct buffer text = { 0 };

	fd_read_file(AT_FDCWD, "/proc/sys/kernel/perf_event_paranoid", &text);
	return strtol(buffer_text(&text), NULL, 10);
}

/* The kernel says EACCES for itself; the usual seccomp profiles say EPERM or ENOSYS. */
static bool diagnose_system(struct diagnosis *d)
{
	int os_errno = perf_probe(NULL, false);

	if (!CPU_IS_KNOWN)
		return diagnosis_blame(d, "architecture",
				       "sideflame walks stacks only on x86-64 and arm64");
	if (!os_errno)
		return false;
	if (os_errno != EACCES && credentials_of_self().seccomp_filters)
		return diagnosis_blame(d, "seccomp",
				       "sideflame's seccomp profile refuses perf events") &&
		       diagnosis_advise_capability(d, "PERFMON", NULL);
	if (os_errno == EACCES && paranoia() > 2)
		return diagnosis_blame(d, "perf-paranoid", "kernel.perf_event_paranoid is %ld",
				       paranoia()) &&
		       diagnosis_advise_capability(d, "SYS_ADMIN",
						   "set kernel.perf_event_paranoid=2");
	if (os_errno == EACCES || os_errno == EPERM)
		return diagnosis_blame(d, "access-denied",
				       "a security module, such as SELinux, refuses perf events");
	return diagnosis_blame(d, "no-perf-events", "this kernel has no usable perf events (%s)",
			       strerror(os_errno));
}

static bool diagnose_target(struct diagnosis *d, const struct target *target)
{
	int os_errno = perf_probe(target, false);
	SCOPED(fd_close) int maps = target_open_proc(target, "maps");

	if (!os_errno && maps >= 0)
		return diagnose_halted(d, target);
	return diagnose_credentials(d, target) ||
	       diagnosis_blame(d, "access-denied", "the process cannot be sampled (%s)",
			       strerror(os_errno ?: EACCES));
}

/* @process is NULL for a command. */
static bool diagnose_refusal(struct diagnosis *d, const struct process *process)
{
	SCOPED(diagnosis_deinit) struct diagnosis system = { 0 };

	if (!process)
		return diagnose_system(d);
	bool is_self = process->target->pid == getpid();

	if ((is_self || diagnose_system(&system)) && diagnose_mistaken(d, process))
		return true;
	if (is_self)
		return diagnosis_blame(d, "not-managed", "that process is sideflame itself");
	return diagnose_system(d) || diagnose_target(d, process->target) ||
	       (process->runtime.has_jvm_attach &&
		diagnose_memory(d, process->target,
				"the JVM's memory, which has its methods' names"));
}

static void diagnose(const struct process *process, uint64_t timeout_ns, struct diagnosis *d)
{
	SCOPED(diagnosis_deinit) struct diagnosis names = { 0 };

	if (diagnose_refusal(d, process))
		return;
	if (process->runtime.reports_jit_code)
		eventpipe_diagnose(process, timeout_ns, &names);
	SCOPED(mem_drop) char *mono = mono_module_warning(process);

	if (mono)
		diagnosis_blame(d, NULL, "%s", mono);
	else if (names.cause)
		diagnosis_blame(d, NULL, "managed frames will have no names, since %s",
				names.detail);
	else if (perf_probe(process->target, true))
		diagnosis_blame(
			d, NULL,
			"only user frames, and no -e wall: the kernel's part takes CAP_PERFMON");
}

static struct error *open_feed(const struct request *request, struct feed **feed_out)
{
	const struct subject *subject = request->subject;
	const struct recording *recording = request->recording;
	struct diagnosis *d = request->diagnosis;
	const struct target *target = subject_target(subject);

	TRY(sampling_check_interval(recording));
	if (diagnose_refusal(d, subject->process) ||
	    (recording->is_snapshot && snapshot_diagnose(d, target)))
		return error_create(ERROR_REFUSED, "the perf engine cannot record");
	bool with_kernel = !perf_probe(target, true);
	const struct sample_kind_info *kind = &sample_kinds[recording->kind];

	if (!with_kernel && (perf_follows_waits(recording) || kind->perf.needs_kernel)) {
		diagnosis_blame(d, "missing-capability",
				"the kernel tells of context switches only with privilege");
		diagnosis_advise_capability(d, "PERFMON", "set kernel.perf_event_paranoid=1");
		return error_create(ERROR_REFUSED, "the perf engine cannot record %s",
				    kind->perf.needs_kernel ? kind->measure : "waits");
	}
	if (kind->origin == ORIGIN_PERF && perf_probe_event(kind)) {
		diagnosis_blame(d, "no-perf-events",
				"this machine cannot sample %s, as is usual for virtual machines",
				kind->measure);
		return error_create(ERROR_REFUSED, "the perf engine cannot record %s",
				    kind->measure);
	}
	return perf_open_feed(request, with_kernel, feed_out);
}

const struct engine perf_engine = {
	.name = "perf",
	.summary = "true CPU time, with managed, native and kernel frames",
	.format = &nettrace_format,
	.counts_perf_events = true,
	.sees_kernel = true,
	.fit = fit,
	.diagnose = diagnose,
	.open = open_feed,
};
