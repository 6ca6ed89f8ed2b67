/* Each kind fills an array, which is sorted and goes to the spool as a run. Replay merges runs. */
#include "model/records.h"

#include "base/cursor.h"

#define RUN_RECORDS 4096
#define MAX_RECORD_SIZE 80
#define WINDOW_SIZE 1024

const char *const generation_names[GENERATIONS] = { "unknown", "young", "middle", "old" };
const char *const gc_cause_names[GC_CAUSES] = { "other", "allocation", "large object", "induced",
						"low memory" };

struct records *records_create(void)
{
	return NEW(struct records);
}

void records_destroy(struct records *records)
{
	if (!records)
		return;
	for (enum record_kind kind = 0; kind < RECORD_KINDS; kind++) {
		free(records->lists[kind].tail.items);
		free(records->lists[kind].runs.items);
	}
	spool_deinit(&records->spool);
	buffer_deinit(&records->scratch);
	free(records);
}

static int by_time(const void *left, const void *right)
{
	const struct record *a = left, *b = right;

	return COMPARE(a->time_ns, b->time_ns) ?: COMPARE(a->tid, b->tid);
}

static void pack(struct buffer *out, const struct record *r, uint64_t last_ns)
{
	const uint64_t values[] = { r->time_ns - last_ns, r->tid,	 r->amount, r->duration_ns,
				    r->heap_before,	  r->heap_after, r->name,   r->detail };

	for (size_t i = 0; i < ARRAY_SIZE(values); i++)
		buffer_add_varint(out, values[i]);
	buffer_add_byte(out, r->generation);
	buffer_add_byte(out, r->cause);
	buffer_add_byte(out, r->flags);
}

/* Replace @r with the record that follows it. */
static void unpack(struct cursor *c, struct record *r)
{
	r->time_ns += cursor_varint(c);
	r->tid = cursor_varint(c);
	r->amount = cursor_varint(c);
	r->duration_ns = cursor_varint(c);
	r->heap_before = cursor_varint(c);
	r->heap_after = cursor_varint(c);
	r->name = (uint32_t)cursor_varint(c);
	r->detail = (uint32_t)cursor_varint(c);
	r->generation = cursor_u8(c);
	r->cause = cursor_u8(c);
	r->flags = cursor_u8(c);
}

static void spill(struct records *records, struct record_list *list)
{
	struct buffer *bytes = &records->scratch;
	uint64_t last_ns = 0;

	if (!list->tail.count)
		return;
	VEC_SORT(&list->tail, by_time);
	bytes->size = 0;
	VEC_EACH (record, &list->tail) {
		pack(bytes, record, last_ns);
		last_ns = record->time_ns;
	}
	uint64_t offset = spool_reserve(&records->spool, bytes->size);

	spool_write(&records->spool, offset, bytes->data, bytes->size);
	VEC_PUSH(&list->runs,
		 (struct record_run){ list->tail.items->time_ns, offset, offset + bytes->size });
	list->tail.count = 0;
}

void records_add(struct records *records, const struct record *record)
{
	struct record_list *list = &records->lists[record->kind];
	struct record kept = *record;

	kept.amount = MIN(kept.amount, RECORD_MAX_VALUE);
	kept.duration_ns = MIN(kept.duration_ns, RECORD_MAX_VALUE);
	kept.heap_before = MIN(kept.heap_before, RECORD_MAX_VALUE);
	kept.heap_after = MIN(kept.heap_after, RECORD_MAX_VALUE);
	kept.generation = kept.generation < GENERATIONS ? kept.generation : GENERATION_UNKNOWN;
	kept.cause = kept.cause < GC_CAUSES ? kept.cause : CAUSE_OTHER;
	list->count++;
	list->coverage = COVERAGE_RECORDED;
	VEC_PUSH(&list->tail, kept);
	if (list->tail.count == RUN_RECORDS)
		spill(records, list);
}

struct window {
	struct record record;
	struct cursor c;
	uint8_t bytes[WINDOW_SIZE];
};

/* What is left of a run. It has a window only from its first record to its last. */
struct reader {
	struct record_run rest;
	struct window *window;
};

static int by_start(const void *left, const void *right)
{
	const struct reader *a = left, *b = right;

	return COMPARE(a->rest.first_ns, b->rest.first_ns) ?: COMPARE(a->rest.end, b->rest.end);
}

/* Put the reader's next record in its window. Returns false at its end. */
static bool advance(struct spool *spool, struct reader *reader)
{
	struct record_run *rest = &reader->rest;
	struct window *window = reader->window;
	size_t left = cursor_left(&window->c);

	if (left < MAX_RECORD_SIZE && rest->offset < rest->end) {
		size_t size = MIN(WINDOW_SIZE - left, rest->end - rest->offset);

		memmove(window->bytes, window->bytes + window->c.pos, left);
		spool_read(spool, rest->offset, window->bytes + left, size);
		rest->offset += size;
		window->c = cursor_over(window->bytes, left + size);
	}
	if (!cursor_left(&window->c) || spool->os_errno)
		return false;
	unpack(&window->c, &window->record);
	rest->first_ns = window->record.time_ns;
	return true;
}

static void sift_down(struct reader *heap, size_t count)
{
	for (size_t at = 0, child; (child = 2 * at + 1) < count; at = child) {
		child += child + 1 < count && by_start(&heap[child + 1], &heap[child]) < 0;
		if (by_start(&heap[at], &heap[child]) <= 0)
			break;
		struct reader parent = heap[at];

		heap[at] = heap[child];
		heap[child] = parent;
	}
}

void records_replay(struct records *records, enum record_kind kind,
		    void (*visit)(void *context, const struct record *record), void *context)
{
	if (!records || !records->lists[kind].count)
		return;
	struct record_list *list = &records->lists[kind];

	spill(records, list);
	size_t count = list->runs.count;
	SCOPED(mem_drop) struct reader *heap = mem_alloc(count, sizeof(*heap));

	for (size_t i = 0; i < count; i++)
		heap[i].rest = list->runs.items[i];
	qsort(heap, count, sizeof(*heap), by_start);
	while (count) {
		if (heap->window) {
			visit(context, &heap->window->record);
		} else {
			heap->window = NEW(struct window);
			heap->window->record.kind = kind;
		}
		if (!advance(&records->spool, heap)) {
			free(heap->window);
			*heap = heap[--count];
		}
		sift_down(heap, count);
	}
}

struct error *records_error(const struct records *records)
{
	return records ? spool_error(&records->spool) : NULL;
}
