/*
 * It counts as ThreadPool.ThreadCount and PendingWorkItemCount do: see PortableThreadPool.cs,
 * ThreadPoolWorkQueue.cs and ConcurrentQueueSegment.cs in dotnet/runtime. Fields are found by name.
 */
#include "runtime/clr/pool_metrics.h"

#include "base/text.h"
#include "model/metric.h"
#include "runtime/clr/peek.h"
#include "runtime/clr/statics.h"
#include "runtime/clr/types.h"

#define ARRAY_LENGTH 8
#define ARRAY_DATA 16
#define MAX_QUEUES 8
#define MAX_OBJECTS 100000
#define MAX_LOOKUP_GAP 64 /* in readings */

enum root { ROOT_POOL, ROOT_WORK, ROOT_LOCAL_QUEUES, ROOTS };

static const struct {
	const char *type, *field_ending;
} roots[ROOTS] = {
	{ "PortableThreadPool", ".ThreadPoolInstance" },
	{ "ThreadPool", ".s_workQueue" },
	{ "WorkStealingQueueList", "_queues" },
};

/* Offsets in objects; 0 until they are known. */
struct pool_layout {
	uint32_t separated; /* of the pool */
	uint32_t queues[MAX_QUEUES], queue_count, assignable; /* of the global queues' holder */
	uint32_t head; /* of a ConcurrentQueue */
	uint32_t slots, ends, is_frozen, next; /* of its segments */
	uint32_t local_head, local_tail; /* of a thread's own queue */
	uint64_t segment_type, local_type;
};

struct pool_metrics {
	const struct clr_image *image;
	const struct process_access *memory;
	unsigned major;
	struct gc gc;
	uint64_t cache_line; /* by which the pool's structs space their members */
	uint64_t type_slots[ROOTS]; /* where the runtime notes each type once it is loaded */
	uint64_t statics[ROOTS];
	struct pool_layout layout;
	unsigned lookup_gap, readings_to_lookup;

	/* Of one reading. */
	bool lacks_layout, is_torn;
	size_t objects;
};

static void note_field(void *context, const struct coreclr_field *field)
{
	struct pool_layout *l = context;
	const struct {
		const char *name;
		uint32_t *offset;
	} known[] = {
		{ "_separated", &l->separated },
		{ "_assignableWorkItemQueues", &l->assignable },
		{ "_head", &l->head },
		{ "_slots", &l->slots },
		{ "_headAndTail", &l->ends },
		{ "_frozenForEnqueues", &l->is_frozen },
		{ "_nextSegment", &l->next },
		{ "m_headIndex", &l->local_head },
		{ "m_tailIndex", &l->local_tail },
	};
	SCOPED(mem_drop) char *name = mem_strndup(field->name.text, field->name.size);

	if (field->is_static)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(known); i++)
		if (!strcmp(name, known[i].name))
			*known[i].offset = field->offset + 8;
	if (field->is_reference && l->queue_count < MAX_QUEUES &&
	    (!strcmp(name, "workItems") || text_ends_with(name, "PriorityWorkItems")))
		l->queues[l->queue_count++] = field->offset + 8;
}

/* Returns the type of @object; or 0. */
static uint64_t note_fields(struct pool_metrics *pool, struct coreclr *clr, uint64_t object)
{
	struct coreclr_type type;

	if (!object || !coreclr_type_read(clr, peek_word(pool->memory, object) & ~7ULL, &type))
		return 0;
	coreclr_each_field(clr, &type, note_field, &pool->layout);
	return type.address;
}

static uint64_t find_static(struct coreclr *clr, uint64_t type, const char *ending)
{
	SCOPED(coreclr_statics_deinit) struct coreclr_statics statics = { 0 };
	struct clr_roots found = { 0 };
	uint64_t address = 0;

	coreclr_statics_find_in(&statics, clr, type);
	coreclr_statics_locate(&statics, clr, &found);
	VEC_EACH (field, &found.statics)
		if (text_ends_with(field->name, ending))
			address = field->address;
	free(found.statics.items);
	return address;
}

static uint64_t loaded_type(const struct pool_metrics *pool, enum root root)
{
	return peek_word(pool->memory, pool->type_slots[root]) & ~7ULL;
}

static uint64_t root_object(const struct pool_metrics *pool, enum root root)
{
	return pool->statics[root] ? peek_word(pool->memory, pool->statics[root]) : 0;
}

static void look_up(struct pool_metrics *pool, struct coreclr *clr)
{
	struct pool_layout *l = &pool->layout;

	*l = (struct pool_layout){ 0 };
	for (enum root root = 0; root < ROOTS; root++)
		pool->statics[root] =
			find_static(clr, loaded_type(pool, root), roots[root].field_ending);
	uint64_t work = root_object(pool, ROOT_WORK), locals = root_object(pool, ROOT_LOCAL_QUEUES);

	note_fields(pool, clr, work);
	l->separated = 0; /* the queue has a field of that name too */
	note_fields(pool, clr, root_object(pool, ROOT_POOL));
	uint64_t queue = l->queue_count ? peek_word(pool->memory, work + l->queues[0]) : 0;

	if (note_fields(pool, clr, queue) && l->head)
		l->segment_type = note_fields(pool, clr, peek_word(pool->memory, queue + l->head));
	if (peek_u32(pool->memory, locals + ARRAY_LENGTH))
		l->local_type =
			note_fields(pool, clr, peek_word(pool->memory, locals + ARRAY_DATA));
}

struct pool_metrics *pool_metrics_create(struct coreclr *clr)
{
	struct pool_metrics *pool = NEW(struct pool_metrics);
	struct coreclr_type object = { 0 };

	*pool = (struct pool_metrics){ clr->image, clr->memory, clr->major, clr->gc,
				       clr->image->file->header.e_machine == EM_AARCH64 ? 128 :
											  64 };
	coreclr_type_read(clr, clr->object_type, &object);
	const struct ecma_metadata *metadata = coreclr_metadata(clr, object.module);
	uint64_t types = peek_word(clr->memory, object.module + clr->layout.module_types + 8);

	for (uint32_t row = 1; row <= ecma_count(metadata, ECMA_TYPE_DEF); row++)
		for (enum root root = 0; root < ROOTS; root++)
			if (slice_is(ecma_string(metadata,
						 ecma_cell(metadata, ECMA_TYPE_DEF, row, 1)),
				     roots[root].type))
				pool->type_slots[root] = types + 8ULL * row;
	look_up(pool, clr);
	return pool;
}

/* A background GC sets the low bits of a type's address. */
static bool is_instance(struct pool_metrics *pool, uint64_t object, uint64_t type)
{
	pool->is_torn |= (peek_word(pool->memory, object) & ~7ULL) != type ||
			 ++pool->objects > MAX_OBJECTS;
	return !pool->is_torn;
}

/* A segment that takes no more items has had twice its length added to its tail. */
static uint64_t count_global(struct pool_metrics *pool, uint64_t queue)
{
	const struct process_access *memory = pool->memory;
	const struct pool_layout *l = &pool->layout;
	uint64_t count = 0;

	for (uint64_t segment = queue ? peek_word(memory, queue + l->head) : 0;
	     segment && is_instance(pool, segment, l->segment_type);
	     segment = peek_word(memory, segment + l->next)) {
		uint32_t length =
			peek_u32(memory, peek_word(memory, segment + l->slots) + ARRAY_LENGTH);
		uint32_t head = peek_u32(memory, segment + l->ends + pool->cache_line);
		uint32_t items = peek_u32(memory, segment + l->ends + 2 * pool->cache_line) - head;

		if (peek_number(memory, segment + l->is_frozen, 1) && items >= 2 * length)
			items -= 2 * length;
		/* More than fit means that many were taken between our two reads. */
		pool->is_torn |= items > length;
		count += items;
	}
	return count;
}

static uint64_t count_local(struct pool_metrics *pool, uint64_t queue)
{
	const struct pool_layout *l = &pool->layout;

	pool->lacks_layout |= !l->local_head || !l->local_tail;
	if (pool->lacks_layout || !is_instance(pool, queue, l->local_type))
		return 0;
	uint32_t tail = peek_u32(pool->memory, queue + l->local_tail);
	int32_t items = (int32_t)(tail - peek_u32(pool->memory, queue + l->local_head));

	return (uint64_t)MAX(items, 0);
}

static uint64_t count_each(struct pool_metrics *pool, uint64_t array,
			   uint64_t (*count)(struct pool_metrics *pool, uint64_t queue))
{
	uint64_t sum = 0, length = MIN(peek_u32(pool->memory, array + ARRAY_LENGTH), MAX_OBJECTS);

	for (size_t i = 0; i < length && !pool->is_torn && !pool->lacks_layout; i++)
		sum += count(pool, peek_word(pool->memory, array + ARRAY_DATA + 8 * i));
	return sum;
}

static uint64_t count_items(struct pool_metrics *pool, uint64_t work)
{
	const struct pool_layout *l = &pool->layout;
	uint64_t count = 0;

	pool->lacks_layout |=
		!l->slots || !l->ends || !l->is_frozen || !l->next || !l->assignable ||
		(loaded_type(pool, ROOT_LOCAL_QUEUES) && !pool->statics[ROOT_LOCAL_QUEUES]);
	if (pool->lacks_layout)
		return 0;
	for (size_t i = 0; i < l->queue_count; i++)
		count += count_global(pool, peek_word(pool->memory, work + l->queues[i]));
	return count +
	       count_each(pool, peek_word(pool->memory, work + l->assignable), count_global) +
	       count_each(pool, root_object(pool, ROOT_LOCAL_QUEUES), count_local);
}

/* A pool that has never been used has none of these objects. */
static bool count_all(struct pool_metrics *pool, double *totals)
{
	uint64_t instance = root_object(pool, ROOT_POOL), work = root_object(pool, ROOT_WORK);
	uint64_t threads = 0;

	pool->is_torn = pool->lacks_layout = false;
	pool->objects = 0;
	for (enum root root = 0; root < ROOT_LOCAL_QUEUES; root++)
		pool->lacks_layout |= !pool->type_slots[root] ||
				      (loaded_type(pool, ROOT_POOL) && loaded_type(pool, root) &&
				       !pool->statics[root]);
	pool->lacks_layout |= instance && !pool->layout.separated;
	/* The second of the three 16-bit counts in ThreadCounts. */
	if (instance && is_instance(pool, instance, loaded_type(pool, ROOT_POOL)))
		threads = peek_u16(pool->memory,
				   instance + pool->layout.separated + pool->cache_line + 2);
	uint64_t items = work ? count_items(pool, work) : 0;

	if (pool->lacks_layout || pool->is_torn || gc_is_busy(&pool->gc) ||
	    work != root_object(pool, ROOT_WORK))
		return false;
	totals[METRIC_POOL_THREADS] = (double)threads;
	totals[METRIC_POOL_QUEUE] = (double)items;
	return true;
}

bool pool_metrics_read(struct pool_metrics *pool, double *totals)
{
	if (count_all(pool, totals))
		return true;
	if (!pool->lacks_layout)
		return false;
	/* A type may be loaded long before its objects are made. */
	if (pool->readings_to_lookup) {
		pool->readings_to_lookup--;
		return true;
	}
	/* The class library's names take a megabyte, so they are not kept between look-ups. */
	SCOPED(coreclr_deinit) struct coreclr clr = { 0 };
	struct error *err = coreclr_init(&clr, pool->image, pool->major);

	pool->readings_to_lookup = pool->lookup_gap / 4;
	pool->lookup_gap = MIN(2 * pool->lookup_gap + 1, 4 * MAX_LOOKUP_GAP);
	if (!err)
		look_up(pool, &clr);
	error_destroy(err);
	return count_all(pool, totals) || pool->lacks_layout;
}
