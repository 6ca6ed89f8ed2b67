/* jfr.c: the engine that has a JVM record itself with Flight Recorder. */
#include "base/fd.h"
#include "base/text.h"
#include "base/wait.h"
#include "format/reader.h"
#include "protocol/jvm/attach.h"
#include "protocol/jvm/attach_check.h"
#include "source/jfr/budget.h"
#include "source/jfr/recorder.h"

#include <errno.h>

#define POLL_NS (100 * NS_PER_MS)

static enum engine_fit fit(const struct subject *subject, const struct recording *recording)
{
	if (subject->port || (recording && recording->is_profile && recording->kind == SAMPLE_WALL))
		return ENGINE_UNFIT;
	if (subject->process)
		return subject->process->runtime.has_jvm_attach ? ENGINE_FIT : ENGINE_UNFIT;
	/* If the trace must be in its format, no other engine can take the command. */
	return (recording && recording->format) ||
			       !strcmp(text_basename(subject->command[0]), "java") ?
		       ENGINE_FIT :
		       ENGINE_ON_REQUEST;
}

static void diagnose_by_asking(struct diagnosis *d, const struct target *target,
			       uint64_t timeout_ns)
{
	SCOPED(buffer_deinit) struct buffer reply = { 0 };
	struct error *err = jvm_command(target, timeout_ns, &reply, "help");

	if (err && err->kind == ERROR_TIMEOUT) {
		diagnosis_blame(d, "not-responding",
				"the JVM does not answer on its attach socket");
		diagnosis_advise(
			d,
			mem_strdup(
				"it serves one tool at a time: end any that is stuck, or try a longer --timeout"),
			NULL, NULL);
	} else if (err && !diagnose_credentials(d, target)) {
		diagnosis_blame(d, "access-denied",
				"%s; it takes commands only from its own uid and gid",
				err->message);
	} else if (!err && !strstr(reply.data, "JFR.start")) {
		diagnosis_blame(d, "no-flight-recorder", "this JVM has no Flight Recorder");
	}
	error_destroy(err);
}

/* It sends no signal: a JVM that does not listen yet is judged by what can be seen of it. */
static void diagnose(const struct process *process, uint64_t timeout_ns, struct diagnosis *d)
{
	const struct target *target = process->target;
	SCOPED(fd_close) int fd = jvm_connect(target);
	int os_errno = fd < 0 ? errno : 0;

	fd_close(&fd);
	if (diagnose_halted(d, target) || jvm_diagnose_installation(d, target))
		return;
	if (!os_errno || os_errno == EAGAIN)
		diagnose_by_asking(d, target, timeout_ns);
	else
		jvm_diagnose_attach(d, target);
	if (!d->cause)
		jfr_diagnose_cost(d, target, timeout_ns, NULL);
}

static struct target *find_launched(pid_t ancestor)
{
	SCOPED(process_list_deinit) process_list list = { 0 };
	struct target *target = NULL;

	/* Most often it is the command itself, and then no other process need be looked at. */
	if (!error_ignore(target_open(ancestor, &target)) &&
	    runtime_identify(target, false).has_jvm_attach)
		return target;
	bool is_java = target && !strcmp(target->name, "java");

	target_close(target);
	if (!is_java)
		error_ignore(discover(&(struct selector){ 0 }, &list));
	VEC_EACH (process, &list)
		if (process->runtime.has_jvm_attach &&
		    pid_descends_from(process->target->pid, ancestor))
			return MOVE(process->target);
	return NULL;
}

static struct error *launch(struct subject *subject, const struct recording *recording)
{
	uint64_t deadline_ns = wait_now_ns() + recording->timeout_ns;

	TRY(launch_start(&subject->launch, subject->command, NULL, NULL));
	while (!(subject->found = find_launched(subject->launch.pid))) {
		if (launch_wait(&subject->launch, wait_now_ns() + POLL_NS))
			return error_create(ERROR_FAILED, JFR_TOO_SHORT);
		if (wait_interrupts())
			return error_create(ERROR_INTERRUPTED,
					    "interrupted while waiting for a JVM");
		if (wait_now_ns() >= deadline_ns)
			return error_create(
				ERROR_TIMEOUT,
				"the command has started no JVM; a longer --timeout waits longer");
	}
	return NULL;
}

static struct error *open_feed(const struct request *request, struct feed **feed_out)
{
	struct subject *subject = request->subject;
	const struct recording *recording = request->recording;

	if (recording->interval_ns &&
	    (recording->kind == SAMPLE_ALLOC || recording->kind == SAMPLE_EXCEPTION))
		recording_notice(recording, true, "the interval is ignored for -e %s",
				 sample_kinds[recording->kind].name);
	if (subject->command)
		TRY(launch(subject, recording));
	return jfr_open(request, feed_out);
}

const struct engine jfr_engine = {
	.name = "jfr",
	.summary =
		"Java stacks of running code, allocations, locks and exceptions, and the JVM's events",
	.format = &jfr_format,
	.fit = fit,
	.diagnose = diagnose,
	.open = open_feed,
};
