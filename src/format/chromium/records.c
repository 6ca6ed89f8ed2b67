/*
 * Each track is a thread that the process does not have. On the real thread, a wait or a
 * compilation would overlap sampled frames without nesting in them, which viewers drop.
 */
#include "format/chromium/records.h"

#include "base/text.h"
#include "model/filter.h"

#include <inttypes.h>

/* Above every id that Linux gives out, and within the 31 bits that viewers keep. */
#define FIRST_TID 0x7f000000
#define MAX_EVENTS_OF_KIND 200000

static const struct track_kind {
	const char *title, *category;
	bool is_by_thread;
} track_kinds[RECORD_KINDS] = {
	[RECORD_GC] = { "Collections", "gc" },
	[RECORD_PAUSE] = { "GC pauses", "gc" },
	[RECORD_JIT] = { "JIT", "jit", true },
	[RECORD_LOCK] = { "Lock waits", "contention", true },
	[RECORD_EXCEPTION] = { "Exceptions", "exception", true },
};

struct record_writer {
	struct profile *profile;
	struct output *output;
	struct idmap tracks;
	uint64_t written, left_out; /* the first, of the kind that is being written */
};

void chromium_add_name(struct buffer *out, const char *kind, uint64_t pid, uint64_t tid,
		       const char *name)
{
	buffer_printf(out,
		      "\n{\"ph\":\"M\",\"ts\":0,\"pid\":%" PRIu64 ",\"tid\":%" PRIu64
		      ",\"cat\":\"__metadata\",\"name\":\"%s\",\"args\":{\"name\":",
		      pid, tid, kind);
	text_json(out, name);
	buffer_add_text(out, "}}");
}

static const char *text_of(const struct record_writer *w, uint32_t string, const char *otherwise)
{
	return string ? strtab_get(&w->profile->strings, string) : otherwise;
}

/* Concurrent collections of the young and the old generation overlap, so each has a track. */
static uint64_t track_of(struct record_writer *w, const struct record *record)
{
	const struct track_kind *kind = &track_kinds[record->kind];
	bool is_concurrent = record->kind == RECORD_GC && record->flags & RECORD_CONCURRENT;
	uint32_t part = kind->is_by_thread ? profile_thread(w->profile, record->tid) :
			is_concurrent	   ? record->generation + 1U :
					     0;
	size_t known = w->tracks.keys.count;
	uint64_t index = idmap_intern(&w->tracks, idmap_pair(record->kind, part));

	if (index < known)
		return FIRST_TID + index;
	SCOPED(buffer_deinit) struct buffer name = { 0 };

	buffer_add_text(&name, kind->title);
	if (kind->is_by_thread)
		buffer_printf(&name, ": %s", profile_thread_label(w->profile, part));
	else if (is_concurrent)
		buffer_printf(&name, ": concurrent, %s", generation_names[record->generation]);
	buffer_add_byte(&w->output->buffer, ',');
	chromium_add_name(&w->output->buffer, "thread_name", w->profile->info.pid,
			  FIRST_TID + index, buffer_text(&name));
	return FIRST_TID + index;
}

static void add_text(struct buffer *out, const char *before, const char *text)
{
	buffer_add_text(out, before);
	text_json(out, text);
}

static void add_name_and_arguments(struct record_writer *w, const struct record *record)
{
	struct buffer *out = &w->output->buffer;

	if (record->kind == RECORD_GC || record->kind == RECORD_PAUSE) {
		buffer_printf(out, "\"name\":\"%s (%s)\",\"args\":{\"reason\":\"%s\"",
			      record->kind == RECORD_GC ? "Collection" : "Pause",
			      generation_names[record->generation], gc_cause_names[record->cause]);
		add_text(out, ",\"runtime_reason\":", text_of(w, record->name, ""));
		add_text(out, ",\"collector\":", text_of(w, record->detail, ""));
		if (record->heap_before)
			buffer_printf(out, ",\"heap_before\":%" PRIu64, record->heap_before);
		if (record->heap_after)
			buffer_printf(out, ",\"heap_after\":%" PRIu64, record->heap_after);
	} else if (record->kind == RECORD_JIT) {
		add_text(out, "\"name\":", text_of(w, record->name, "Compilation"));
		add_text(out, ",\"args\":{\"tier\":", text_of(w, record->detail, ""));
		buffer_printf(out, ",\"code_bytes\":%" PRIu64, record->amount);
	} else {
		add_text(out, "\"name\":",
			 text_of(w, record->name,
				 record->kind == RECORD_LOCK ? "Lock" : "Exception"));
		buffer_add_text(out, ",\"args\":{");
	}
	buffer_add_text(out, "}}");
}

static void write_record(void *context, const struct record *record)
{
	struct record_writer *w = context;
	struct profile *profile = w->profile;
	struct buffer *out = &w->output->buffer;
	const struct track_kind *kind = &track_kinds[record->kind];

	if (record->flags & RECORD_COUNTER || !filter_keeps_time(profile, record->time_ns) ||
	    (kind->is_by_thread && !filter_keeps_tid(profile, record->tid)))
		return;
	if (w->written++ >= MAX_EVENTS_OF_KIND) {
		w->left_out++;
		return;
	}
	uint64_t tid = track_of(w, record);
	/* The ends are rounded, not the length, so that what is nested stays so. */
	uint64_t start_us = (record->time_ns + 500) / 1000;
	uint64_t end_us = (record->time_ns + record->duration_ns + 500) / 1000;

	if (record->kind == RECORD_EXCEPTION || record->flags & RECORD_UNTIMED)
		buffer_add_text(out, ",\n{\"ph\":\"I\",\"s\":\"t\"");
	else
		buffer_printf(out, ",\n{\"ph\":\"X\",\"dur\":%" PRIu64, end_us - start_us);
	buffer_printf(out,
		      ",\"ts\":%" PRIu64 ",\"pid\":%" PRIu64 ",\"tid\":%" PRIu64 ",\"cat\":\"%s\",",
		      start_us, profile->info.pid, tid, kind->category);
	add_name_and_arguments(w, record);
	output_drain(w->output);
}

uint64_t chromium_records_write(struct profile *profile, struct output *output)
{
	struct record_writer w = { profile, output };

	for (enum record_kind kind = 0; kind < RECORD_KINDS; kind++, w.written = 0)
		if (track_kinds[kind].title)
			records_replay(profile->records, kind, write_record, &w);
	idmap_deinit(&w.tracks);
	return w.left_out;
}
