#include "source/sampling/missed.h"

#include "base/fd.h"
#include "base/wait.h"
#include "source/sampling/sampler.h"
#include "target/threads.h"

#include <unistd.h>

#define FRAME_NAME "[not sampled]"
#define STAT_USER_TIME 14
#define FIRST_FREE_TID (1 << 22) /* above any that the kernel gives */

/*
 * Less than these is what unfinished intervals, coarse clocks and the agent's own thread explain.
 */
#define MIN_INTERVALS 4
#define MIN_NS (40 * NS_PER_MS)
#define MIN_PERCENT_OF_CPU 10
#define MIN_PERCENT_OF_TIME 3

/* On a busy machine a CPU timer fires late, and its sample then stands for the delay too. */
#define MIN_FIRST_NS (200 * NS_PER_MS)

/* An account that has been nearly right for this long is begun anew. */
#define SETTLED_NS (10 * NS_PER_S)

/* The time that samples can stand for; 0 once the process has ended. */
static uint64_t read_cpu_ns(struct sampler *s, const struct target *target)
{
	if (!s->lacks_kernel)
		return threads_total_cpu_ns(target);
	if (!fd_read_file(target->proc_fd, "stat", &s->scratch))
		return 0;
	return 1 + strtoull(stat_field(s->scratch.data, STAT_USER_TIME), NULL, 10) *
			   (NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK));
}

/* On made-up threads: as many as it takes for none to run for more than @most intervals. */
static void write_intervals(struct sampler *s, struct sampled_process *process, uint64_t intervals,
			    uint64_t most)
{
	uint32_t frame = frame_table_intern(
		&s->table, &(struct frame_text){ .kind = FRAME_LABEL, .name = FRAME_NAME });
	id_list frames = { .items = &frame, .count = 1 };

	for (uint64_t tid = FIRST_FREE_TID; intervals; tid++) {
		struct file_thread thread = { (uint64_t)process->inner_pid, tid };
		uint64_t part = MIN(intervals, most);

		sample_file_name_thread(&s->file, &thread, FRAME_NAME);
		if (!process->is_named)
			sample_file_name_process(&s->file, &thread, process->name);
		process->is_named = true;
		sample_file_sample(&s->file, &thread, s->written_ns, &frames, STANDARD_CPU, part);
		sample_file_end_thread(&s->file, &thread);
		intervals -= part;
	}
	gaps_caveat(&s->gaps, &s->file,
		    FRAME_NAME " is CPU time that no sample fell in, as in threads that end within "
			       "an interval");
}

void missed_time_review(struct sampler *sampler, struct sampled_process *process, uint64_t now_ns)
{
	struct missed_time *account = &process->missed;
	uint64_t cpu_ns = process->target ? read_cpu_ns(sampler, process->target) : 0;
	uint64_t read_ns = wait_now_ns(), interval_ns = sampler->header.interval_ns;
	struct missed_time fresh = { read_ns, cpu_ns, 0, account->has_missed };

	if (!account->since_ns && cpu_ns)
		*account = fresh;
	if (cpu_ns <= account->first_cpu_ns || now_ns <= account->since_ns)
		return;
	/* The clock was read a little after the last capture. */
	uint64_t time_ns = now_ns - account->since_ns;
	uint64_t used_ns = (uint64_t)((double)(cpu_ns - account->first_cpu_ns) * (double)time_ns /
				      (double)(read_ns - account->since_ns));
	uint64_t known_ns = account->intervals * interval_ns;
	uint64_t missed_ns = used_ns - MIN(known_ns, used_ns);

	if (missed_ns * 100 < MAX(used_ns * MIN_PERCENT_OF_CPU, time_ns * MIN_PERCENT_OF_TIME)) {
		if (time_ns >= SETTLED_NS)
			*account = fresh;
	} else if (missed_ns >=
		   MAX(MIN_INTERVALS * interval_ns, account->has_missed ? MIN_NS : MIN_FIRST_NS)) {
		write_intervals(sampler, process, missed_ns / interval_ns,
				MAX(time_ns / interval_ns, 1));
		/* What is left of an interval stays in the account. */
		*account = (struct missed_time){
			now_ns, account->first_cpu_ns + used_ns - missed_ns % interval_ns, 0, true
		};
	}
}
