/* proc.c: the engine that reads sleeping threads' stacks through /proc, and does nothing else. */
#include "base/wait.h"
#include "format/reader.h"
#include "source/sampling/run.h"
#include "source/sampling/snapshot.h"

#define LOOKS 3
#define LOOK_NS (3 * NS_PER_MS)

/* A runtime that is stopped will not answer, but a perf map may still have its names. */
#define HALTED_TIMEOUT_NS (50 * NS_PER_MS)

static bool is_halted(const struct target *target)
{
	SCOPED(diagnosis_deinit) struct diagnosis diagnosis = { 0 };

	return diagnose_halted(&diagnosis, target);
}

static void look_for_runner(void *context, const struct target *target, pid_t tid)
{
	bool *is_found = context;
	unsigned looks = 0;

	while (!*is_found && thread_state(target, tid) == 'R' && !(*is_found = ++looks == LOOKS))
		wait_for(-1, 0, wait_now_ns() + LOOK_NS);
}

/* Only another engine can see where a thread runs. */
static enum engine_fit fit(const struct subject *subject, const struct recording *recording)
{
	SCOPED(diagnosis_deinit) struct diagnosis diagnosis = { 0 };
	bool has_runner = false;

	if (!subject->process || !recording || !recording->is_snapshot)
		return ENGINE_UNFIT;
	if (snapshot_diagnose(&diagnosis, subject->process->target))
		return ENGINE_ON_REQUEST;
	threads_each(subject->process->target, look_for_runner, &has_runner);
	return has_runner && !is_halted(subject->process->target) ? ENGINE_ON_REQUEST : ENGINE_FIT;
}

static void diagnose(const struct process *process, uint64_t timeout_ns, struct diagnosis *d)
{
	(void)timeout_ns;
	snapshot_diagnose(d, process->target);
}

static struct error *take_snapshot(const struct request *request, struct feed **feed_out)
{
	const struct target *target = request->subject->process->target;
	struct recording own = *request->recording;
	const struct request brief = { request->engine, request->subject, &own };
	SCOPED(sampling_run_deinit) struct sampling_run run = { 0 };

	(void)feed_out;
	own.timeout_ns = is_halted(target) ? HALTED_TIMEOUT_NS : own.timeout_ns;
	sampling_run_init(&run, &brief, NULL, target);
	run.sampler.library.is_momentary = true;
	if (snapshot_diagnose(request->diagnosis, target))
		return error_create(ERROR_REFUSED, "its stacks cannot be read");
	TRY(sampling_run_attach(&run));
	sampling_run_begin(&run, 0);
	uint64_t now_ns = wait_now_ns();

	snapshot_take(&run.sampler, now_ns);
	sampler_settle(&run.sampler, now_ns);
	return sampler_finish(&run.sampler);
}

const struct engine proc_engine = {
	.name = "proc",
	.summary = "the stacks of sleeping and stopped threads, with managed and native frames",
	.format = &nettrace_format,
	.sees_only_sleepers = true,
	.fit = fit,
	.diagnose = diagnose,
	.open = take_snapshot,
};
