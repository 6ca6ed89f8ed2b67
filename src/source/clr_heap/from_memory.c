/* A .NET heap, read from the process's memory. */
#include "base/fd.h"
#include "runtime/runtime_image.h"
#include "source/agent/load.h"
#include "source/clr_heap/snapshot.h"
#include "target/memory.h"

static bool fits(const struct process *process)
{
	return process->runtime.open_clr;
}

static struct error *read_through(const struct heap_request *request, unsigned major, int fd,
				  bool may_stop, struct heap_graph *graph)
{
	const struct process *process = request->process;
	SCOPED(runtime_image_deinit) struct runtime_image image = { 0 };
	SCOPED(clr_runtime_drop) struct clr_runtime *runtime = NULL;

	TRY(runtime_image_init(&image, process, fd));
	TRY(process->runtime.open_clr(&image.image, major, &runtime));
	return clr_snapshot(request, runtime, may_stop, graph);
}

static void note_agent(void *is_new, bool is_warning, const char *text)
{
	(void)is_warning;
	(void)text;
	*(bool *)is_new = true;
}

static struct error *explain_agent(struct error *cause, const struct diagnosis *why)
{
	struct error *err = error_create(
		ERROR_UNSUPPORTED, "the process's memory cannot be read, nor through the agent: %s",
		why->cause ? why->detail : cause->message);

	error_destroy(cause);
	return err;
}

/* The agent hands over the process's own view of its memory, which takes no ptrace right. */
static struct error *read_through_agent(const struct heap_request *request, unsigned major,
					struct heap_graph *graph, struct diagnosis *diagnosis)
{
	SCOPED(agent_channel_deinit) struct agent_channel channel = AGENT_CHANNEL_INIT;
	SCOPED(diagnosis_deinit) struct diagnosis why = { 0 };
	bool is_new = false;
	struct recording recording = { .timeout_ns = request->timeout_ns,
				       .notice = note_agent,
				       .context = &is_new };
	struct error *err = NULL;

	if (request->forbids_agent || !request->process->runtime.loads_agent)
		err = error_create(ERROR_UNSUPPORTED, "the process's memory cannot be read");
	else if (!(err = agent_reach(&channel, request->process, &recording, &why)))
		err = read_through(request, major, channel.memory_fd, false, graph);
	else if (err->kind != ERROR_INTERRUPTED)
		err = explain_agent(err, &why);
	if (err)
		diagnose_memory(diagnosis, request->process->target,
				"its memory, which has the heap");
	else if (is_new)
		heap_add_caveat(graph,
				"Loaded the agent to read the memory. It stays in the process, and "
				"idles; --no-agent forbids that.");
	return err;
}

static struct error *snapshot(const struct heap_request *request, struct heap_graph *graph,
			      struct diagnosis *diagnosis)
{
	const struct target *target = request->process->target;
	unsigned major = (unsigned)strtoul(runtime_identify(target, true).version, NULL, 10);

	if (major && (major < CLR_OLDEST_VERSION || major > CLR_NEWEST_VERSION))
		return error_create(ERROR_UNSUPPORTED,
				    "only the memory of .NET %d to %d can be read",
				    CLR_OLDEST_VERSION, CLR_NEWEST_VERSION);
	SCOPED(fd_close) int fd = target_memory_open(target);

	return fd < 0 ? read_through_agent(request, major, graph, diagnosis) :
			read_through(request, major, fd, true, graph);
}

const struct heap_source clr_memory_heap_source = { "its memory", fits, snapshot };
