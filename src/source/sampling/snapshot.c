#include "source/sampling/snapshot.h"

#include "base/wait.h"
#include "source/sampling/sleeper.h"
#include "target/memory.h"

#define FIRST_COPY (16 * KIB)
#define MAX_COPY (8 * MIB)
#define RETRY_NS (2 * NS_PER_MS)

bool snapshot_diagnose(struct diagnosis *diagnosis, const struct target *target)
{
	return diagnose_memory(diagnosis, target,
			       "the process's memory, which has its threads' stacks");
}

/* Nothing tells where a stack ends, so the copy grows until a trial walk stays within it. */
static bool capture_whole(struct sampler *s, const struct sampled_thread *thread,
			  struct capture *capture)
{
	struct unwinder *unwinder = &thread->process->unwinder;

	for (size_t limit = FIRST_COPY;; limit *= 8) {
		if (!sleeper_capture(thread->process, thread->tid, limit, &s->scratch, capture))
			return false;
		if (capture->stack_size < limit || limit >= MAX_COPY ||
		    unwinder_run(unwinder, capture, false) == UNWIND_WHOLE ||
		    !unwinder->walk.ran_out)
			return true;
	}
}

/* Returns whether a thread is left that has no stack. */
static bool take_round(struct sampler *s, uint64_t end_ns, bool is_first)
{
	bool is_any_left = false;

	VEC_EACH (each, &s->thread_table.threads) {
		struct sampled_thread *thread = *each;

		if (!thread || thread->has_fresh_stack || (thread->has_run && !is_first))
			continue;
		struct capture capture = { (uint32_t)thread->file.tid, end_ns };

		if (!capture_whole(s, thread, &capture)) {
			is_any_left |= !thread->has_run;
			continue;
		}
		sampler_will_wait(s, thread, &capture);
		sampler_waited(s, thread, end_ns, 2 * s->recording->duration_ns);
	}
	return is_any_left;
}

void snapshot_take(struct sampler *sampler, uint64_t end_ns)
{
	uint64_t deadline_ns = wait_now_ns() + sampler->recording->duration_ns;

	sampler_adopt_threads(sampler);
	for (bool is_first = true; take_round(sampler, end_ns, is_first) &&
				   wait_now_ns() < deadline_ns && !wait_interrupts();
	     is_first = false)
		wait_for(-1, 0, wait_now_ns() + RETRY_NS);
}
