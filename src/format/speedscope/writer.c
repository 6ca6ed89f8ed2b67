/* writer.c: one profile for each thread, after speedscope's file-format-schema.json. */
#include "base/text.h"
#include "format/tracks.h"
#include "version.h"

#define EVENT_PAIR_BYTES 84
#define MAX_EVENT_BYTES 96
#define SAMPLED_FRAME_BYTES 5

/* A frame's number in the file, as text. Only the frames in use are listed there. */
struct number {
	char text[15];
	uint8_t size; /* 0 until it is used */
};

struct writer {
	const struct view *view;
	struct output *output;
	bool has_events;
	uint64_t end_ns;
	char time[32]; /* ->end_ns as text: most events share their time with the one before */
	size_t time_size;
	struct number *numbers; /* by frame */
	id_list frames;
};

/* It needs room for a whole struct number. */
static ALWAYS_INLINE char *put_frame(struct writer *w, char *at, uint32_t frame)
{
	struct number *number = &w->numbers[frame];

	if (UNLIKELY(!number->size)) {
		number->size = (uint8_t)(buffer_put_decimal(number->text, w->frames.count, 0) -
					 number->text);
		VEC_PUSH(&w->frames, frame);
	}
	memcpy(at, number, sizeof(*number));
	return at + number->size;
}

/* Times are in milliseconds, as dotnet-trace has them. */
static void add_weight(struct writer *w, uint64_t weight)
{
	bool is_time = series_kind(w->view->series)->unit == UNIT_NANOSECONDS;

	buffer_add_decimal(&w->output->buffer, weight, is_time ? 6 : 0);
}

static ALWAYS_INLINE void add_event(struct writer *w, char type, uint32_t frame, uint64_t time_ns)
{
	static const char head[] = ",{\"type\":\"?\",\"frame\":", middle[] = ",\"at\":";
	struct buffer *out = &w->output->buffer;
	char *at = buffer_reserve(out, MAX_EVENT_BYTES);

	if (time_ns != w->end_ns || !w->time_size) {
		w->end_ns = time_ns;
		w->time_size = (size_t)(buffer_put_decimal(w->time, time_ns, 6) - w->time);
	}
	memcpy(at, head, sizeof(head));
	at[0] = w->has_events ? ',' : ' ';
	at[strchr(head, '?') - head] = type;
	at = put_frame(w, at + strlen(head), frame);
	at = mempcpy(at, middle, strlen(middle));
	memcpy(at, w->time, sizeof(w->time));
	at[w->time_size] = '}';
	out->size = (size_t)(at + w->time_size + 1 - out->data);
	w->has_events = true;
	output_drain(w->output);
}

static void open_frame(void *w, uint32_t frame, uint64_t time_ns)
{
	add_event(w, 'O', frame, time_ns);
}

static void close_frame(void *w, uint32_t frame, uint64_t time_ns)
{
	add_event(w, 'C', frame, time_ns);
}

static void write_evented(struct writer *w, struct tracks *tracks, const struct track *track)
{
	buffer_add_text(&w->output->buffer, "\"type\":\"evented\",\"events\":[");
	w->has_events = false;
	tracks_walk(tracks, track, &(struct track_visitor){ open_frame, close_frame, w });
	buffer_add_text(&w->output->buffer, "],\"endValue\":");
	add_weight(w, w->has_events ? w->end_ns : 0);
}

static void write_sampled(struct writer *w, struct tracks *tracks, const struct track *track)
{
	struct buffer *out = &w->output->buffer;
	SCOPED(id_list_deinit) id_list frames = { 0 };

	tracks_add_up(tracks, track);
	buffer_add_text(out, "\"type\":\"sampled\",\"samples\":[");
	for (size_t i = 0; i < tracks->sums.count; i++) {
		stacks_unfold(tracks->boxes.stacks, tracks->sums.items[i].stack, &frames);
		buffer_add_text(out, i ? ",[" : "[");
		for (size_t j = frames.count; j--;) {
			char *at = put_frame(w, buffer_reserve(out, sizeof(struct number)),
					     frames.items[j]);

			*at++ = j ? ',' : ']';
			out->size = (size_t)(at - out->data);
		}
		output_drain(w->output);
	}
	buffer_add_text(out, "],\"weights\":[");
	for (size_t i = 0; i < tracks->sums.count; i++) {
		buffer_add_text(out, i ? "," : "");
		add_weight(w, tracks->sums.items[i].weight);
		output_drain(w->output);
	}
	buffer_add_text(out, "],\"endValue\":");
	add_weight(w, track->weight);
}

/* The file's name is the only place for its facts that speedscope shows. */
static char *summary_line(const struct view *view)
{
	struct buffer line = { 0 };

	buffer_add_text(&line, view->title);
	VEC_EACH (fact, &view->facts->list)
		buffer_printf(&line, " | %s: %s", fact->label, fact->text);
	return buffer_take(&line);
}

/* speedscope draws a box for each frame, so a function is one frame, at its hottest line. */
static void write_frames(struct writer *w)
{
	const struct profile *profile = w->view->profile;
	SCOPED(mem_drop) uint32_t *hottest = boxes_weigh_lines(profile, w->view->series);
	struct buffer *out = &w->output->buffer;

	VEC_EACH (box, &w->frames) {
		const struct frame *frame = &profile->frames.items[hottest[*box]];

		buffer_add_text(out, box == w->frames.items ? "\n{\"name\":" : ",\n{\"name\":");
		text_json(out, profile_frame_name(profile, *box));
		if (frame->file || frame->module) {
			buffer_add_text(out, ",\"file\":");
			text_json(out, strtab_get(&profile->strings, frame->file ?: frame->module));
		}
		if (frame->line)
			buffer_printf(out, ",\"line\":%u", frame->line);
		/* For our own reader; speedscope steps over them. */
		if (frame->file && frame->module) {
			buffer_add_text(out, ",\"module\":");
			text_json(out, profile_frame_module(profile, *box));
		}
		if (frame->kind != FRAME_MANAGED)
			buffer_printf(out, ",\"kind\":%d", frame->kind);
		buffer_add_byte(out, '}');
		output_drain(w->output);
	}
}

static void write_speedscope(const struct view *view, struct output *output)
{
	static const char *const units[] = {
		[UNIT_NANOSECONDS] = "milliseconds", [UNIT_BYTES] = "bytes", [UNIT_COUNT] = "none"
	};
	struct profile *profile = view->profile;
	struct writer w = { .view = view, .output = output };
	struct buffer *out = &output->buffer;
	SCOPED(mem_drop) char *name = summary_line(view);
	SCOPED(tracks_deinit) struct tracks tracks;

	tracks_init(&tracks, view);
	w.numbers = mem_alloc(profile->frames.count, sizeof(*w.numbers));
	buffer_add_text(out,
			"{\"$schema\":\"https://www.speedscope.app/file-format-schema.json\",\n"
			"\"exporter\":\"sideflame@" SIDEFLAME_VERSION "\",\n\"name\":");
	text_json(out, name);
	buffer_add_text(out, ",\n\"activeProfileIndex\":0,\n\"profiles\":[");
	VEC_EACH (track, &tracks.list) {
		buffer_add_text(out, track == tracks.list.items ? "\n{\"name\":" : ",\n{\"name\":");
		text_json(out, profile_thread_label(profile, track->thread));
		buffer_printf(out, ",\"unit\":\"%s\",\"startValue\":0,",
			      units[series_kind(view->series)->unit]);
		if (view->as_timeline)
			write_evented(&w, &tracks, track);
		else
			write_sampled(&w, &tracks, track);
		buffer_add_byte(out, '}');
	}
	buffer_add_text(out, "],\n\"shared\":{\"frames\":[");
	write_frames(&w);
	buffer_add_text(out, "]}}\n");
	free(w.numbers);
	id_list_deinit(&w.frames);
}

static uint64_t timeline_bytes(const struct view *view)
{
	return tracks_bytes(view, EVENT_PAIR_BYTES, 0);
}

static uint64_t sums_bytes(const struct view *view)
{
	SCOPED(tracks_deinit) struct tracks tracks;
	uint64_t frames = 0;

	tracks_init(&tracks, view);
	VEC_EACH (track, &tracks.list) {
		tracks_add_up(&tracks, track);
		VEC_EACH (sum, &tracks.sums)
			frames += tracks.depths[sum->stack];
	}
	return frames * SAMPLED_FRAME_BYTES;
}

const struct write_format speedscope_format = {
	.name = "speedscope",
	.extensions = { ".speedscope.json", ".json", ".speedscope" },
	.details = DETAIL_TIMELINE,
	.write = write_speedscope,
	.timeline_bytes = timeline_bytes,
	.sums_bytes = sums_bytes,
	.max_bytes = OUTPUT_MAX_BYTES,
};
