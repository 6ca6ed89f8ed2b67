/* jcmd.c: the engine that asks a JVM for its own thread dump. */
#include "format/reader.h"
#include "protocol/jvm/attach.h"
#include "source/engine.h"
#include "source/jfr/virtual_threads.h"
#include "target/cost.h"

#define MEMORY_PER_THREAD (32 * KIB) /* the JVM builds the whole text before it sends any */

static enum engine_fit fit(const struct subject *subject, const struct recording *recording)
{
	return recording && recording->is_snapshot && subject->process &&
			       subject->process->runtime.has_jvm_attach ?
		       ENGINE_FIT :
		       ENGINE_UNFIT;
}

static bool diagnose_dump_cost(struct diagnosis *d, const struct target *target)
{
	return diagnose_cost(
		d, target, "a thread dump",
		&(struct cost){ .memory = jvm_thread_count(target) * MEMORY_PER_THREAD });
}

static void diagnose(const struct process *process, uint64_t timeout_ns, struct diagnosis *d)
{
	(void)timeout_ns;
	if (!diagnose_halted(d, process->target))
		jvm_diagnose_attach(d, process->target);
}

static struct error *take_dump(const struct request *request, struct feed **feed_out)
{
	const struct recording *recording = request->recording;
	const struct target *target = request->subject->process->target;
	SCOPED(buffer_deinit) struct buffer reply = { 0 };

	(void)feed_out;
	if (diagnose_halted(request->diagnosis, target))
		return error_create(ERROR_REFUSED, "cannot attach to it");
	TRY(jvm_attach(target, recording->timeout_ns, request->diagnosis));
	/* With -l, the JVM would stay paused while it searched its whole heap for locks. */
	TRY(jvm_command(target, recording->timeout_ns, &reply, "Thread.print"));
	if (recording->wants_waits)
		virtual_threads_append(target, recording->timeout_ns, &reply);
	return recording->write(recording->context, reply.data, reply.size);
}

const struct engine jcmd_engine = {
	.name = "jcmd",
	.summary = "the JVM's own thread dump: Java frames, locks and their owners",
	.format = &thread_dump_format,
	.sees_only_managed = true,
	.fit = fit,
	.diagnose = diagnose,
	.diagnose_cost = diagnose_dump_cost,
	.open = take_dump,
};
