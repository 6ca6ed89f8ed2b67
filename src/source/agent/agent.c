/* agent.c: the engine that has a small library in the process capture its stacks. */
#include "base/units.h"
#include "format/reader.h"
#include "source/agent/load.h"
#include "source/agent/recorder.h"

#define MIN_INTERVAL_NS (NS_PER_MS / 5)
#define MAX_INTERVAL_NS NS_PER_S

static enum engine_fit fit(const struct subject *subject, const struct recording *recording)
{
	const struct process *process = subject->process;

	if (!process)
		return ENGINE_UNFIT;
	if (!recording)
		return process->runtime.kind ? ENGINE_FIT : ENGINE_UNFIT;
	if (recording->forbids_agent || !recording_suits_sampling(recording, subject))
		return ENGINE_UNFIT;
	return agent_is_loadable(process) ? ENGINE_FIT : ENGINE_ON_REQUEST;
}

static struct error *record(struct subject *subject, const struct recording *recording,
			    struct diagnosis *diagnosis, bool *has_ended_out)
{
	uint64_t interval_ns = recording->interval_ns ?: AGENT_DEFAULT_INTERVAL_NS;

	if (interval_ns < MIN_INTERVAL_NS || interval_ns > MAX_INTERVAL_NS)
		return error_create(ERROR_USAGE,
				    "the interval must be from 200us (5000hz) to 1s, not %s",
				    units_time(interval_ns).text);
	return agent_record(subject, recording, diagnosis, has_ended_out);
}

const struct engine agent_engine = {
	.name = "agent",
	.summary = "true CPU time, with managed and native frames, by loading a small library",
	.format = &nettrace_format,
	.fit = fit,
	.diagnose = agent_diagnose,
	.record = record,
};
