#include "model/grid.h"

#include "base/radix.h"
#include "model/contexts.h"

/* At most this many buckets remain when threads are merged by pool, and in the coarsest grid. */
#define BUCKETS_WITH_THREADS 128
#define FEWEST_BUCKETS 24

/* How many bits of a cell's key each takes. */
#define BUCKET_BITS 10
#define ROUTE_BITS 8
_Static_assert(AXIS_MAX_BUCKETS <= 1 << BUCKET_BITS && GRID_MAX_ROUTES < 1 << ROUTE_BITS &&
		       LANES_MAX_THREADS <= 1 << (32 - ROUTE_BITS - BUCKET_BITS),
	       "a cell's key is too short");

struct filler {
	struct grid *grid;
	const uint32_t *nodes;
	const struct idmap *routes;
	uint16_t route; /* of the span that is being added */
	uint32_t *lanes; /* by thread */
	struct idmap index; /* of ->weights, by key_of() */
	VEC(uint64_t) weights;
	size_t budget;
	uint64_t grain_ns; /* a span is divided only at multiples of this */
};

struct time_axis time_axis_over(uint64_t start_ns, uint64_t end_ns, uint64_t interval_ns)
{
	uint64_t length_ns = end_ns > start_ns ? end_ns - start_ns : 1;
	uint64_t least_ns = MAX(length_ns / (AXIS_MAX_BUCKETS - 2) + 1,
				MIN(interval_ns, length_ns / 20) * 19 / 10);
	uint64_t bucket_ns = NS_PER_MS;

	for (int step = 0; bucket_ns < least_ns; step++) /* 1, 2, 5, 10... */
		bucket_ns = step % 3 == 1 ? bucket_ns / 2 * 5 : bucket_ns * 2;
	uint64_t early_ns = start_ns % bucket_ns;

	return (struct time_axis){ start_ns - early_ns, bucket_ns,
				   (uint32_t)((length_ns - 1) / bucket_ns +
					      ((length_ns - 1) % bucket_ns + early_ns) / bucket_ns +
					      1) };
}

static uint64_t key_of(struct cell cell)
{
	return idmap_pair(cell.node, ((uint32_t)cell.lane << ROUTE_BITS | cell.route)
						     << BUCKET_BITS |
					     cell.bucket);
}

static struct cell cell_of(uint64_t key, uint64_t weight)
{
	return (struct cell){ (uint32_t)(key >> 32), (uint32_t)key >> (ROUTE_BITS + BUCKET_BITS),
			      key >> BUCKET_BITS & ((1 << ROUTE_BITS) - 1),
			      key & ((1 << BUCKET_BITS) - 1), weight };
}

static void add_cell(struct filler *f, struct cell cell)
{
	*IDMAP_ITEM(&f->index, &f->weights, key_of(cell)) += cell.weight;
}

static void number_lanes(struct filler *f)
{
	const struct lanes *lanes = &f->grid->lanes;

	for (uint32_t i = 0; i < lanes->list.count; i++)
		f->lanes[lanes->list.items[i].thread] =
			f->grid->by_pool ? lanes->list.items[i].pool : i;
}

static void coarsen(struct filler *f)
{
	struct grid *grid = f->grid;
	uint32_t buckets = grid->axis.buckets >> grid->shift;
	bool halves = buckets > (grid->by_pool ? FEWEST_BUCKETS : BUCKETS_WITH_THREADS);

	if (!halves && grid->by_pool) {
		f->budget = SIZE_MAX;
		return;
	}
	SCOPED(mem_drop) uint64_t *keys = MOVE(f->index.keys.items);
	size_t count = f->weights.count;

	grid->shift += halves;
	grid->by_pool |= !halves;
	number_lanes(f);
	/*
	 * The weights are merged in place: they only get fewer, so writing never overtakes reading.
	 */
	idmap_deinit(&f->index);
	f->weights.count = 0;
	for (size_t i = 0; i < count; i++) {
		struct cell cell = cell_of(keys[i], f->weights.items[i]);

		if (halves)
			cell.bucket /= 2;
		else
			cell.lane = (uint16_t)grid->lanes.list.items[cell.lane].pool;
		add_cell(f, cell);
	}
}

static void add(struct filler *f, uint32_t thread, uint32_t stack, uint32_t bucket, uint64_t weight)
{
	f->grid->heat[bucket] += weight;
	add_cell(f, (struct cell){ f->nodes[stack], (uint16_t)f->lanes[thread], f->route,
				   (uint16_t)(bucket >> f->grid->shift), weight });
	while (UNLIKELY(f->weights.count > f->budget))
		coarsen(f);
}

/* Time is cut at the ends of buckets as it is at the ends of a time range: see series_add(). */
static void add_span(void *context, uint32_t thread, const struct span *span)
{
	struct filler *f = context;
	const struct time_axis *axis = &f->grid->axis;
	uint64_t time_ns = span->start_ns, left = span->duration_ns;

	while (left) {
		uint32_t bucket = time_axis_bucket(axis, time_ns);
		uint64_t part = left;

		if (f->grid->is_time && bucket + 1 < axis->buckets) {
			part = axis->start_ns + (bucket + 1) * axis->bucket_ns - time_ns;
			part = MIN((part + f->grain_ns - 1) / f->grain_ns * f->grain_ns, left);
		}
		add(f, thread, span->stack, bucket, part);
		time_ns += part;
		left -= part;
	}
}

static void add_routed_span(void *context, const struct context_sample *sample)
{
	struct filler *f = context;
	uint32_t route = idmap_find(f->routes, sample->route);

	f->route = route == IDMAP_NONE ? 0 : (uint16_t)(route + 1);
	add_span(f, sample->thread, &sample->span);
}

static uint64_t sort_key_of(const void *cell)
{
	return key_of(*(const struct cell *)cell);
}

void grid_init(struct grid *grid, const struct grid_source *source)
{
	const struct profile *profile = source->profile;
	const struct series *series = source->series;
	SCOPED(mem_drop) uint32_t *lanes = mem_alloc(profile->threads.count + 1, sizeof(*lanes));
	struct filler f = {
		.grid = grid,
		.nodes = source->nodes,
		.routes = source->routes,
		.lanes = lanes,
		.budget = source->budget,
		.grain_ns = series->has_whole_samples && sample_kind_is_timed(series->kind) ?
				    MAX(series->weight / MAX(series->count, 1), 1) :
				    1,
	};

	*grid = (struct grid){ .is_time = series_kind(series)->unit == UNIT_NANOSECONDS };
	if (series_has_times(series))
		grid->axis = source->axis;
	lanes_init(&grid->lanes, profile, series);
	grid->by_pool = grid->lanes.list.count > LANES_MAX_THREADS;
	number_lanes(&f);
	if (f.routes)
		contexts_replay(source->profile, series, add_routed_span, &f);
	else
		series_replay(series, profile, add_span, &f);

	VEC_RESERVE(&grid->cells, f.weights.count);
	for (size_t i = 0; i < f.weights.count; i++)
		VEC_PUSH(&grid->cells, cell_of(f.index.keys.items[i], f.weights.items[i]));
	idmap_deinit(&f.index);
	free(f.weights.items);
	VEC_RADIX_SORT(&grid->cells, sort_key_of);
}

void grid_deinit(struct grid *grid)
{
	lanes_deinit(&grid->lanes);
	free(grid->cells.items);
}
