#include "watch/segmenter.h"

#include "base/fd.h"
#include "base/wait.h"
#include "format/reader.h"
#include "model/profile_metrics.h"
#include "source/segments.h"
#include "watch/sum.h"

#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>

/* Names of code that is long gone pile up, and only a new start drops them. */
#define MAX_GROWTH (64 * MIB)

/* The ring drops whole segments, so one that grows larger is ended early. */
#define MAX_TRACE_SIZE (4 * MIB)

/* EventPipe's sampler stops the runtime 1,000 times a second, so it gets one part in this many. */
#define BURST_SHARE 10
#define MIN_BURST_NS (NS_PER_S / 2)
#define MIN_USEFUL_BURST_NS (100 * NS_PER_MS) /* of one that a cut has ended early */

/* One scrape often begins just after another has ended, and no burst is worth starting between. */
#define BURST_DELAY_NS (100 * NS_PER_MS)

void segmenter_keep_bytes(struct segmenter *s, const void *data, size_t size)
{
	if (!s->options->folder || s->is_trace_broken || !size)
		return;
	s->trace = s->trace < 0 ? fd_scratch() : s->trace;
	s->trace_size += size;
	s->is_trace_broken = s->trace < 0 || !fd_write_all(s->trace, data, size);
	if (!s->is_trace_broken)
		return;
	SCOPED(mem_drop)
	char *text = mem_printf("its recordings will have gaps: cannot write a temporary file: %s",
				strerror(errno));

	note_say(s->channel, NOTE_WARNING, text);
}

void segmenter_send_trace(struct segmenter *s, struct cut cut)
{
	if (s->trace >= 0 && !s->is_trace_broken)
		note_send(s->channel,
			  &(struct note){ NOTE_TRACE, .engine = s->session->engine, .cut = cut,
					  .size = s->trace_size },
			  NULL, s->trace);
	fd_close(&s->trace);
	s->trace_size = 0;
	s->is_trace_broken = false;
}

struct error *segmenter_take_bytes(struct segmenter *s, const void *data, size_t size)
{
	segmenter_keep_bytes(s, data, size);
	if (!s->reader) {
		s->reader_start_ns = wait_now_ns();
		s->profile = sum_create_profile(s->options->kinds, 0);
		s->profile->symbols = &s->options->symbols;
		s->reader = s->session->engine->format->create(s->profile);
	}
	if (s->reader->done)
		return NULL;
	buffer_add(s->reader->input, data, size);
	return s->reader->advance(s->reader);
}

/* Have a burst of @burst_ns stand for all the time from @since_ns to @until_ns. */
static void scale_burst(struct profile *profile, uint64_t burst_ns, uint64_t since_ns,
			uint64_t until_ns)
{
	uint64_t length_ns = MAX(until_ns - MIN(since_ns, until_ns), burst_ns);
	double factor = (double)length_ns / (double)burst_ns;

	for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++) {
		struct series *series = &profile->series[kind];

		series->weight = 0;
		VEC_EACH (sample, &series->samples) {
			sample->weight = (uint64_t)((double)sample->weight * factor);
			series->weight += sample->weight;
		}
		series->estimate =
			kind == SAMPLE_CPU ?
				"from a short burst of samples at safepoints, scaled up to the period" :
				"from a short burst of events, scaled up to the period";
	}
	profile->info.start_unix_ns = wait_unix_ns() - (wait_now_ns() - since_ns);
	profile->info.duration_ns = length_ns;
}

static struct error *send_segment(struct segmenter *s, struct cut cut)
{
	const struct process *process = s->session->subject.process;
	struct trace_info *info = &s->profile->info;
	SCOPED(mem_drop) char *runtime = runtime_describe(&process->runtime);
	SCOPED(fd_close) int file = -1;

	VEC_EACH (caveat, &info->caveats)
		note_say(s->channel, NOTE_WARNING, *caveat);
	/* A command line can hold secrets, and profiles leave the machine. */
	trace_info_set(&info->command, process->name);
	trace_info_set(&info->runtime, runtime);
	info->process_cpu_ns = 0; /* it is not read at the cuts */
	if (sum_has_samples(s->profile))
		TRY(sum_write_profile(s->profile, s->labels, SAMPLE_KINDS, &file));
	note_send(s->channel,
		  &(struct note){ NOTE_SEGMENT, .cut = cut, .start_unix_ns = info->start_unix_ns,
				  .duration_ns = info->duration_ns,
				  .samples = s->profile->series[SAMPLE_CPU].count,
				  .lost = info->lost_events },
		  NULL, file);
	return NULL;
}

static void check_growth(struct segmenter *s)
{
	struct rusage usage = { 0 };

	getrusage(RUSAGE_SELF, &usage);
	uint64_t memory = (uint64_t)usage.ru_maxrss * KIB;

	s->first_memory = s->first_memory ?: memory;
	if (memory - s->first_memory > MAX(MAX_GROWTH, s->first_memory) && !wait_interrupts()) {
		s->renewal = "to drop the names of code that is gone";
		raise(SIGTERM);
	}
}

static void drop_profile(struct segmenter *s)
{
	reader_drop(&s->reader);
	s->reader = NULL;
	profile_destroy(MOVE(s->profile));
	malloc_trim(0);
	check_growth(s);
}

static void send_empty_segment(const struct segmenter *s, struct cut cut)
{
	if (s->session->has_begun)
		note_send(s->channel, &(struct note){ NOTE_SEGMENT, .cut = cut }, NULL, -1);
}

static struct error *end_segment(struct segmenter *s, struct cut cut)
{
	segmenter_send_trace(s, cut);
	if (!s->reader) {
		send_empty_segment(s, cut);
		return NULL;
	}
	struct error *err = s->reader->finish(s->reader, NULL) ?: send_segment(s, cut);

	drop_profile(s);
	return err;
}

static uint64_t next_cut(void *context)
{
	struct segmenter *s = context;

	if (s->cut.time_ns)
		return s->cut.time_ns;
	if (!recv(s->channel, &s->cut, sizeof(s->cut), MSG_DONTWAIT) && !wait_interrupts())
		raise(SIGTERM);
	s->cut_seen_ns = wait_now_ns();
	if (!s->cut.time_ns && s->trace_size > MAX_TRACE_SIZE &&
	    !s->session->engine->samples_in_bursts)
		s->cut = (struct cut){ s->cut_seen_ns };
	return s->cut.time_ns ?: WAIT_FOREVER;
}

static struct error *take_cut(void *context)
{
	struct segmenter *s = context;
	struct cut cut = s->cut;

	s->cut.time_ns = 0;
	return end_segment(s, cut);
}

/* By the readings, a profile says whether the process was throttled or short of memory. */
static uint64_t tend(void *context, bool has_ended)
{
	struct segmenter *s = context;
	uint64_t before_ns = s->monitor->last.time_ns, due_ns = monitor_tend(s->monitor, has_ended);
	struct metric_reading reading = s->monitor->last;

	if (s->profile && reading.time_ns != before_ns && !s->session->engine->samples_in_bursts) {
		reading.time_ns -= MIN(s->reader_start_ns, reading.time_ns);
		profile_add_metrics(s->profile, &reading);
	}
	return due_ns;
}

/* Returns false only if @deadline_ns came before a cut, an interrupt and the process's end. */
static bool await_cut(struct segmenter *s, uint64_t deadline_ns)
{
	while (next_cut(s) == WAIT_FOREVER && !wait_interrupts() && !s->session->has_ended) {
		if (wait_now_ns() >= deadline_ns)
			return false;
		monitor_wait(s->monitor, s->channel, deadline_ns);
		s->session->has_ended = s->monitor->end_ns;
	}
	return true;
}

/* Sample for a share of the @gap_ns since the last burst. Stores for how long it really did. */
static struct error *take_burst(struct segmenter *s, struct recording *recording, uint64_t gap_ns,
				uint64_t *burst_ns_out)
{
	recording->duration_ns =
		MAX(MIN(gap_ns, SEGMENTER_MAX_BURST_GAP_NS) / BURST_SHARE, MIN_BURST_NS);
	struct error *err = session_run_engine(s->session);

	segmenter_send_trace(s, (struct cut){ wait_now_ns() });
	if (err || !s->reader)
		return err;
	uint64_t end_ns = MAX(s->cut.time_ns ? s->cut_seen_ns : wait_now_ns(), s->reader_start_ns);

	TRY(s->reader->finish(s->reader, NULL));
	*burst_ns_out = MIN(end_ns - s->reader_start_ns, recording->duration_ns);
	return NULL;
}

/* Each segment begins with a burst. The time of one that is too short for it goes to the next. */
static struct error *record_in_bursts(struct segmenter *s, struct recording *recording)
{
	for (uint64_t since_ns = 0; !s->session->has_ended && !wait_interrupts();) {
		uint64_t burst_ns = 0, now_ns = wait_now_ns();
		uint64_t gap_ns = since_ns ? now_ns - s->reader_start_ns : s->options->period_ns;
		struct error *err = NULL;

		if (!since_ns || !await_cut(s, now_ns + BURST_DELAY_NS))
			err = take_burst(s, recording, gap_ns, &burst_ns);
		since_ns = since_ns ?: s->reader_start_ns;
		if (!err)
			await_cut(s, WAIT_FOREVER);
		struct cut cut = s->cut.time_ns ? s->cut : (struct cut){ wait_now_ns(), true };

		s->cut.time_ns = 0;
		if (burst_ns >= MIN_USEFUL_BURST_NS) {
			scale_burst(s->profile, burst_ns, since_ns, cut.time_ns);
			err = send_segment(s, cut);
			since_ns = cut.time_ns;
		} else {
			send_empty_segment(s, cut);
		}
		drop_profile(s);
		TRY(err);
	}
	return NULL;
}

static struct error *record_steadily(struct segmenter *s)
{
	struct error *err = session_run_engine(s->session);

	return error_first(err, end_segment(s, (struct cut){ wait_now_ns(), true }));
}

struct error *segmenter_record(struct segmenter *s, struct recording *recording,
			       struct kallsyms *kernel)
{
	const struct segments segments = { kernel,
					   s->channel,
					   next_cut,
					   take_cut,
					   tend,
					   s->monitor->exit_watch.pidfd,
					   s->monitor->source };

	recording->duration_ns = 0;
	recording->segments = &segments;
	struct error *err = s->session->engine->samples_in_bursts ? record_in_bursts(s, recording) :
								    record_steadily(s);

	recording->segments = NULL;
	return err;
}
