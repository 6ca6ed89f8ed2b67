/* agent.c: the engine that has a small library in the process capture its stacks. */
#include "base/fd.h"
#include "base/folder.h"
#include "format/reader.h"
#include "source/agent/load.h"
#include "source/agent/recorder.h"
#include "source/awaits/recorder.h"
#include "source/mono/launch.h"

#include <fcntl.h>

/* A script or a launcher may start anything. */
static bool may_load_agent(char **command)
{
	SCOPED(mem_drop) char *path = folder_find_program(command[0]);
	SCOPED(fd_close) int fd = path ? fd_open_regular(open(path, O_PATH | O_CLOEXEC)) : -1;
	const struct runtime *runtime = runtime_of_program(fd);

	return runtime ? runtime->loads_agent : !mono_is_command(command);
}

static enum engine_fit fit(const struct subject *subject, const struct recording *recording)
{
	const struct process *process = subject->process;

	if (subject->port)
		return ENGINE_UNFIT;
	if (!recording)
		return process->runtime.is_managed ? ENGINE_FIT : ENGINE_UNFIT;
	if (recording_wants(recording, SAMPLE_AWAIT))
		return awaits_fit(subject, recording);
	if (!recording_suits_sampling(recording, subject))
		return ENGINE_UNFIT;
	return (process ? process->runtime.loads_agent : may_load_agent(subject->command)) ?
		       ENGINE_FIT :
		       ENGINE_ON_REQUEST;
}

const struct engine agent_engine = {
	.name = "agent",
	.summary = "true CPU time, with managed and native frames, by loading a small library",
	.format = &nettrace_format,
	.loads_agent = true,
	.sees_awaits = true,
	.fit = fit,
	.diagnose = agent_diagnose,
	.open = agent_open,
};
