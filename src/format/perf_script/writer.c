/*
 * PerfView ignores a sample's period, and weighs it by the time to the next on the same processor.
 * So samples are laid end to end on processors, which moves each by up to half an interval; and
 * where none follows, an idle one does, as in a recording of a whole machine.
 */
#include "format/perf_script/writer.h"

#include <ctype.h>
#include <inttypes.h>

/* A timeline goes by thread. It is replayed for each stretch of time that has about this many. */
#define SAMPLES_AT_ONCE 500000
#define NS_PER_US 1000

struct moment {
	uint64_t time_ns;
	uint32_t thread, stack;
};

struct stretch {
	uint64_t from_ns, to_ns, interval_ns;
	uint64_t last_ns; /* of all samples */
	uint32_t thread;
	VEC(struct moment) moments;
};

/* A made-up processor. */
struct lane {
	uint64_t free_ns; /* when its last sample ends */
	bool is_idle;
};

struct writer {
	const struct perf_script *script;
	struct output *output;
	VEC(struct lane) lanes;
};

static void gather(void *context, const struct span *span)
{
	struct stretch *s = context;

	for (uint64_t at_ns = s->interval_ns; at_ns <= span->duration_ns; at_ns += s->interval_ns) {
		uint64_t time_ns = span->start_ns + at_ns;

		s->last_ns = MAX(s->last_ns, time_ns);
		if (time_ns >= s->from_ns && time_ns < s->to_ns)
			VEC_PUSH(&s->moments, (struct moment){ time_ns, s->thread, span->stack });
	}
}

static int compare_moments(const void *left, const void *right)
{
	const struct moment *a = left, *b = right;

	return COMPARE(a->time_ns, b->time_ns) ?: COMPARE(a->thread, b->thread);
}

/* Readers find the parts of a line by its punctuation. */
static void add_without(struct buffer *out, const char *text, const char *reserved)
{
	for (; *text; text++)
		buffer_add_byte(out, strchr(reserved, *text) ? '_' : (uint8_t)*text);
}

static void add_frame(struct buffer *out, const struct profile *profile, uint32_t id)
{
	enum frame_kind kind = profile->frames.items[id].kind;
	const char *module = profile_frame_module(profile, id);
	bool is_managed = frame_kind_is_managed(kind);

	/* Addresses are not kept; the top half is the kernel's all the same. */
	buffer_printf(out, "\t%16" PRIx64 " %s (",
		      (kind == FRAME_KERNEL ? UINT64_MAX << 31 : 0) + (uint64_t)id + 1,
		      profile_frame_name(profile, id));
	add_without(out,
		    kind == FRAME_KERNEL ? "[kernel.kallsyms]" :
		    *module		 ? module :
		    is_managed		 ? "dynamic" :
					   "[unknown]",
		    "()");
	buffer_add_text(out, is_managed ? ".dll)\n" : ")\n");
}

static void add_time(const struct writer *w, const struct lane *lane, const char *event)
{
	struct buffer *out = &w->output->buffer;

	buffer_printf(out, " [%03td] ", lane - w->lanes.items);
	buffer_add_decimal(out, (w->script->start_ns + lane->free_ns) / NS_PER_US, 6);
	buffer_printf(out, ": %10" PRIu64 " %s: \n", w->script->interval_ns, event);
}

/* End the samples that lasted until before @time_ns and that no other can follow at once. */
static void idle_lanes(struct writer *w, uint64_t time_ns)
{
	VEC_EACH (lane, &w->lanes) {
		if (lane->is_idle || lane->free_ns + w->script->interval_ns / 2 >= time_ns)
			continue;
		buffer_add_text(&w->output->buffer, "swapper 0/0");
		add_time(w, lane, "idle");
		buffer_add_text(&w->output->buffer,
				"\t               0 idle ([kernel.kallsyms])\n\n");
		lane->is_idle = true;
	}
}

static struct lane *take_lane(struct writer *w, uint64_t time_ns)
{
	struct lane *idle = NULL;

	idle_lanes(w, time_ns);
	VEC_EACH (lane, &w->lanes) {
		if (!lane->is_idle && lane->free_ns < time_ns + w->script->interval_ns / 2)
			return lane;
		if (lane->is_idle && !idle)
			idle = lane;
	}
	if (!idle) {
		VEC_PUSH(&w->lanes, (struct lane){ 0 });
		idle = &w->lanes.items[w->lanes.count - 1];
	}
	*idle = (struct lane){ time_ns };
	return idle;
}

static void add_sample(struct writer *w, const struct moment *moment)
{
	const struct profile *profile = w->script->profile;
	const struct thread *thread = &profile->threads.items[moment->thread];
	const char *own_name = strtab_get(&profile->strings, thread->name);
	const char *name = *own_name ? own_name : w->script->name;
	struct lane *lane = take_lane(w, moment->time_ns);
	struct buffer *out = &w->output->buffer;

	if (!isalpha((unsigned char)*name) && *name != '.')
		buffer_add_byte(out, '_');
	add_without(out, name, "/[]:");
	buffer_printf(out, " %" PRIu32 "/%" PRIu64, w->script->pid, thread->tid);
	add_time(w, lane, "cpu-clock");
	lane->free_ns += w->script->interval_ns;
	for (uint32_t stack = moment->stack; stack != STACK_EMPTY;
	     stack = stacks_parent(&profile->stacks, stack))
		add_frame(out, profile, stacks_frame(&profile->stacks, stack));
	buffer_add_byte(out, '\n');
	output_drain(w->output);
}

static void gather_all(const struct profile *profile, struct stretch *s)
{
	s->moments.count = 0;
	for (s->thread = 0; s->thread < profile->threads.count; s->thread++)
		timeline_replay(profile->series[SAMPLE_CPU].timeline, s->thread, gather, s);
}

void perf_script_write(const struct perf_script *script, struct output *output)
{
	uint64_t samples = script->profile->series[SAMPLE_CPU].weight / script->interval_ns;
	struct stretch s = { .interval_ns = script->interval_ns };
	struct writer w = { script, output };

	gather_all(script->profile, &s);
	for (uint64_t step_ns = s.last_ns / (samples / SAMPLES_AT_ONCE + 1) + 1;
	     s.from_ns <= s.last_ns; s.from_ns = s.to_ns) {
		s.to_ns = s.from_ns + step_ns;
		gather_all(script->profile, &s);
		VEC_SORT(&s.moments, compare_moments);
		VEC_EACH (moment, &s.moments)
			add_sample(&w, moment);
	}
	idle_lanes(&w, UINT64_MAX);
	free(w.lanes.items);
	free(s.moments.items);
}
