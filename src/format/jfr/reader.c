/* reader.c: a JFR file, one chunk at a time. */
#include "format/reader.h"
#include "format/jfr/ahead.h"
#include "format/jfr/events.h"
#include "format/jfr/metrics_chunk.h"
#include "format/jfr/order.h"
#include "format/jfr/records.h"
#include "model/filter.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#define REPLAY_SIZE MIB
#define MAX_SEAM_NS (100 * NS_PER_MS) /* between chunks of one recording */
#define UNKNOWN_SIZE UINT64_MAX
#define UNFINISHED "the last chunk was still being written"

struct jfr_reader {
	struct reader reader;
	struct buffer input;
	struct profile *profile;
	int fd; /* of the input, if that is a plain file; else -1 */
	uint64_t offset; /* of the chunk at hand, in the file */
	bool has_header;
	struct jfr_store store;
	struct jfr_chunk chunk;
	struct jfr_names names;
	struct jfr_samples samples;
	struct jfr_records records;
	struct jfr_events events;
	struct jfr_ahead ahead;
	struct overlap own_overlap; /* unless the profile shares one with other inputs */
	bool is_deferred; /* the input goes to ->deferred, and is read at its end */
	struct jfr_store deferred;
	uint64_t start_unix_ns, end_unix_ns; /* of all chunks */
	uint64_t last_end_ns; /* of the last chunk that had new events, since the trace began */
	struct jfr_metrics_reader metrics;
	uint64_t unreadable_pos; /* of the first event that does not fit its type; or 0 */
};

PRINTF_LIKE(3, 4) static void stop(struct jfr_reader *r, uint64_t pos, const char *format, ...)
{
	struct trace_info *info = &r->profile->info;
	SCOPED(mem_drop) char *what = MEM_PRINTF_ARGUMENTS(format);

	info->damage = info->damage ?:
				      mem_printf("offset 0x%" PRIx64 ": %s", r->offset + pos, what);
	r->reader.done = true;
}

static bool wants_only_few(const struct jfr_reader *r)
{
	VEC_EACH (type, &r->chunk.types.list)
		if (((*type)->role || (*type)->recorder) && (*type)->is_dense)
			return false;
	return r->chunk.has_all_firsts && !r->profile->events;
}

static ALWAYS_INLINE bool is_wanted(const struct jfr_type *type, const struct event_sink *sink)
{
	return type && (type->role || type->recorder || (sink && type->count));
}

/* Step over the short events from @pos up to @end for as long as they are not wanted. */
static size_t skip_run(const struct jfr_chunk *chunk, const struct event_sink *sink, size_t pos,
		       size_t end)
{
	const uint8_t *data = chunk->data;

	while (pos + 1 < end && (data[pos] | data[pos + 1]) < JFR_ONE_BYTE && data[pos] &&
	       !is_wanted(chunk->types.by_small_id[data[pos + 1]], sink))
		pos += data[pos];
	return pos;
}

/* Take the record at @pos and the plain events after it, up to @end. Returns where the next is. */
static ALWAYS_INLINE size_t read_record(struct jfr_reader *r, size_t pos, size_t end)
{
	struct jfr_chunk *chunk = &r->chunk;
	const struct event_sink *sink = r->profile->events;
	struct jfr_record record = jfr_chunk_record(chunk, pos);
	struct jfr_type *type = jfr_type_by_id(&chunk->types, record.type_id);
	size_t start = record.c.pos;
	struct jfr_row row;

	jfr_chunk_reached(chunk, record.end);
	if (!is_wanted(type, sink))
		return skip_run(chunk, sink, record.end, MIN(end, pos + JFR_STEP_SIZE));
	/* Only integers, of which there are few, may be tried beyond the record's end. */
	if (!type->is_integers || type->field_count > JFR_NAMED_FIELDS)
		record.c.size = record.end;
	jfr_read_row(&record.c, type, &row);
	if (UNLIKELY(record.c.problem || record.c.pos > record.end)) {
		r->unreadable_pos = r->unreadable_pos ?: r->offset + start;
		return record.end;
	}
	if (type->role)
		jfr_tallies_take(&r->samples.tallies, type->role, &row);
	if (UNLIKELY(type->recorder))
		jfr_records_take(&r->records, type, &row);
	if (UNLIKELY(sink) && !sink->error)
		jfr_events_take(&r->events, type, (struct cursor){ chunk->data, record.end, start },
				&row);
	if (!type->role || !type->role->is_plain)
		return record.end;
	return jfr_tally_run(&r->samples.tallies, chunk, record.end, MIN(end, pos + JFR_STEP_SIZE));
}

/* Take the records that begin from @pos up to @end. */
static void read_records(struct jfr_reader *r, size_t pos, size_t end)
{
	while (pos < end)
		pos = read_record(r, pos, end);
}

static void read_events(struct jfr_reader *r)
{
	if (wants_only_few(r)) {
		VEC_EACH (at, &r->chunk.firsts)
			read_records(r, *at, *at + 1);
		return;
	}
	for (size_t pos = r->chunk.first_pos; pos < r->chunk.events_end;) {
		read_records(r, pos, jfr_ahead_start(&r->ahead, pos));
		pos = jfr_ahead_finish(&r->ahead);
		VEC_EACH (at, &r->ahead.left)
			read_records(r, *at, *at + 1);
	}
}

static void count_events(struct jfr_reader *r)
{
	struct trace_info *info = &r->profile->info;
	SCOPED(buffer_deinit) struct buffer provider = { 0 };

	VEC_EACH (each, &r->chunk.types.list) {
		const struct jfr_type *type = *each;
		const char *dot = strrchr(type->name, '.');

		provider.size = 0;
		buffer_add(&provider, type->name, dot ? (size_t)(dot - type->name) : 0);
		trace_info_count(info, buffer_text(&provider), dot ? dot + 1 : type->name,
				 (uint32_t)type->id, type->count);
		info->events += type->count;
	}
	trace_info_sort_counts(info);
	info->methods = MAX(info->methods, r->names.method_type->constants.count);
}

/* Files that were joined may have gaps between them, or overlap. */
static void note_time(struct jfr_reader *r)
{
	const struct jfr_header *header = &r->chunk.header;
	uint64_t end_ns = header->start_unix_ns +
			  MIN(header->duration_ns, UINT64_MAX - header->start_unix_ns);

	if (header->start_unix_ns < r->start_unix_ns &&
	    r->start_unix_ns == r->chunk.trace_start_unix_ns)
		VEC_PUSH(&r->profile->info.caveats,
			 mem_strdup(
				 "its chunks are out of order, so timelines put the older ones at "
				 "the start; in a file that is not compressed or piped they "
				 "have their true times"));
	r->start_unix_ns = MIN(r->start_unix_ns, header->start_unix_ns);
	r->end_unix_ns = MAX(r->end_unix_ns, end_ns);
	r->profile->info.duration_ns = r->end_unix_ns - r->start_unix_ns;
}

/* Take the events of the chunk at hand, whose types are loaded, that no other copy of it had. */
static void read_new_events(struct jfr_reader *r)
{
	struct jfr_chunk *chunk = &r->chunk;
	struct part_read *part = jfr_part_of(r->profile->overlap ?: &r->own_overlap, chunk);
	uint64_t lost_bytes = r->samples.about.lost_bytes, lost = r->profile->info.lost_events;

	chunk->first_pos = MAX(part->size, JFR_HEADER_SIZE);
	jfr_samples_begin_chunk(&r->samples);
	jfr_note_overlap(r->profile, chunk, part);
	if (part->size >= chunk->events_end) {
		r->samples.about.lost_bytes = lost_bytes;
		r->profile->info.lost_events = lost;
		return;
	}
	uint64_t start_ns = jfr_chunk_time_ns(chunk, chunk->header.start_ticks);
	uint64_t new_ns = start_ns + part->duration_ns;

	if (MAX(new_ns, r->last_end_ns) - MIN(new_ns, r->last_end_ns) > MAX_SEAM_NS)
		jfr_records_interrupt(&r->records, r->last_end_ns);
	r->last_end_ns = start_ns + chunk->header.duration_ns;
	*part = (struct part_read){ chunk->events_end, chunk->header.duration_ns };
	jfr_records_begin_chunk(&r->records);
	read_events(r);
	jfr_records_end_chunk(&r->records);
	jfr_samples_end_chunk(&r->samples);
	count_events(r);
}

/* Read the chunk at hand, which is mapped, or ends with the first @size bytes of the input. */
static struct error *read_chunk(struct jfr_reader *r, size_t size)
{
	struct jfr_chunk *chunk = &r->chunk;

	if (r->store.has_file)
		TRY(jfr_store_add(&r->store, r->input.data, size) ?: jfr_store_map(&r->store));
	chunk->data = r->store.data ?: (const uint8_t *)r->input.data;
	chunk->size = r->store.mapping ? r->store.size : size;
	chunk->bytes_after = r->input.size - size + r->reader.bytes_to_come -
			     MIN(r->reader.bytes_taken, r->reader.bytes_to_come);
	bool has_metrics = jfr_metrics_chunk_is(chunk);

	if (has_metrics)
		jfr_metrics_chunk_read(&r->metrics, chunk, r->profile);
	else
		note_time(r);
	if (!has_metrics && jfr_chunk_load_types(chunk)) {
		read_new_events(r);
		/* An event that ended in the last chunk may be written in this one. */
		if (r->profile->events)
			r->profile->events->settle(r->profile->events,
						   (uint64_t)MAX(chunk->start_ns, 0));
	}
	jfr_store_deinit(&r->store);
	buffer_shift(&r->input, size);
	r->has_header = false;
	return NULL;
}

static struct error *read_header(struct jfr_reader *r)
{
	struct jfr_header *header = &r->chunk.header;
	struct trace_info *info = &r->profile->info;
	bool was_finished = header->is_finished;

	if (!jfr_header_parse(r->input.data, header)) {
		stop(r, 0, was_finished ? "what follows a chunk is no chunk" : UNFINISHED);
		return NULL;
	}
	if (!r->offset && header->major != 1 && header->major != 2)
		return error_create(
			ERROR_BAD_INPUT, "this is version %u.%u of the JFR format, %s",
			header->major, header->minor,
			header->major ? "which is newer than sideflame knows" :
					"from Oracle's JDK 7 or 8; JDK Mission Control reads it");
	if (!r->offset) {
		info->format_version = header->major;
		r->start_unix_ns = MIN(r->start_unix_ns ?: UINT64_MAX, header->start_unix_ns);
		info->start_unix_ns = r->chunk.trace_start_unix_ns = r->start_unix_ns;
	}
	header->size = header->size ?: UNKNOWN_SIZE;
	if (header->size < JFR_HEADER_SIZE || (int64_t)header->ticks_per_s <= 0 ||
	    header->major - 1U > 1)
		stop(r, 0, "a chunk's header is impossible");
	r->has_header = !r->reader.done;
	return NULL;
}

static void note_problem(struct jfr_reader *r)
{
	if (r->chunk.problem)
		stop(r, r->chunk.problem_pos, "%s: %s", r->chunk.problem_place, r->chunk.problem);
}

static struct error *advance(struct reader *reader)
{
	struct jfr_reader *r = (struct jfr_reader *)reader;

	reader->bytes_taken = 0;
	if (r->is_deferred) {
		TRY(jfr_store_add(&r->deferred, r->input.data, r->input.size));
		r->input.size = 0;
	}
	while (!reader->done && (r->has_header || r->input.size >= JFR_HEADER_SIZE)) {
		if (!r->has_header) {
			TRY(read_header(r));
			continue;
		}
		uint64_t size = r->chunk.header.size, missing = size - r->store.size;

		if (r->input.size >= missing) {
			TRY(read_chunk(r, missing));
		} else if (!r->store.has_file &&
			   jfr_store_map_file(&r->store, r->fd, r->offset, size)) {
			reader->bytes_taken = size - r->input.size;
			TRY(read_chunk(r, r->input.size));
		} else {
			if (r->store.has_file ||
			    (size > JFR_MAX_CHUNK_IN_MEMORY && r->input.size >= 4 * MIB)) {
				TRY(jfr_store_add(&r->store, r->input.data, r->input.size));
				r->input.size = 0;
			}
			break;
		}
		note_problem(r);
		r->offset += size;
	}
	return NULL;
}

/* Times count from the oldest chunk. In a stream, a time range must wait until that is known. */
static void preview(struct reader *reader, int fd)
{
	struct jfr_reader *r = (struct jfr_reader *)reader;

	r->fd = fd;
	if (fd >= 0)
		r->start_unix_ns = jfr_earliest_start(fd);
	else
		r->is_deferred = filter_has_range(r->profile);
}

static struct error *read_deferred(struct jfr_reader *r)
{
	r->is_deferred = false;
	preview(&r->reader, r->deferred.fd);
	for (uint64_t pos = 0; pos < r->deferred.size && !r->reader.done;) {
		ssize_t size = pread(r->deferred.fd, buffer_reserve(&r->input, REPLAY_SIZE),
				     REPLAY_SIZE, (off_t)pos);

		if (size <= 0)
			return error_os(size ? errno : EIO, "cannot read a temporary file");
		pos += (uint64_t)size;
		r->input.size += (size_t)size;
		r->reader.bytes_to_come = r->deferred.size - pos;
		TRY(advance(&r->reader));
		pos += r->reader.bytes_taken;
	}
	return NULL;
}

static struct error *read_cut_chunk(struct jfr_reader *r, const char *cause)
{
	const struct jfr_header *header = &r->chunk.header;
	uint64_t size = r->store.size + r->input.size;
	bool was_finished = header->is_finished && header->metadata_pos && header->last_pools_pos;

	TRY(read_chunk(r, r->input.size));
	stop(r, size, "%s%s",
	     cause		  ?:
		     was_finished ? "the file is cut short within a chunk" :
				    UNFINISHED,
	     r->chunk.metadata.size ? "" :
				      ", before the metadata that is needed to read any event");
	return NULL;
}

static void publish(struct reader *reader)
{
	struct jfr_reader *r = (struct jfr_reader *)reader;
	struct trace_info *info = &r->profile->info;

	jfr_samples_finish(&r->samples);

	/* The JVM counts only the bytes that it drops. */
	if (r->samples.about.lost_bytes)
		info->lost_events +=
			r->samples.about.lost_bytes / MAX(r->offset / MAX(info->events, 1), 1) + 1;
	r->samples.about.lost_bytes = 0;
}

static struct error *finish(struct reader *reader, const char *cause)
{
	struct jfr_reader *r = (struct jfr_reader *)reader;
	struct trace_info *info = &r->profile->info;

	if (r->deferred.has_file)
		TRY(read_deferred(r));
	if (!reader->done && r->has_header)
		TRY(read_cut_chunk(r, cause));
	else if (!reader->done && r->offset && !r->chunk.header.is_finished)
		stop(r, 0, UNFINISHED);
	else if (!reader->done && (cause || r->input.size))
		stop(r, r->input.size, "%s",
		     cause ?: "the file is cut short within a chunk's header");
	if (r->unreadable_pos && !info->damage)
		info->damage = mem_printf("offset 0x%" PRIx64 ": an event does not fit its type",
					  r->unreadable_pos);
	jfr_records_interrupt(&r->records, r->last_end_ns);
	publish(reader);
	jfr_records_finish(&r->records);
	if (r->names.lacks_stacks && info->damage)
		trace_info_set(&info->unnamed_reason,
			       "a chunk's stacks are written after its events");
	return NULL;
}

static void destroy(struct reader *reader)
{
	struct jfr_reader *r = (struct jfr_reader *)reader;

	buffer_deinit(&r->input);
	buffer_deinit(&r->events.payload);
	jfr_store_deinit(&r->store);
	jfr_store_deinit(&r->deferred);
	overlap_deinit(&r->own_overlap);
	jfr_chunk_deinit(&r->chunk);
	jfr_names_deinit(&r->names);
	jfr_samples_deinit(&r->samples);
	jfr_records_deinit(&r->records);
	jfr_ahead_deinit(&r->ahead);
	free(r);
}

static struct reader *create(struct profile *profile)
{
	struct jfr_reader *r = NEW(struct jfr_reader);

	r->reader = (struct reader){
		.input = &r->input, .advance = advance, .finish = finish, .destroy = destroy
	};
	r->reader.publish = publish;
	r->reader.preview = preview;
	r->fd = -1;
	r->profile = r->names.profile = profile;
	r->chunk.store = &r->store;
	r->ahead.chunk = r->names.chunk = r->samples.about.chunk = &r->chunk;
	r->ahead.near = &r->samples.tallies;
	r->samples.about.info = &profile->info;
	r->samples.about.periodic = (struct jfr_periodic){ profile, &r->chunk };
	r->samples.names = r->events.names = &r->names;
	r->records.samples = r->records.waits.samples = &r->samples;
	profile->info.format = "jfr";
	return &r->reader;
}

static bool recognize(struct bytes head)
{
	return bytes_start_with(head, JFR_MAGIC, sizeof(JFR_MAGIC));
}

const struct read_format jfr_format = { .name = "jfr", .recognize = recognize, .create = create };
