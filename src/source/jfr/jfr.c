/* jfr.c: the engine that has a JVM record itself with Flight Recorder. */
#include "base/fd.h"
#include "base/text.h"
#include "format/reader.h"
#include "protocol/jvm/attach.h"
#include "protocol/jvm/attach_check.h"
#include "source/jfr/budget.h"
#include "source/jfr/recorder.h"
#include "target/cost.h"

#include <errno.h>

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
		diagnosis_suggest(
			d,
			"it serves one tool at a time: end any that is stuck, or try a longer --timeout");
	} else if (err && err->os_errno == EMFILE) {
		diagnose_cost(d, target, "attaching", &(struct cost){ .descriptors = 1 });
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

static bool is_jvm(const struct runtime *runtime)
{
	return runtime->has_jvm_attach;
}

static struct error *open_feed(const struct request *request, struct feed **feed_out)
{
	struct subject *subject = request->subject;
	const struct recording *recording = request->recording;

	if (recording->interval_ns &&
	    (recording->kind == SAMPLE_ALLOC || recording->kind == SAMPLE_EXCEPTION))
		recording_notice(recording, true, "the interval is ignored for -e %s",
				 sample_kinds[recording->kind].name);
	if (!subject_target(subject))
		TRY(subject_launch(subject, is_jvm, "a JVM", recording->timeout_ns));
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
