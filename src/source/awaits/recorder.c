#include "source/awaits/recorder.h"

#include "base/fd.h"
#include "runtime/runtime_image.h"
#include "source/sampling/run.h"

#define DEFAULT_INTERVAL_NS (20 * NS_PER_MS)
/* Looks take 1.5% of a processor at most, which may be one of the target's. */
#define LOOK_REST 64
#define GC_RETRY_NS (2 * NS_PER_MS)
#define LAST_LOOK_NS NS_PER_S /* it may wait so long for a GC to end */
#define START_RETRY_NS (20 * NS_PER_MS)
#define START_NS (3 * NS_PER_S) /* by when a command's runtime can be read */
#define FEW_LOOKS 30

struct recorder {
	struct sampling_run run;
	int memory_fd;
	struct runtime_image runtime;
	struct await_reader *reader;

	struct pending_waits look;
	struct file_thread thread;
	id_list frames;
	uint64_t interval_ns, looked_ns, due_ns, looks;
	uint64_t file_start_ns; /* of the segment that knows ->thread */
};

enum engine_fit awaits_fit(const struct subject *subject, const struct recording *recording)
{
	return recording && recording_wants(recording, SAMPLE_AWAIT) && !subject->port &&
			       (!subject->process || subject->process->runtime.open_awaits) ?
		       ENGINE_FIT :
		       ENGINE_UNFIT;
}

static int by_number(const void *left, const void *right)
{
	return COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

/* Each wait that is seen stands for the time since the look before. */
static void write_look(struct recorder *r, uint64_t now_ns)
{
	struct sample_file *file = &r->run.sampler.file;
	const id_list *waits = &r->look.waits;

	VEC_SORT(&r->look.waits, by_number);
	if (r->run.sampler.header.start_ns != r->file_start_ns)
		r->thread.index = 0;
	r->file_start_ns = r->run.sampler.header.start_ns;
	sample_file_name_thread(file, &r->thread, "awaiting");
	for (size_t first = 0, i = 1; first < waits->count; i++) {
		if (i < waits->count && waits->items[i] == waits->items[first])
			continue;
		stacks_unfold(&r->look.stacks, waits->items[first], &r->frames);
		sample_file_own_sample(file, &r->thread, MAX(r->looked_ns, file->start_ns),
				       &r->frames, SAMPLE_AWAIT,
				       (i - first) * (now_ns - r->looked_ns));
		first = i;
	}
	r->looked_ns = now_ns;
	r->looks++;
}

static bool look(struct recorder *r)
{
	r->look.waits.count = 0;
	return r->reader->look(r->reader, &r->look);
}

static bool drain(struct sampling_run *run, uint64_t now_ns)
{
	struct recorder *r = (struct recorder *)run;
	uint64_t cpu_ns = wait_cpu_ns();

	if (now_ns < r->due_ns)
		return true;
	bool has_seen = look(r);
	uint64_t cost_ns = wait_cpu_ns() - cpu_ns;
	uint64_t gap_ns = has_seen ? MAX(r->interval_ns, LOOK_REST * cost_ns) :
				     MAX(GC_RETRY_NS, LOOK_REST / 8 * cost_ns);

	if (has_seen)
		write_look(r, now_ns);
	/* At random, so as not to fall into step with periodic work. */
	r->due_ns = wait_now_ns() + gap_ns / 2 + (now_ns * FIBONACCI_FACTOR >> 20) % gap_ns;
	return true;
}

static void check(struct sampling_run *run, uint64_t now_ns)
{
	struct recorder *r = (struct recorder *)run;

	(void)now_ns;
	if (r->reader->caveat)
		gaps_caveat(&run->sampler.gaps, &run->sampler.file, r->reader->caveat);
}

static uint64_t watch(struct sampling_run *run, poll_list *fds)
{
	(void)fds;
	return ((struct recorder *)run)->due_ns;
}

static void take_last_look(struct recorder *r, uint64_t end_ns)
{
	uint64_t deadline_ns = wait_now_ns() + LAST_LOOK_NS;

	while (end_ns > r->looked_ns && target_is_alive(r->run.target) &&
	       wait_now_ns() < deadline_ns)
		if (look(r))
			write_look(r, end_ns);
		else
			wait_for(-1, 0, wait_now_ns() + GC_RETRY_NS);
}

static struct error *stop(struct sampling_run *run, uint64_t end_ns)
{
	struct recorder *r = (struct recorder *)run;
	struct sampler *sampler = &run->sampler;

	take_last_look(r, end_ns);
	check(run, end_ns);
	uint64_t mean_ns = (end_ns - run->feed.start_ns) / MAX(r->looks, 1);

	if (r->looks < FEW_LOOKS && mean_ns > 2 * r->interval_ns) {
		SCOPED(mem_drop)
		char *text = mem_printf(
			"to bound the cost, or because of GCs, awaits were looked at only %s "
			"times; a longer recording gives better figures",
			units_count(r->looks).text);

		gaps_caveat(&sampler->gaps, &sampler->file, text);
	}
	sampler_settle(sampler, end_ns);
	/* This last event also gives the recording its length. */
	sampling_run_property(run, OWN_KEY_INTERVAL, mean_ns, sampler->file.is_full ? 0 : end_ns);
	return sampler_finish(sampler);
}

static void deinit(struct sampling_run *run)
{
	struct recorder *r = (struct recorder *)run;

	if (r->reader)
		r->reader->close(r->reader);
	runtime_image_deinit(&r->runtime);
	fd_close(&r->memory_fd);
	stacks_deinit(&r->look.stacks);
	id_list_deinit(&r->look.waits);
	id_list_deinit(&r->frames);
	sampling_run_deinit(run);
}

static struct error *open_reader(struct recorder *r)
{
	const struct process *process = r->run.subject->process;

	runtime_image_deinit(&r->runtime);
	TRY(runtime_image_init(&r->runtime, process, r->memory_fd));
	return process->runtime.open_awaits(
		&(struct async_input){ process->target, &r->runtime.image, r->runtime.major,
				       &r->run.sampler.table, r->run.recording->symbols },
		&r->reader);
}

static struct error *start(struct recorder *r)
{
	const struct process *process = r->run.subject->process;
	uint64_t deadline_ns = r->run.subject->command ? wait_now_ns() + START_NS : 0;
	struct error *err;

	if (!process->runtime.open_awaits)
		return error_create(ERROR_UNSUPPORTED, "%s does not tell of its awaits",
				    process->runtime.name);
	while ((err = open_reader(r)) && wait_now_ns() < deadline_ns &&
	       target_is_alive(process->target) &&
	       wait_for(-1, 0, wait_now_ns() + START_RETRY_NS) != WAIT_INTERRUPTED)
		error_destroy(err);
	if (err)
		return err;
	recording_note_attached(r->run.recording, process);
	/* The first look reads the whole heap, which is no reason to put the next one off. */
	look(r);
	/* No thread has these stacks, so they are given to the first. */
	r->thread = (struct file_thread){ (uint64_t)process->target->inner_pid,
					  (uint64_t)process->target->inner_pid };
	r->run.feed.start_ns = r->run.checked_ns = r->looked_ns = wait_now_ns();
	r->due_ns = r->looked_ns + r->interval_ns;
	sampling_run_begin(&r->run, r->interval_ns);
	return NULL;
}

struct error *awaits_open(const struct request *request, int memory_fd, struct feed **feed_out)
{
	static const struct sampling_source source = { drain, check, watch, stop, deinit };
	struct recorder *r = NEW(struct recorder);

	r->memory_fd = memory_fd;
	r->interval_ns = request->recording->interval_ns ?: DEFAULT_INTERVAL_NS;
	sampling_run_init(&r->run, request, &source, request->subject->process->target);
	*feed_out = &r->run.feed;
	TRY(sampling_check_interval(request->recording));
	return start(r);
}
