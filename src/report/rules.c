#include "report/rules.h"

#include "base/text.h"

/* Flight Recorder names no files, but a sampler's frame of the same class does. */
static uint32_t file_of(const struct figures *f, const struct frame *frame)
{
	const char *name = figures_text(f, frame->name);
	const char *dot = memrchr(name, '.', strcspn(name, "("));

	if (frame->file || !frame->line || !dot)
		return frame->file;
	size_t length = (size_t)(dot + 1 - name);

	VEC_EACH (other, &f->profile->frames) {
		const char *text = figures_text(f, other->name);

		if (other->file && !strncmp(text, name, length) &&
		    text[length + strcspn(text + length, ".(")] == '(')
			return other->file;
	}
	return 0;
}

void finding_name_frame(struct finding *finding, const struct figures *f, uint32_t id)
{
	const struct frame *frame = &f->profile->frames.items[id];
	uint32_t path = file_of(f, frame);
	const char *file = text_basename(figures_text(f, path));
	struct problem *problem = &finding->problem;

	SAY(finding, "%s", figures_text(f, frame->name));
	file = strrchr(file, '\\') ? strrchr(file, '\\') + 1 : file;
	if (frame->line)
		SAY(finding, *file ? " at %s:%u" : " at line %s%u", file, frame->line);
	if (problem->method)
		return;
	problem->method = frame->name;
	problem->file = path;
	problem->line = frame->line;
}

static uint32_t innermost_named(const struct profile *profile, uint32_t stack, uint32_t method)
{
	for (; stack; stack = stacks_parent(&profile->stacks, stack)) {
		uint32_t frame = stacks_frame(&profile->stacks, stack);

		if (profile->frames.items[frame].name == method)
			return frame;
		if (owners_is_application(&profile->owners, frame))
			break;
	}
	return SITE_NONE;
}

void finding_name_method(struct finding *finding, const struct figures *f, uint32_t method,
			 enum sample_kind kind)
{
	SCOPED(tally_deinit) struct tally lines = { 0 };

	VEC_EACH (sample, &f->profile->series[kind].samples) {
		uint32_t id = innermost_named(f->profile, sample->stack, method);
		const struct frame *frame = id == SITE_NONE ? NULL : &f->profile->frames.items[id];

		if (frame && frame->line)
			tally_add(&lines, frame->file, frame->line, 1, sample->weight)->bytes = id;
	}
	tally_sort(&lines);
	if (lines.sums.count) {
		finding_name_frame(finding, f, (uint32_t)tally_first(&lines).bytes);
		return;
	}
	SAY(finding, "%s", figures_text(f, method));
	finding->problem.method = finding->problem.method ?: method;
}

void finding_blame(struct finding *finding, const struct figures *f, const struct blame *blame,
		   enum sample_kind kind)
{
	struct sum site = tally_first(&blame->sites), type = tally_first(&blame->types);

	if (!site.total) {
		finding->problem.verb = "profile";
		finding->problem.arguments = kind == SAMPLE_ALLOC     ? "-e alloc" :
					     kind == SAMPLE_EXCEPTION ? "-e exception" :
									"-e lock";
	}
	if (!site.total)
		site = (struct sum){ .detail = type.name, .total = type.total };
	if (!site.total) {
		SAY(finding, "; `sideflame profile -e %s` shows where", sample_kinds[kind].name);
		return;
	}
	finding->problem.type = site.detail;
	SAY(finding, "; %.0f%% is%s%s%s", units_percent(site.total, blame->total),
	    site.detail ? " " : "", figures_text(f, site.detail), site.name ? " in " : "");
	if (site.name)
		finding_name_method(finding, f, site.name, kind);
}

uint32_t rules_frame_of(struct figures *f, uint32_t stack)
{
	const struct profile *profile = f->profile;
	struct site site = sites_find(&f->sites, stack);

	for (; stack; stack = stacks_parent(&profile->stacks, stack)) {
		uint32_t id = stacks_frame(&profile->stacks, stack);
		const struct frame *frame = &profile->frames.items[id];

		if (site.has_application ? frame->box == site.method :
					   frame_kind_is_managed(frame->kind))
			return id;
	}
	return SITE_NONE;
}

struct metric_point rules_metric(const struct figures *f, enum metric metric)
{
	return metric_summarize(metrics_get(f->profile->metrics, metric));
}

/* The stretch overstates it where a holder sleeps, and only the runtime's threads are held up. */
double rules_discount(const struct evidence *e, double waiters)
{
	uint64_t queued_ns = 0;

	VEC_EACH (thread, &e->waiting.threads)
		if (thread->runs_application)
			queued_ns += thread->wall_ns -
				     MIN(thread->resting_ns + thread->cpu_ns, thread->wall_ns);
	return waiters * fmax(1 / e->stretch, sees_waits(e->figures) ?
						      1 - figures_share(e->figures, queued_ns) :
						      0);
}

bool sees_waits(const struct figures *f)
{
	const struct trace_info *info = &f->profile->info;

	return f->profile->series[SAMPLE_WALL].weight && !info->has_only_cpu &&
	       !info->lacks_threads && !info->lacks_times;
}
