/* rules.h: what the rules in problems.c's table share, and the rules themselves. */
#pragma once

#include "model/metrics.h"
#include "report/problems.h"
#include "report/waiting.h"

/** What the rules judge by. */
struct evidence {
	struct figures *figures;
	struct waiting waiting;

	/**
	 * How many times longer work took because threads waited for a processor; at least 1. Times
	 * are divided by it, so that neither a neighbour's load nor a quota is blamed on the code.
	 */
	double stretch;
};

struct finding {
	struct problem problem; /* its event and command begin as the rule's */
	struct buffer text;
	bool is_symptom; /* see ->after of struct check */
};

#define SAY(finding, ...) buffer_printf(&(finding)->text, __VA_ARGS__)

/**
 * Append "Cart.Add() (Cart.cs:12)" for the frame @id. The first that is named is the one to blame.
 */
void finding_name_frame(struct finding *finding, const struct figures *figures, uint32_t id);

/** The same for the string @method, at the line that weighs most in the samples of @kind. */
void finding_name_method(struct finding *finding, const struct figures *figures, uint32_t method,
			 enum sample_kind kind);

/** Say which method, or else which type, has most of @blame, which is of samples of @kind. */
void finding_blame(struct finding *finding, const struct figures *figures,
		   const struct blame *blame, enum sample_kind kind);

/** The application's innermost frame in @stack; else its innermost method's; else SITE_NONE. */
uint32_t rules_frame_of(struct figures *figures, uint32_t stack);

/** The mean, the extremes and the last value of @metric; all NAN if it was not recorded. */
struct metric_point rules_metric(const struct figures *figures, enum metric metric);

/** What is left of @waiters, a mean number of threads, if none ever had to wait for a processor. */
double rules_discount(const struct evidence *evidence, double waiters);

/** Whether samples show what threads wait for. */
bool sees_waits(const struct figures *figures);

typedef bool rule_test(const struct figures *figures);
typedef bool rule(struct finding *finding, const struct evidence *evidence);

/* rules_hangs.c */
rule_test sees_deadlocks, sees_stuck, sees_awaits, sees_end;
rule find_oom_kill, find_end, find_stop, find_deadlock, find_finalizer, find_stuck, find_awaits;
bool rules_saw_oom_kill(const struct figures *figures);

/** If so, whoever allocated the most need not be who holds the memory, and is not blamed. */
bool rules_is_mostly_garbage(const struct figures *figures);

/**
 * How many awaits like @group the first snapshot had; UINT64_MAX if it is not the application's.
 */
uint64_t rules_awaiting_before(struct figures *figures, const struct await_group *group);

/* rules_waits.c */
rule_test sees_calls, sees_pools, sees_starvation, sees_locks;
rule find_exhausted_pool, find_slow_dependency, find_blocked_workers, find_starvation,
	find_hot_lock;

/* rules_growth.c */
rule_test sees_threads, sees_sockets, sees_descriptors, sees_heap_growth, sees_native_growth,
	sees_memory, sees_heap_limit;
rule find_thread_leak, find_socket_leak, find_descriptor_leak, find_heap_growth, find_native_growth,
	find_memory_limit, find_heap_limit;
char *note_uncollected_heap(const struct figures *figures);

/* rules_cpu.c */
rule_test sees_throttling, sees_exceptions, sees_allocations, sees_pauses, sees_compiling, sees_cpu;
rule find_throttling, find_exception_loop, find_storm, find_pauses, find_warm_up, find_saturation;
double rules_stretch(const struct figures *figures);
char *note_busy_machine(const struct figures *figures);
