/* agent.c: the engine that has a small library in the process capture its stacks. */
#include "format/reader.h"
#include "source/agent/load.h"
#include "source/agent/recorder.h"

static enum engine_fit fit(const struct subject *subject, const struct recording *recording)
{
	const struct process *process = subject->process;

	if (!process)
		return ENGINE_UNFIT;
	if (!recording)
		return process->runtime.is_managed ? ENGINE_FIT : ENGINE_UNFIT;
	if (!recording_suits_sampling(recording, subject))
		return ENGINE_UNFIT;
	return process->runtime.loads_agent ? ENGINE_FIT : ENGINE_ON_REQUEST;
}

const struct engine agent_engine = {
	.name = "agent",
	.summary = "true CPU time, with managed and native frames, by loading a small library",
	.format = &nettrace_format,
	.loads_agent = true,
	.fit = fit,
	.diagnose = agent_diagnose,
	.open = agent_open,
};
