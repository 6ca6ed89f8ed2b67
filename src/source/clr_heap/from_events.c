/*
 * A .NET heap from EventPipe. The runtime makes a full GC when the session starts, and buffers all
 * that it tells before it sends any.
 */
#include "base/text.h"
#include "base/units.h"
#include "format/nettrace/rows.h"
#include "runtime/aot/method_map.h"
#include "runtime/aot/run_time_type.h"
#include "runtime/dotnet/events.h"
#include "runtime/runtime_file.h"
#include "source/clr_heap/events.h"
#include "source/eventpipe/client.h"
#include "source/heap_source.h"
#include "target/access.h"
#include "target/cost.h"

/* Measured on heaps of small objects, for each byte of the process's own memory. */
#define USUAL_BUFFER_RATIO 1.25
#define WORST_BUFFER_RATIO 3
#define PAUSE_NS_PER_BYTE 5

#define MAX_BUFFER_MB 65536
#define MAX_THREADS 1000000
#define MAX_ARRAY_DEPTH 16

struct dump {
	struct heap_events events;
	struct idmap tids;
	VEC(uint32_t) sequences; /* with ->tids */
	bool has_lost;
};

static bool fits(const struct process *process)
{
	return process->runtime.has_eventpipe && process->runtime.open_clr;
}

static void take_block(void *context, struct eventpipe_session *session,
		       const struct nettrace_block *block)
{
	struct dump *d = context;

	if (block->kind != NETTRACE_EVENTS)
		return;
	for (struct nettrace_rows rows = nettrace_rows_begin(block);
	     !d->has_lost && nettrace_rows_next(&rows);) {
		const struct nettrace_row *row = &rows.row;
		const struct event_schema *schema =
			nettrace_metadata_find(&session->metadata, row->metadata_id);
		uint32_t *last = IDMAP_ITEM(&d->tids, &d->sequences, row->capture_tid);

		/* What is lost after the dump does not matter. A number that went back is a new
		 * thread's. */
		d->has_lost = (row->sequence > *last + 1 && !d->events.has_ended) ||
			      d->sequences.count > MAX_THREADS;
		*last = row->sequence;
		if (schema && !strcmp(schema->provider, DOTNET_RUNTIME_PROVIDER))
			heap_events_add(&d->events, schema->id, row->ticks,
					cursor_over(row->payload, row->payload_size));
	}
}

static uint64_t anonymous_bytes(const struct target *target)
{
	SCOPED(buffer_deinit) struct buffer status = { 0 };
	uint64_t kib = 0;

	target_read_proc(target, "status", &status);
	for (const char *line = buffer_text(&status); *line; line = text_next_line(line))
		if (text_starts_with(line, "RssAnon:") || text_starts_with(line, "VmSwap:"))
			kib += strtoull(strchr(line, ':') + 1, NULL, 10);
	return kib * KIB;
}

static struct error *check_cost(const struct heap_request *request, uint64_t size)
{
	const struct target *target = request->process->target;
	uint64_t needed = (uint64_t)((double)size * USUAL_BUFFER_RATIO);
	uint32_t needed_mb = (uint32_t)MIN(needed / MIB + 1, MAX_BUFFER_MB);

	if (client_fitting_buffer_mb(target, needed_mb) < needed_mb)
		return error_create(
			ERROR_REFUSED,
			"the runtime may buffer %s of events, which is too much of the %s that "
			"the process has left",
			units_size(needed).text, units_size(cost_memory_room(target)).text);
	if (size * PAUSE_NS_PER_BYTE > request->max_pause_ns)
		return error_create(
			ERROR_REFUSED,
			"the runtime may pause for %s to describe its heap; raise --max-pause "
			"from %s",
			units_time(size * PAUSE_NS_PER_BYTE).text,
			units_time(request->max_pause_ns).text);
	return NULL;
}

static struct error *run_session(struct eventpipe_client *client, uint64_t keywords)
{
	SCOPED(providers_deinit) struct providers providers = { 0 };

	providers_push(&providers, DOTNET_RUNTIME_PROVIDER, keywords, LEVEL_VERBOSE);
	TRY(client_start(client, SESSION_MAIN, &providers, 0));
	TRY(client_stop_next(client));
	for (struct eventpipe_session *session; (session = client_first_open(client));) {
		poll_list fds = { 0 };

		client_watch(client, &fds);
		if (wait_poll(fds.items, fds.count, wait_now_ns() + NS_PER_S / 10))
			client_extend(session);
		free(fds.items);
		if (wait_interrupts())
			return error_create(ERROR_INTERRUPTED, "interrupted");
		TRY(client_receive(client));
	}
	return NULL;
}

/* NativeAOT's events have no names, but its file has those of the types' definitions. */
static void name_from_file(struct heap_events *events, const struct process *process)
{
	SCOPED(runtime_file_deinit) struct runtime_file runtime = { 0 };
	SCOPED(aot_image_deinit) struct aot_image image = { 0 };
	SCOPED(aot_method_map_deinit) struct aot_method_map map = { 0 };
	SCOPED(buffer_deinit) struct buffer text = { 0 }, name = { 0 };

	if (!runtime_file_init(&runtime, process) || aot_image_init(&image, runtime.file))
		return;
	aot_method_map_init(&map, &image, runtime.file);
	for (uint32_t type = 0; events->types.items && type < events->types.count; type++) {
		uint64_t address = events->by_type.keys.items[type];
		const struct event_type *known;
		unsigned depth = 0;

		if (events->types.items[type].has_name)
			continue;
		while (depth < MAX_ARRAY_DEPTH &&
		       (known = IDMAP_LOOKUP(&events->by_type, &events->types, address)) &&
		       known->element) {
			address = known->element;
			depth++;
		}
		uint32_t handle = aot_types_find(&map.types, address - runtime.bias);

		text.size = name.size = 0;
		if (!handle || !aot_metadata_type(&map.metadata, handle, &text))
			continue;
		while (depth--)
			buffer_add_text(&text, "[]");
		csharp_type(&name, buffer_text(&text));
		heap_name_type(events->graph, type, buffer_text(&name));
	}
}

static struct error *record(const struct heap_request *request, struct dump *d, uint64_t size)
{
	SCOPED(endpoint_deinit) struct endpoint endpoint = ENDPOINT_INIT;
	SCOPED(client_deinit)
	struct eventpipe_client client = { &endpoint, request->timeout_ns + request->max_pause_ns,
					   take_block, d };

	endpoint.target = request->process->target;
	TRY(client_connect(
		&client, (uint32_t)MIN(size * WORST_BUFFER_RATIO / MIB + 1, MAX_BUFFER_MB), true));
	/* .NET Core 3.1 names each type once, until a session without types has begun. */
	if (client.greeting.major < 5) {
		TRY(run_session(&client, KEYWORD_LOADER));
		idmap_deinit(&d->tids);
		d->sequences.count = 0;
	}
	TRY(run_session(&client, HEAP_EVENT_KEYWORDS));
	TRY(heap_error(d->events.graph));
	if (d->has_lost || !heap_events_are_whole(&d->events))
		return error_create(
			ERROR_FAILED,
			"the runtime did not describe all of its heap; with a buffer of %s, "
			"events were lost or never written",
			units_size(client.buffer_mb * MIB).text);
	return NULL;
}

static struct error *snapshot(const struct heap_request *request, struct heap_graph *graph,
			      struct diagnosis *diagnosis)
{
	uint64_t size = anonymous_bytes(request->process->target);
	struct dump d = { { graph } };
	struct error *err = check_cost(request, size) ?: record(request, &d, size);

	(void)diagnosis; /* that of reading its memory stands, since that would avoid all this */
	if (!err) {
		if (!request->process->runtime.reports_jit_code)
			name_from_file(&d.events, request->process);
		heap_add_caveat(graph,
				"The heap comes from EventPipe, which forces a full GC, and has no "
				"names for instance fields or for the classes of statics.");
	}
	heap_events_deinit(&d.events);
	idmap_deinit(&d.tids);
	free(d.sequences.items);
	return err;
}

const struct heap_source clr_events_heap_source = { "EventPipe", fits, snapshot };
