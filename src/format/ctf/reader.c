#include "format/ctf/reader.h"

#include "base/child.h"
#include "base/fd.h"
#include "base/text.h"
#include "format/ctf/decoder.h"
#include "format/ctf/dotnet.h"
#include "model/event_codec.h"
#include "runtime/dotnet_trace/trace.h"
#include "version.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#define CHUNK_SIZE (64 * KIB)
#define MAX_DECODER_MEMORY (1024 * MIB)
#define MAX_THREADS 1000000

const bool ctf_is_readable = SIDEFLAME_READS_CTF;

struct ctf_type {
	struct event_schema *schema;
	uint32_t packing; /* see packing_of() */
};

struct ctf_reader {
	struct profile *profile;
	struct arena arena;
	VEC(struct ctf_type) types;
	uint64_t events, start_ns, last_ns;

	/* LTTng has no stacks, so the runtime layer fills a profile of its own with its totals. */
	struct profile *totals;
	struct dotnet_trace *trace;
	struct ctf_dotnet dotnet;

	struct buffer input;
	struct child decoder;
	bool has_ended;
	char *problem;
};

static void stop_decoder(struct ctf_reader *r)
{
	if (r->decoder.pid)
		kill(r->decoder.pid, SIGKILL);
	child_finish(&r->decoder);
}

static void ctf_reader_deinit(struct ctf_reader *r)
{
	stop_decoder(r);
	arena_deinit(&r->arena);
	free(r->types.items);
	dotnet_trace_destroy(r->trace);
	ctf_dotnet_deinit(&r->dotnet);
	profile_destroy(r->totals);
	buffer_deinit(&r->input);
	free(r->problem);
}

__attribute__((noreturn)) static void run_decoder(char *const *folders, size_t count, int fd)
{
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
#ifndef __SANITIZE_ADDRESS__
	/* It believes a damaged length, and would allocate for minutes. */
	setrlimit(RLIMIT_DATA, &(struct rlimit){ MAX_DECODER_MEMORY, MAX_DECODER_MEMORY });
#endif
	/* Every stream is open at once, and there is one for each processor. */
	fd_raise_limit();
	for (int null = open("/dev/null", O_RDWR), to = 0; null >= 0 && to <= STDERR_FILENO; to++)
		dup2(null, to);
#if SIDEFLAME_READS_CTF
	ctf_decode(folders, count, fd);
#else
	(void)folders, (void)count, (void)fd;
#endif
	_exit(EXIT_SUCCESS);
}

static struct error *start_decoder(struct ctf_reader *r, char *const *folders, size_t count)
{
	TRY(child_start(&(struct child_policy){ "sf-ctf", CHILD_OUR_GROUP, SIGKILL, CHILD_WRITES,
						CHILD_KEEPS(-1) },
			&r->decoder));
	if (!r->decoder.pid)
		run_decoder(folders, count, r->decoder.channel);
	return NULL;
}

/*
 * An event with an array or over nine fields has only its length, twice, and its bytes; see
 * genLttngProvider.py in dotnet/runtime. Returns the size of the lengths; 0 for another event.
 */
static uint32_t packing_of(const struct field *payload)
{
	const struct field *fields = payload->children;

	if (payload->child_count != 3 || strcmp(fields[0].name, "length") != 0 ||
	    fields[0].type != FIELD_UNSIGNED || fields[1].type != FIELD_UNSIGNED ||
	    fields[2].type != FIELD_LIST || fields[2].children->type != FIELD_OPAQUE ||
	    strcmp(fields[2].name, "__data__") != 0)
		return 0;
	return fields[0].size + fields[1].size;
}

/* These are told by their leading numbers, which lie the same way in LTTng as in EventPipe. */
static bool is_counted(uint32_t role)
{
	return role == DOTNET_GC_START || role == DOTNET_ALLOCATION || role == DOTNET_CONTENTION ||
	       role == DOTNET_EXCEPTION;
}

static void declare(struct ctf_reader *r, struct cursor *c)
{
	struct ctf_type type = { event_schema_unpack(c, &r->arena), 0 };
	struct event_schema *schema = type.schema;
	const char *label = schema->label ?: "", *colon = strchr(label, ':');
	struct field declared = schema->payload;

	schema->label = label;
	schema->provider = colon ? arena_strndup(&r->arena, label, (size_t)(colon - label)) :
				   "kernel";
	schema->name = colon ? colon + 1 : label;
	schema->pointer_size = r->totals->info.pointer_size;
	if (!c->problem && dotnet_events_identify(schema)) {
		dotnet_events_describe(schema, &r->arena);
		schema->label = label;
		type.packing = packing_of(&declared);
		if (!type.packing)
			schema->payload = declared;
	}
	VEC_PUSH(&r->types, type);
}

static void take_event(struct ctf_reader *r, struct cursor *c)
{
	const struct packed_event *packed = (const void *)cursor_bytes(c, sizeof(*packed));
	struct profile *profile = r->profile;

	if (!packed || packed->schema >= r->types.count || packed_event_size(packed) != c->size) {
		cursor_fail(c, "an event is malformed");
		return;
	}
	const struct ctf_type *type = &r->types.items[packed->schema];
	struct event event = event_unpack(packed, type->schema);

	if (type->packing) {
		struct cursor payload = cursor_over(event.payload, event.payload_size);

		cursor_bytes(&payload, type->packing);
		cursor_varint(&payload); /* the list's count */
		event.payload += payload.pos;
		event.payload_size -= payload.pos;
	}
	if (!r->events++)
		profile->info.start_unix_ns = r->start_ns = event.time_ns;
	event.time_ns -= MIN(r->start_ns, event.time_ns);
	r->last_ns = MAX(r->last_ns, event.time_ns);
	event.schema->count++;
	if (event.tid && profile->threads.count < MAX_THREADS)
		profile_thread(profile, event.tid);
	if (event.schema->role)
		ctf_dotnet_take(&r->dotnet, event);
	if (event.schema->role && (type->packing || is_counted(event.schema->role))) {
		profile->info.pid = profile->info.pid ?: event.pid;
		dotnet_trace_event(r->trace, &event);
	}
	if (profile->events)
		profile->events->take(profile->events, &event);
}

static void take_message(struct ctf_reader *r, enum ctf_message kind, struct cursor c)
{
	struct trace_info *info = &r->profile->info;
	SCOPED(mem_drop)
	char *text = kind >= CTF_HOST && c.size ? mem_strndup((const char *)c.data, c.size) : NULL;

	if (kind == CTF_SCHEMA)
		declare(r, &c);
	else if (kind == CTF_EVENT)
		take_event(r, &c);
	else if (kind == CTF_LOST)
		info->lost_events += cursor_u64(&c);
	else if (kind == CTF_HOST && text)
		trace_info_set(&info->host, text);
	else if (kind == CTF_TRACER && text && !info->samples)
		trace_info_set(&info->engine, text_starts_with(text, "lttng") ? "lttng" : text);
	r->has_ended = kind == CTF_END || c.problem;
	if (r->has_ended && (text || c.problem))
		r->problem = text_clean_copy(text ?: c.problem);
}

static void take_messages(struct ctf_reader *r)
{
	struct cursor c = cursor_over(r->input.data, r->input.size);
	size_t used = 0;

	while (!r->has_ended) {
		enum ctf_message kind = cursor_u8(&c);
		size_t size = cursor_u32(&c);
		struct cursor body = cursor_sub(&c, size);

		if (size > CTF_MAX_MESSAGE_SIZE) {
			r->has_ended = true;
			r->problem = mem_strdup("an event is larger than the limit of 16 MiB");
		}
		if (c.problem || r->has_ended)
			break;
		take_message(r, kind, body);
		used = c.pos;
	}
	buffer_shift(&r->input, used);
}

static struct error *pump(struct ctf_reader *r)
{
	struct event_sink *sink = r->profile->events;

	while (!r->has_ended) {
		ssize_t size = fd_read(r->decoder.channel, buffer_reserve(&r->input, CHUNK_SIZE),
				       CHUNK_SIZE);

		if (size <= 0) {
			r->problem =
				mem_strdup("libbabeltrace2 crashed on it, or needed over 1 GiB");
			break;
		}
		r->input.size += (size_t)size;
		take_messages(r);
		if (sink)
			sink->settle(sink, r->last_ns);
		TRY(event_sink_check(sink));
	}
	return NULL;
}

static void conclude(struct ctf_reader *r)
{
	struct trace_info *info = &r->profile->info, *totals = &r->totals->info;

	dotnet_trace_finish(r->trace);
	info->format = "ctf";
	info->format_version = 1;
	info->events = r->events;
	info->duration_ns = MAX(info->duration_ns, r->last_ns);
	info->records = totals->records;
	info->methods = MAX(info->methods, totals->methods);
	trace_info_set(&info->runtime, totals->runtime ?: "");
	trace_info_set(&info->damage, info->damage ? "" : r->problem ?: "");
	if (!info->no_samples_reason)
		trace_info_set(
			&info->no_samples_reason,
			"a CTF trace gives events and no profile; 'sideflame events' prints them");
	VEC_EACH (type, &r->types)
		trace_info_count(info, type->schema->provider, type->schema->name, type->schema->id,
				 type->schema->count);
	trace_info_sort_counts(info);
	ctf_dotnet_finish(&r->dotnet);
}

struct error *ctf_read(char *const *folders, size_t count, struct profile *profile)
{
	SCOPED(ctf_reader_deinit) struct ctf_reader r = { .profile = profile };

	if (!ctf_is_readable)
		return error_create(
			ERROR_UNSUPPORTED,
			"this is a CTF trace, and reading one takes libbabeltrace2, which "
			"this " SIDEFLAME_LINKING " build of sideflame lacks; use one that "
			"'make' built, or babeltrace2");
	r.totals = profile_create();
	/* LTTng keeps the two kinds of process apart, in folders of these names. */
	r.totals->info.pointer_size = 4;
	for (size_t i = 0; i < count; i++)
		if (!text_ends_with(folders[i], "32-bit") && !text_ends_with(folders[i], "kernel"))
			r.totals->info.pointer_size = 8;
	r.trace = dotnet_trace_create(r.totals, 0);
	ctf_dotnet_init(&r.dotnet, profile, r.totals->info.pointer_size);
	TRY(start_decoder(&r, folders, count));
	TRY(pump(&r));
	if (r.problem && !r.events && !profile->info.samples)
		return error_create(ERROR_BAD_INPUT, "%s", r.problem);
	conclude(&r);
	return NULL;
}
