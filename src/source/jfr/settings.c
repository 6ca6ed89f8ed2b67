#include "source/jfr/settings.h"

#include "base/fd.h"
#include "source/jfr/scrub.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>

#define DEFAULT_PERIOD_NS (10 * NS_PER_MS)
#define DEFAULT_LOCK_THRESHOLD_NS 100000
#define EVENTS_THRESHOLD "threshold=10 ms"
#define CALLS_THRESHOLD "threshold=1 ms"
#define MAX_FILE_SIZE MIB
#define END_TAG "</configuration>"

const char *jfr_settings_base(const struct jfr_setting_facts *facts)
{
	const char *name = facts->chosen;

	return name && (!strcmp(name, "default") || !strcmp(name, "profile")) ? name : NULL;
}

/* @setting is "name=value", or NULL. A JVM passes over the events and settings that it lacks. */
static void enable(struct buffer *out, const char *event, const char *setting)
{
	buffer_printf(out,
		      "<event name=\"jdk.%s\"><setting name=\"enabled\">true</setting>"
		      "<setting name=\"stackTrace\">true</setting>",
		      event);
	if (setting)
		buffer_printf(out, "<setting name=\"%.*s\">%s</setting>",
			      (int)strcspn(setting, "="), setting, strchr(setting, '=') + 1);
	buffer_add_text(out, "</event>\n");
}

static void enable_samples(struct buffer *out, const struct recording *recording,
			   enum sample_kind kind, unsigned major)
{
	uint64_t interval_ns = kind == recording->kind ? recording->interval_ns : 0;
	SCOPED(mem_drop) char *setting = NULL;

	switch (kind) {
	case SAMPLE_ALLOC:
		if (major >= 16) {
			enable(out, "ObjectAllocationSample", "throttle=1000/s");
			break;
		}
		enable(out, "ObjectAllocationInNewTLAB", NULL);
		enable(out, "ObjectAllocationOutsideTLAB", NULL);
		break;
	case SAMPLE_LOCK:
		setting = mem_printf("threshold=%" PRIu64 " ns",
				     interval_ns ?: DEFAULT_LOCK_THRESHOLD_NS);
		enable(out, "JavaMonitorEnter", setting);
		enable(out, "ThreadPark", setting);
		break;
	case SAMPLE_EXCEPTION:
		enable(out, "JavaExceptionThrow", "throttle=off");
		break;
	default:
		setting = mem_printf("period=%" PRIu64 " ms",
				     MAX((interval_ns ?: DEFAULT_PERIOD_NS) / NS_PER_MS, 1));
		enable(out, "ExecutionSample", setting);
	}
}

/* Only they show waits that never end. */
static void enable_thread_dumps(struct buffer *out, const struct jfr_setting_facts *facts)
{
	if (facts->may_dump_threads)
		enable(out, "ThreadDump",
		       facts->is_first ? "period=everyChunk" : "period=endChunk");
}

/* JDK 25 would keep only a sample of them. A wait for a pool is a park. */
static void enable_calls(struct buffer *out)
{
	static const char *const calls[] = { "SocketRead", "SocketWrite", "FileRead",
					     "FileWrite",  "FileForce",	  "ThreadPark" };

	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		enable(out, calls[i], CALLS_THRESHOLD);
		enable(out, calls[i], "throttle=off");
	}
}

static void enable_for_profile(struct buffer *out, const struct recording *recording,
			       const struct jfr_setting_facts *facts)
{
	static const char *const once[] = { "JVMInformation", "OSInformation", "CPUInformation" };
	static const char *const collections[] = { "GarbageCollection", "YoungGarbageCollection",
						   "OldGarbageCollection", "GCPhasePause",
						   "GCHeapSummary" };

	/* First, since a profile of locks lowers the threshold for parks. */
	if (recording->wants_requests)
		enable_calls(out);
	for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++)
		if (recording_wants(recording, kind) ||
		    (kind == SAMPLE_LOCK && recording->wants_summary_events))
			enable_samples(out, recording, kind, facts->major);
	for (size_t i = 0; i < ARRAY_SIZE(collections); i++)
		if (recording->wants_gc_pauses || recording->wants_summary_events)
			enable(out, collections[i], NULL);
	if (recording->wants_summary_events)
		enable(out, "ExceptionStatistics", "period=1 s");
	if (recording->wants_summary_events || recording_wants(recording, SAMPLE_ALLOC))
		enable(out, "ThreadAllocationStatistics", "period=everyChunk");
	if (recording->wants_summary_events || recording_wants(recording, SAMPLE_LOCK))
		enable_thread_dumps(out, facts);
	enable(out, "ActiveRecording", NULL);
	enable(out, "ActiveSetting", NULL);
	for (size_t i = 0; i < ARRAY_SIZE(once); i++)
		enable(out, once[i], "period=beginChunk");
}

/* What a person can follow on a terminal. The application's own events are on unless turned off. */
static void enable_for_watching(struct buffer *out)
{
	static const char *const always[] = { "GarbageCollection", "GCHeapSummary",
					      "JavaExceptionThrow", "ThreadStart", "ThreadEnd" };
	static const char *const slow[] = {
		"JavaMonitorEnter", "FileRead",	   "FileWrite",
		"SocketRead",	    "SocketWrite", "VirtualThreadPinned"
	};

	for (size_t i = 0; i < ARRAY_SIZE(always); i++)
		enable(out, always[i], NULL);
	for (size_t i = 0; i < ARRAY_SIZE(slow); i++)
		enable(out, slow[i], EVENTS_THRESHOLD);
}

static struct error *read_file(const char *path, struct buffer *out)
{
	SCOPED(fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0 || !fd_read_all(fd, MAX_FILE_SIZE + 1, out))
		return error_create(ERROR_USAGE,
				    "--settings is default, profile or a .jfc file; %s: %s", path,
				    strerror(errno));
	if (out->size > MAX_FILE_SIZE || !strstr(out->data, "<configuration"))
		return error_create(ERROR_USAGE, "--settings: %s is not a .jfc file", path);
	return NULL;
}

/* Of two settings for an event, the later one counts. */
static void disable_secrets(struct buffer *out)
{
	const char *end = strstr(buffer_text(out), END_TAG);

	if (!end)
		return;
	SCOPED(mem_drop) char *rest = mem_strdup(end);

	out->size = (size_t)(end - out->data);
	for (const char *const *event = jfr_secret_events; *event; event++)
		buffer_printf(
			out,
			"<event name=\"jdk.%s\"><setting name=\"enabled\">false</setting></event>\n",
			*event);
	buffer_add_text(out, rest);
}

static void compose(struct buffer *out, const struct recording *recording,
		    const struct jfr_setting_facts *facts)
{
	buffer_add_text(
		out,
		"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<configuration version=\"2.0\">\n");
	enable(out, "DataLoss", NULL);
	if (jfr_settings_base(facts))
		enable_thread_dumps(out, facts);
	else if (recording->is_profile)
		enable_for_profile(out, recording, facts);
	else
		enable_for_watching(out);
	buffer_add_text(out, END_TAG "\n");
}

struct error *jfr_settings_text(const struct recording *recording,
				const struct jfr_setting_facts *facts, struct buffer *out)
{
	out->size = 0;
	if (facts->chosen && !jfr_settings_base(facts))
		TRY(read_file(facts->chosen, out));
	else
		compose(out, recording, facts);
	if (!recording->with_arguments)
		disable_secrets(out);
	return NULL;
}
