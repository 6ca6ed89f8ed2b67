/*
 * The events of .NET's libraries, in any order and with any payload. Each is a line: a byte for its
 * type, one for its thread, three of its activity id, and a payload in which each byte stands for
 * a UTF-16 unit.
 */
#include "fuzz.h"
#include "runtime/dotnet/events.h"
#include "runtime/dotnet_requests/events.h"

#define BRIDGE "Microsoft-Diagnostics-DiagnosticSource"
#define HEAD_SIZE 5

static const struct event_schema schemas[] = {
	{ "Microsoft.AspNetCore.Hosting", "RequestStart" },
	{ "Microsoft.AspNetCore.Hosting", "RequestStop" },
	{ BRIDGE, "Event" },
	{ BRIDGE, "RecursiveActivity1Start" },
	{ BRIDGE, "RecursiveActivity1Stop" },
	{ BRIDGE, "ActivityStart" },
	{ BRIDGE, "ActivityStop" },
	{ "Npgsql.Sql", "CommandStart" },
	{ "System.Net.Http", "RequestStart" },
	{ "System.Net.Http", "RequestStop" },
	{ "System.Net.Http", "RequestLeftQueue" },
	{ "System.Net.Sockets", "ConnectStart" },
	{ "System.Net.Sockets", "ConnectStop" },
	{ "System.Net.NameResolution", "ResolutionStart" },
	{ "System.Net.NameResolution", "ResolutionStop" },
	{ "System.Net.Security", "HandshakeStart" },
	{ "System.Threading.Tasks.TplEventSource", "SetActivityId" },
	{ DOTNET_RUNTIME_PROVIDER, "WaitHandleWaitStart" },
	{ DOTNET_RUNTIME_PROVIDER, "WaitHandleWaitStop" },
};

static void take_request(void *payload, const struct request_event *event)
{
	REQUIRE(event->times.calls_ns + event->times.thread_ns <= event->duration_ns);
	request_event_write(payload, event, 0);
}

static void take_run(void *payload, const struct run_event *event)
{
	run_event_write(payload, event, 0);
}

static void take_call(void *payload, const struct call_event *event, const uint64_t *addresses,
		      size_t depth)
{
	REQUIRE(event->pool_wait_ns <= event->duration_ns && depth == 1 && *addresses == 1);
	call_event_write(payload, event, 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	SCOPED(buffer_deinit) struct buffer in = { 0 }, out = { 0 };
	SCOPED(tracker_deinit)
	struct request_tracker tracker = { { take_request, take_run, take_call, &out } };

	for (size_t at = 0; at + HEAD_SIZE <= size; at++) {
		const uint8_t *head = data + at;
		const struct event_schema *schema = &schemas[*head % ARRAY_SIZE(schemas)];

		for (in.size = 0, at += HEAD_SIZE; at < size && data[at] != '\n'; at++)
			buffer_add_le(&in, data[at], 2);
		REQUIRE(request_events_need(schema));
		request_events_take(
			&tracker,
			&(struct library_event){
				schema, at, head[1],
				(uint8_t[ACTIVITY_ID_SIZE]){ head[2], head[3], head[4] },
				cursor_over(buffer_text(&in), in.size), (uint64_t[]){ 1 }, 1 });
	}
	tracker_finish(&tracker, size, size % 2 * size / 2);
	REQUIRE(!tracker.requests.count && !tracker.calls.count && !tracker.threads.count);
	return 0;
}
