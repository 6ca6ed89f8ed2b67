#include "source/sampling/await_look.h"

#include "base/wait.h"
#include "target/pause.h"

#include <errno.h>

#define MAX_ATTEMPTS 6
#define RETRY_NS (5 * NS_PER_MS)

struct reading {
	struct clr_awaits *awaits;
	const struct target *target;
	struct await_look look;
	uint64_t max_pause_ns, deadline_ns;
	uint64_t old_ns,
		young_ns; /* the CPU time that each part took, when it last came to an end */
	bool may_stop;
};

static bool scan_old(struct reading *r, uint64_t deadline_ns)
{
	uint64_t start_ns = wait_cpu_ns();
	bool is_known = clr_awaits_know_old(r->awaits);

	if (!clr_awaits_scan_old(r->awaits, deadline_ns))
		return false;
	r->old_ns = is_known ? r->old_ns : wait_cpu_ns() - start_ns;
	return true;
}

/* If two readings agree, nothing has changed between them. */
static bool read_unpaused(struct reading *r, bool *is_exact_out)
{
	if (!scan_old(r, r->deadline_ns))
		return false;
	uint64_t start_ns = wait_cpu_ns();

	if (!clr_awaits_read(r->awaits, r->deadline_ns))
		return false;
	uint64_t first = clr_awaits_hash(r->awaits);

	r->young_ns = wait_cpu_ns() - start_ns;
	if (!clr_awaits_read(r->awaits, r->deadline_ns))
		return false;
	*is_exact_out = clr_awaits_hash(r->awaits) == first;
	return true;
}

/* The rest is for letting the threads go. */
static uint64_t pause_left_ns(const struct reading *r)
{
	uint64_t left_ns = r->max_pause_ns - MIN(r->look.pause_ns, r->max_pause_ns);

	return left_ns - left_ns / 10;
}

static bool read_paused(struct reading *r, bool may_scan_old)
{
	uint64_t limit_ns = pause_left_ns(r);
	struct pause pause;
	struct error *err = pause_prepare(&pause, r->target, limit_ns) ?: pause_begin(&pause);
	uint64_t deadline_ns = wait_now_ns() + limit_ns;
	bool is_read = !err && (!may_scan_old || scan_old(r, deadline_ns)) &&
		       clr_awaits_read(r->awaits, deadline_ns) && pause_holds(&pause);

	r->look.pause_ns += pause_end(&pause);
	r->may_stop = !err;
	error_destroy(err);
	return is_read;
}

struct await_look await_look_take(struct clr_awaits *awaits, const struct target *target,
				  uint64_t max_pause_ns, uint64_t timeout_ns)
{
	struct reading r = {
		awaits, target, { 0 }, max_pause_ns, wait_now_ns() + timeout_ns, .may_stop = true
	};

	for (unsigned attempts = 0; attempts < MAX_ATTEMPTS && wait_now_ns() < r.deadline_ns &&
				    !wait_interrupts() && target_is_alive(target);) {
		bool is_exact = false;

		if (gc_is_busy(&awaits->async->clr->gc)) {
			wait_for(-1, 0, wait_now_ns() + RETRY_NS);
			continue;
		}
		bool is_read = read_unpaused(&r, &is_exact);
		bool may_pause = r.may_stop && 2 * r.young_ns < pause_left_ns(&r) &&
				 ++attempts < MAX_ATTEMPTS;

		attempts += !may_pause;
		if (is_read && !is_exact && !may_pause)
			r.look.gap =
				r.may_stop ?
					"the process was not stopped, as that would take too "
					"long, so those that began or ended meanwhile may be missing" :
					"the process could not be stopped, so those that began or "
					"ended meanwhile may be missing";
		/* The oldest generation is read in a pause only once that has failed without. */
		if ((is_read && (is_exact || !may_pause)) ||
		    (may_pause &&
		     read_paused(&r, attempts > 1 && r.old_ns + r.young_ns < pause_left_ns(&r)))) {
			r.look.is_read = true;
			return r.look;
		}
	}
	r.look.gap = gc_is_busy(&awaits->async->clr->gc) ?
			     "the process was in a GC whenever it was looked at" :
			     "its heap kept changing, and could not be read in a short pause";
	return r.look;
}
