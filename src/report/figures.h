/* figures.h: a filtered profile's records and samples, added up for the reports. */
#pragma once

#include "report/request_figures.h"
#include "report/stuck.h"

struct gc_figures {
	enum coverage coverage;
	uint64_t collections, concurrent;
	uint64_t allocated, allocated_ns; /* between the first collection and the last */
	uint64_t last_ns; /* when the last began */
	bool misses_allocations; /* those made while a collection ran */
	uint64_t heap_peak, heap_first, heap_last; /* the last two after a collection */
	uint64_t paused_ns, induced_ns; /* cut at the ends of the time range */
	struct spread pauses;
	struct generation_figures {
		uint64_t collections;
		struct spread pauses;
	} generations[GENERATIONS];
	struct tally reasons; /* the detail is an enum gc_cause */
	VEC(struct record) longest;
};

/** Allocations, waits or exceptions. */
struct blame {
	enum coverage coverage;
	uint64_t count, total;
	uint64_t duration_ns; /* in which the total was counted; 0 if it gives no rate */
	const char *estimate; /* NULL if they were measured */
	uint32_t unrecorded; /* whose were not recorded, though others' were: a string, or 0 */
	struct tally types;
	struct tally sites; /* by method, and the detail is the type */
	struct spread durations; /* of the waits that have records */
};

struct jit_figures {
	enum coverage coverage;
	uint64_t count, total_ns, bytes;
	bool is_counted; /* the first two are by the runtime's counter */
	struct spread durations;
	struct tally tiers, methods;
};

struct pool_figures {
	enum coverage coverage;
	bool tells_size;
	uint64_t starvations, first_workers, most_workers;
	bool tells_blocking;
	uint64_t blocked_ns;
	uint64_t workers_ns; /* of which that is a part */
	struct tally sites;
};

struct figures {
	struct profile *profile;
	struct sites sites;
	size_t rows;
	uint64_t duration_ns; /* of the time range */
	struct gc_figures gc;
	struct blame alloc, locks, exceptions, rethrows;
	double counted_alloc_rate; /* by the runtime, if samples show under half of it; else 0 */
	struct idmap message_index; /* by an exception's type */
	id_list messages;
	struct jit_figures jit;
	struct pool_figures pool;
	struct stuck_figures stuck;
	struct request_figures served;
};

/** @profile has records, and its filter has been applied. @rows of the longest pauses are kept. */
void figures_init(struct figures *figures, struct profile *profile, purpose_finder purpose_of,
		  size_t rows);
void figures_deinit(struct figures *figures);

/** Whether the filter keeps @record, which has no stack and so passes no filter of frames. */
bool figures_keep(const struct figures *figures, const struct record *record);

/** The same whatever its time, for a record that names a method: it is a stack of that frame. */
bool figures_keep_method(const struct figures *figures, const struct record *record);

/** How much of @record's duration lies in the time range. */
uint64_t figures_time_in_range(const struct figures *figures, const struct record *record);

static inline const char *figures_text(const struct figures *figures, uint32_t string)
{
	return strtab_get(&figures->profile->strings, string);
}

/** The string that names @frame, which may be SITE_NONE. */
static inline uint32_t figures_name(const struct figures *figures, uint32_t frame)
{
	return frame == SITE_NONE ? 0 : figures->profile->frames.items[frame].name;
}

/** @part for each unit of the duration; for a time, that is a number of threads. */
static inline double figures_share(const struct figures *figures, uint64_t part)
{
	return figures->duration_ns ? (double)part / (double)figures->duration_ns : 0;
}

static inline double blame_per_second(const struct blame *blame)
{
	return blame->duration_ns ?
		       (double)blame->total / (double)blame->duration_ns * (double)NS_PER_S :
		       0;
}

/** The total of ->alloc, with no tables; or the runtime's own count, if the samples miss most. */
struct blame figures_all_allocations(const struct figures *figures);
