/*
 * writer.c: the Trace Event Format, which Perfetto and Chrome's DevTools open.
 *
 * Frames are pairs of "B" and "E" events. "X" events would be shorter, but a caller and a callee
 * with the same start and length could then be drawn either way up.
 *
 * Times are whole microseconds. DevTools adds them as floating-point numbers, and with fractions a
 * callee can end a hair after its caller, and is then dropped. Where whole ones would bend the
 * shares, times are in 1,024ths, which floating point holds exactly.
 *
 * There is no "displayTimeUnit": some releases of Perfetto take it for the unit of the times.
 */
#include "base/text.h"
#include "format/chromium/records.h"
#include "format/tracks.h"
#include "version.h"

#include <inttypes.h>
#include <math.h>

#define EVENT_PAIR_BYTES 142
#define NS_PER_US 1000
#define FINE_STEPS 1024

/* Rounding errors grow as the root of the number of samples. So much time for each drowns them. */
#define MIN_WHOLE_NS (4.0 * NS_PER_MS)

struct writer {
	struct output *output;
	struct buffer names; /* as JSON, one after another */
	size_t *name_ends; /* by frame */
	bool is_time; /* else each byte or exception is drawn as a microsecond */
	bool is_fine; /* times have fractions */
	struct buffer thread; /* the members that say whose event it is */
};

static void add_event(struct writer *w, const char *head, uint32_t frame, uint64_t time_ns)
{
	struct buffer *out = &w->output->buffer;
	size_t name_start = frame ? w->name_ends[frame - 1] : 0;

	buffer_add_text(out, head);
	if (UNLIKELY(w->is_fine))
		buffer_printf(out, "%.10f",
			      round((double)time_ns * FINE_STEPS / NS_PER_US) / FINE_STEPS);
	else
		buffer_add_decimal(out, w->is_time ? (time_ns + 500) / NS_PER_US : time_ns, 0);
	buffer_add(out, w->thread.data, w->thread.size);
	buffer_add(out, w->names.data + name_start, w->name_ends[frame] - name_start);
	buffer_add_byte(out, '}');
	output_drain(w->output);
}

static void open_frame(void *w, uint32_t frame, uint64_t time_ns)
{
	add_event(w, ",\n{\"ph\":\"B\",\"ts\":", frame, time_ns);
}

static void close_frame(void *w, uint32_t frame, uint64_t time_ns)
{
	add_event(w, ",\n{\"ph\":\"E\",\"ts\":", frame, time_ns);
}

static void write_chromium(const struct view *view, struct output *output)
{
	struct profile *profile = view->profile;
	struct writer w = { .output = output,
			    .is_time = series_kind(view->series)->unit == UNIT_NANOSECONDS };
	struct buffer *out = &output->buffer;
	SCOPED(tracks_deinit) struct tracks tracks;

	w.is_fine = w.is_time &&
		    (double)view->series->weight <
			    MIN_WHOLE_NS * sqrt((double)MAX(view->series->count,
							    view->series->samples.count));
	tracks_init(&tracks, view);
	w.name_ends = mem_alloc(profile->frames.count, sizeof(*w.name_ends));
	for (uint32_t frame = 0; frame < profile->frames.count; frame++) {
		text_json(&w.names, profile_frame_name(profile, frame));
		w.name_ends[frame] = w.names.size;
	}

	buffer_add_text(out, "{\"traceEvents\":[");
	chromium_add_name(out, "process_name", profile->info.pid, profile->info.pid, view->title);
	VEC_EACH (track, &tracks.list) {
		uint64_t tid = profile->threads.items[track->thread].tid;

		buffer_add_byte(out, ',');
		chromium_add_name(out, "thread_name", profile->info.pid, tid,
				  profile_thread_label(profile, track->thread));
		w.thread.size = 0;
		buffer_printf(&w.thread,
			      ",\"pid\":%" PRIu64 ",\"tid\":%" PRIu64 ",\"cat\":\"%s\",\"name\":",
			      profile->info.pid, tid, series_kind(view->series)->name);
		tracks_walk(&tracks, track, &(struct track_visitor){ open_frame, close_frame, &w });
	}
	uint64_t left_out = view->as_timeline ? chromium_records_write(profile, output) : 0;

	buffer_printf(out,
		      "],\n\"otherData\":{\"exporter\":\"sideflame@%s\","
		      "\"Layout\":\"%s\"",
		      SIDEFLAME_VERSION,
		      view->as_timeline ? "timeline" :
		      w.is_time		? "added up" :
					  "added up, with a microsecond for each unit");
	if (left_out)
		buffer_printf(out, ",\n\"Left out\":\"%s events of the runtime's tracks\"",
			      units_count(left_out).text);
	VEC_EACH (fact, &view->facts->list) {
		buffer_printf(out, ",\n\"%s\":", fact->label);
		text_json(out, fact->text);
	}
	buffer_add_text(out, "}}\n");
	buffer_deinit(&w.names);
	buffer_deinit(&w.thread);
	free(w.name_ends);
}

static uint64_t event_bytes(const struct view *view)
{
	return tracks_bytes(view, EVENT_PAIR_BYTES, 2);
}

const struct write_format chromium_format = {
	.name = "chromium",
	.extensions = { ".chromium.json", ".trace.json" },
	.details = DETAIL_TIMELINE | DETAIL_RECORDS,
	.write = write_chromium,
	.timeline_bytes = event_bytes,
	.sums_bytes = event_bytes,
	.max_bytes = OUTPUT_MAX_BYTES,
};
