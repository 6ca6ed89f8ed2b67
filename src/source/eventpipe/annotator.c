#include "source/eventpipe/annotator.h"

#include "base/text.h"
#include "base/wait.h"
#include "source/application_files.h"
#include "version.h"

#include <sys/utsname.h>

#define MAX_COMMAND_LENGTH 500

/* A process's sockets close a moment before it is gone. */
#define DEATH_WAIT_NS NS_PER_S
#define DEATH_POLL_NS (10 * NS_PER_MS)

uint64_t annotator_ticks(const struct annotator *annotator, uint64_t time_ns)
{
	unsigned __int128 since_ns = time_ns - MIN(annotator->origin_ns, time_ns);

	return annotator->header.start_ticks +
	       (uint64_t)(since_ns * annotator->header.ticks_per_second / NS_PER_S);
}

static void emit(void *context, enum own_event id, uint64_t time_ns, const struct buffer *payload)
{
	struct annotator *annotator = context;
	struct event_schema schema = own_event_schema(id);

	splice_event(annotator->splice, &schema, annotator_ticks(annotator, time_ns), payload->data,
		     payload->size);
}

static void emit_property(struct annotator *annotator, const char *key, const char *value)
{
	SCOPED(buffer_deinit) struct buffer payload = { 0 };

	own_event_property(&payload, key, value);
	emit(annotator, OWN_PROPERTY, 0, &payload);
}

void annotator_init(struct annotator *annotator, struct splice *splice,
		    const struct subject *subject, const char *version, bool with_samples)
{
	*annotator = (struct annotator){ splice, subject, version };
	if (!subject_target(subject))
		return;
	annotator->watcher = (struct watcher){ subject_target(subject),
					       with_samples,
					       emit,
					       annotator,
					       &annotator->origin_ns,
					       .is_launched = subject->command };
	watcher_init(&annotator->watcher);
}

void annotator_deinit(struct annotator *annotator)
{
	watcher_deinit(&annotator->watcher);
}

static void describe_process(struct annotator *annotator)
{
	const struct target *target = subject_target(annotator->subject);
	const char *version = annotator->version;
	struct runtime runtime = { 0 };
	struct utsname machine;

	if (!uname(&machine))
		emit_property(annotator, OWN_KEY_HOST, machine.nodename);
	if (target) {
		SCOPED(mem_drop)
		char *command = target_describe_command(target, annotator->with_arguments);

		command[text_prefix_size(command, MAX_COMMAND_LENGTH)] = '\0';
		emit_property(annotator, OWN_KEY_COMMAND, command);
		SCOPED(mem_drop) char *evidence = application_files_read(target, NULL);

		if (evidence)
			emit_property(annotator, OWN_KEY_APPLICATION, evidence);
		runtime = runtime_identify(target, !*version);
	}
	version = *version ? version : runtime.version;
	if (!*version)
		return;
	SCOPED(mem_drop) char *name = mem_printf(".NET %s%s", version, runtime.variant ?: "");

	emit_property(annotator, OWN_KEY_RUNTIME, name);
}

void annotator_begin(struct annotator *annotator, const struct nettrace_header *header,
		     uint64_t asked_ns, uint64_t started_ns)
{
	/* The runtime uses our clock, unless it is in another time namespace or behind a proxy. */
	bool is_our_clock = header->ticks_per_second == NS_PER_S &&
			    header->start_ticks >= asked_ns && header->start_ticks <= started_ns;

	annotator->header = *header;
	annotator->origin_ns = is_our_clock ? header->start_ticks : started_ns;
	emit_property(annotator, OWN_KEY_RECORDER, "sideflame " SIDEFLAME_VERSION);
	emit_property(annotator, OWN_KEY_ENGINE, "eventpipe");
	if (annotator->watcher.watches_threads)
		emit_property(annotator, OWN_KEY_THREAD_CPU, "1");
	describe_process(annotator);
}

void annotator_tell_records(struct annotator *annotator, unsigned kinds)
{
	SCOPED(mem_drop) char *text = mem_printf("%u", kinds);

	if (kinds)
		emit_property(annotator, OWN_KEY_RECORDS, text);
}

void annotator_await_end(struct annotator *annotator)
{
	const struct target *target = subject_target(annotator->subject);
	uint64_t deadline_ns = wait_now_ns() + DEATH_WAIT_NS;

	while (target && target_is_alive(target) && wait_now_ns() < deadline_ns)
		wait_for(-1, 0, wait_now_ns() + DEATH_POLL_NS);
	watcher_tell_end(&annotator->watcher);
}

static const char *fate_of_process(struct annotator *annotator)
{
	const struct target *target = subject_target(annotator->subject);

	annotator_await_end(annotator);
	if (!target || target_is_alive(target))
		return "the process ended the session without a closing rundown";
	if (watcher_saw_oom_kill(&annotator->watcher))
		return "the process died before its closing rundown, just as the kernel killed for "
		       "lack of memory in its cgroup";
	if (annotator->subject->launch.pid && wait_interrupts())
		return "the interrupt ended the command before its closing rundown";
	return "the process was killed, or crashed, before its closing rundown";
}

void annotator_cut_short(struct annotator *annotator, const char *reason)
{
	emit_property(annotator, OWN_KEY_CUT_SHORT, reason ?: fate_of_process(annotator));
}

void annotator_caveat(struct annotator *annotator, const char *text)
{
	emit_property(annotator, OWN_KEY_CAVEAT, text);
}
