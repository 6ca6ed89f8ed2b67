/* procmem.c: the engine that finds pending awaits in a process's memory, and loads nothing. */
#include "format/reader.h"
#include "source/awaits/recorder.h"
#include "target/memory.h"

static void diagnose(const struct process *process, uint64_t timeout_ns, struct diagnosis *d)
{
	(void)timeout_ns;
	diagnose_memory(d, process->target, "its memory, which has the awaits");
}

static struct error *open_feed(const struct request *request, struct feed **feed_out)
{
	TRY(subject_launch_managed(request->subject, request->recording->timeout_ns));
	int fd = target_memory_open(request->subject->process->target);

	return fd < 0 ? error_create(ERROR_REFUSED, "its memory cannot be read") :
			awaits_open(request, fd, feed_out);
}

const struct engine procmem_engine = {
	.name = "procmem",
	.summary = "the time that async methods and virtual threads wait, without pausing them",
	.format = &nettrace_format,
	.sees_awaits = true,
	.fit = awaits_fit,
	.diagnose = diagnose,
	.open = open_feed,
};
