/* trigger.h: tell when a process has been busy for long enough to deserve a closer look. */
#pragma once

#include "base/error.h"
#include "base/mem.h"

#include <sys/types.h>

struct trigger {
	uint64_t percent, window_ns; /* all zeroes for none */
	uint64_t duration_ns, cool_down_ns;
};

/** Read "cpu>80%:30s" into the first two members. */
MUST_CHECK struct error *trigger_parse(struct trigger *trigger, const char *text);

struct cpu_reading {
	uint64_t time_ns, cpu_ns;
};

/** One process's recent use of CPU time. All zeroes at first. */
struct trigger_state {
	VEC(struct cpu_reading) readings;
	uint64_t quiet_until_ns;
};

void trigger_state_deinit(struct trigger_state *state);

/**
 * Take a @reading of a process that may use @quota_milli thousandths of a processor, or 0 if it has
 * no quota. Returns the percentage that it has used if the trigger fires, else 0.
 */
uint64_t trigger_check(const struct trigger *trigger, struct trigger_state *state,
		       struct cpu_reading reading, uint64_t quota_milli);
