#include "runtime/hotspot/blobs.h"

#include "base/text.h"
#include "base/wait.h"

#define SEGMENT_UNUSED 0xff
#define MAX_HOPS 20000 /* the JVM defragments a map with longer chains */
#define MAX_BLOB_SIZE (256 * MIB)
#define MAX_FRAME_WORDS MIB

/* The length of several batches of samples. Most code is unused far longer before it is freed. */
#define QUICK_REUSE_NS NS_PER_S

static void add_heap(struct blobs *blobs, struct jvm *jvm, uint64_t address)
{
	struct jvm_memory *memory = &jvm->memory;
	__auto_type at = &jvm->layout.heap;
	struct code_heap heap = {
		.start = jvm_word(memory, address + at->memory + at->space_start),
		.end = jvm_word(memory, address + at->memory + at->space_end),
		.map = jvm_word(memory, address + at->map + at->space_start),
		.segment_shift = jvm_u32(memory, address + at->segment_shift),
	};

	if (heap.start && heap.start < heap.end && heap.map && heap.segment_shift < 32)
		blobs->heaps[blobs->heap_count++] = heap;
}

bool blobs_init(struct blobs *blobs, struct jvm *jvm)
{
	struct jvm_memory *memory = &jvm->memory;
	const struct jvm_layout *layout = &jvm->layout;
	uint64_t list = jvm_word(memory, layout->heap.all);
	uint64_t items = jvm_word(memory, list + layout->list_items);
	size_t count = MIN(jvm_u32(memory, list + layout->list_length), MAX_CODE_HEAPS);

	for (size_t i = 0; i < count; i++)
		add_heap(blobs, jvm, jvm_word(memory, items + 8 * i));
	if (!count)
		add_heap(blobs, jvm, jvm_word(memory, layout->heap.only));
	return blobs->heap_count;
}

void blobs_clear(struct blobs *blobs)
{
	idmap_deinit(&blobs->by_start);
	free(blobs->list.items);
	blobs->list = (__typeof__(blobs->list)){ 0 };
}

static const struct code_heap *heap_with(const struct blobs *blobs, uint64_t address)
{
	for (size_t i = 0; i < blobs->heap_count; i++)
		if (address >= blobs->heaps[i].start && address < blobs->heaps[i].end)
			return &blobs->heaps[i];
	return NULL;
}

bool blobs_cover(const struct blobs *blobs, uint64_t address)
{
	return heap_with(blobs, address);
}

static enum blob_kind kind_by_name(const char *name)
{
	static const struct {
		const char *prefix;
		enum blob_kind kind;
	} kinds[] = {
		{ "nmethod", BLOB_COMPILED },		{ "native nmethod", BLOB_NATIVE },
		{ "Interpreter", BLOB_INTERPRETER },	{ "vtable chunks", BLOB_DISPATCH },
		{ "InlineCacheBuffer", BLOB_DISPATCH }, { "MethodHandles adapters", BLOB_DISPATCH },
		{ "I2C/C2I adapters", BLOB_ADAPTER },
	};

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (text_starts_with(name, kinds[i].prefix))
			return kinds[i].kind;
	return *name ? BLOB_STUB : BLOB_GONE;
}

static struct blob read_header(struct jvm *jvm, uint64_t start)
{
	struct jvm_memory *memory = &jvm->memory;
	const struct jvm_layout *layout = &jvm->layout;
	uint32_t size = jvm_u32(memory, start + layout->blob.size);
	int32_t frame_words = (int32_t)jvm_u32(memory, start + layout->blob.frame_words);
	struct blob blob = { .start = start };

	if (!jvm_u8(memory, start - layout->heap.block_size + layout->heap.block_is_used) ||
	    size > MAX_BLOB_SIZE || frame_words > (int32_t)MAX_FRAME_WORDS)
		return blob;
	blob.end = start + size;
	blob.name = jvm_word(memory, start + layout->blob.name);
	blob.frame_size = frame_words > 1 ? 8 * (uint32_t)frame_words : 0;
	blob.code = layout->blob.code_begin != VM_ABSENT ?
			    jvm_word(memory, start + layout->blob.code_begin) :
			    start + jvm_u32(memory, start + layout->blob.code_offset);
	return blob;
}

void blobs_check(struct blobs *blobs, struct jvm *jvm, uint32_t index, uint64_t time_ns)
{
	struct blob *known = &blobs->list.items[index];

	if (known->checked_ns >= time_ns || known->kind == BLOB_INTERPRETER)
		return;

	struct blob blob = read_header(jvm, blobs->by_start.keys.items[index]);
	char name[BLOB_MAX_NAME];

	if (blob.name == known->name) {
		blob.kind = known->kind;
	} else {
		jvm_read_text(&jvm->memory, blob.name, name, sizeof(name));
		blob.kind = kind_by_name(name);
	}
	if (blob_is_method(&blob))
		blob.compile_id =
			jvm_u32(&jvm->memory, blob.start + jvm->layout.nmethod.compile_id);
	if (blob.name != known->name || blob.end != known->end ||
	    blob.compile_id != known->compile_id) {
		blob.serial = ++blobs->serial;
		blob.found_ns = wait_now_ns();
		blob.previous_ns = blob_is_method(known) ? known->checked_ns : known->previous_ns;
		if (blob_is_method(known) && time_ns < known->previous_ns + QUICK_REUSE_NS)
			blobs->reused_ns = blob.found_ns;
		*known = blob;
		if (blob_is_method(known))
			jvm_check_unloads(jvm);
	}
	known->checked_ns = jvm->memory.since_ns;
}

bool blob_is_certain(const struct blobs *blobs, struct jvm *jvm, const struct blob *blob,
		     uint64_t time_ns)
{
	if (blob->found_ns <= time_ns)
		return true;
	/* Code goes with its class. Before JDK 20 the sweeper took several passes to free any
	 * other. */
	if (jvm->unload_seen_ns <= time_ns &&
	    (jvm->version < 20 ||
	     MAX(blob->previous_ns, blobs->reused_ns) + QUICK_REUSE_NS <= time_ns))
		return true;
	return jvm_has_freed_nothing_since(jvm, time_ns);
}

uint32_t blobs_find(struct blobs *blobs, struct jvm *jvm, uint64_t address, uint64_t time_ns)
{
	const struct code_heap *heap = heap_with(blobs, address);

	if (!heap)
		return IDMAP_NONE;

	/* For each segment, the map has how far to go back towards the start of its block. */
	uint64_t segment = (address - heap->start) >> heap->segment_shift;

	for (int hops = 0;; hops++) {
		uint8_t back;

		if (!jvm_read(&jvm->memory, heap->map + segment, &back, 1) ||
		    back == SEGMENT_UNUSED || back > segment || hops == MAX_HOPS)
			return IDMAP_NONE;
		if (!back)
			break;
		segment -= back;
	}

	uint64_t start =
		heap->start + (segment << heap->segment_shift) + jvm->layout.heap.block_size;
	const struct blob *blob = IDMAP_ITEM(&blobs->by_start, &blobs->list, start);
	uint32_t index = (uint32_t)(blob - blobs->list.items);

	blobs_check(blobs, jvm, index, time_ns);
	return blob->kind != BLOB_GONE && blob_has(blob, address) ? index : IDMAP_NONE;
}
