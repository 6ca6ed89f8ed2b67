#include "model/deadlocks.h"

void waits_record_deadlocks(struct profile *profile, purpose_finder purpose_of)
{
	const struct wait_snapshot *first = waits_first(&profile->waits, WAITS_LOCKS);
	const struct wait_snapshot *last = waits_last(&profile->waits, WAITS_LOCKS);
	SCOPED(sites_deinit) struct sites sites = { profile, purpose_of };

	if (!last || !profile->records)
		return;
	profile->records->lists[RECORD_DEADLOCK].coverage = COVERAGE_RECORDED;
	VEC_EACH (thread, &last->threads) {
		if (!thread->deadlock)
			continue;
		const struct wait_thread *before = wait_snapshot_thread(first, thread->tid);
		uint64_t since_ns = MIN(before && before->deadlock ? first->time_ns : last->time_ns,
					last->time_ns);
		uint32_t method = sites_find(&sites, thread->stack).method;

		records_add(profile->records,
			    &(struct record){ RECORD_DEADLOCK, since_ns, thread->tid,
					      .duration_ns = last->time_ns - since_ns,
					      .name = method == SITE_NONE ?
							      0 :
							      profile->frames.items[method].name,
					      .detail = thread->name });
	}
}
