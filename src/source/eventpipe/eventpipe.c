/* eventpipe.c: the engine that asks a .NET runtime for its own events and samples. */
#include "format/reader.h"
#include "source/dotnet_attach.h"
#include "source/eventpipe/client.h"
#include "source/eventpipe/diagnose.h"
#include "source/eventpipe/recorder.h"
#include "source/mono/launch.h"

static enum engine_fit fit(const struct subject *subject, const struct recording *recording)
{
	const struct runtime *runtime = subject->process ? &subject->process->runtime : NULL;

	if (runtime && runtime->has_jvm_attach)
		return ENGINE_UNFIT;
	if (!recording || !recording->is_profile)
		return ENGINE_FIT;
	if (runtime && !runtime->is_guess && recording_wants_events(recording))
		return runtime->has_eventpipe ? ENGINE_FIT : ENGINE_UNFIT;
	/* For other processes, what helps is to hear why the engines before this one failed. */
	if (subject->command && mono_is_command(subject->command))
		return ENGINE_ON_REQUEST;
	return !runtime || runtime->is_guess || runtime->has_eventpipe ? ENGINE_FIT :
									 ENGINE_ON_REQUEST;
}

static struct error *open_feed(const struct request *request, struct feed **feed_out)
{
	struct subject *subject = request->subject;
	const struct recording *recording = request->recording;
	const struct process *process = subject->process;
	struct runtime_greeting greeting;

	if (recording->interval_ns)
		recording_notice(
			recording, true,
			"the interval is ignored: the eventpipe engine samples at the runtime's own rate");
	TRY(dotnet_attach(subject, recording, &greeting));
	if (process)
		recording_note_attached(recording, process);
	const struct target *target = subject_target(subject);

	if (recording->is_profile && sample_kind_is_timed(recording->kind) && target) {
		struct runtime runtime = runtime_identify(target, false);

		if (eventpipe_diagnose_sampler(&runtime, greeting.major, request->diagnosis))
			return error_create(ERROR_FAILED, "the runtime would send no samples");
	}
	return eventpipe_open(request, &greeting, feed_out);
}

const struct engine eventpipe_engine = {
	.name = "eventpipe",
	.summary = "managed stacks at safepoints, and the runtime's events",
	.format = &nettrace_format,
	.sees_only_managed = true,
	.samples_in_bursts = true,
	.fit = fit,
	.diagnose = eventpipe_diagnose,
	.diagnose_cost = client_diagnose_cost,
	.open = open_feed,
};
