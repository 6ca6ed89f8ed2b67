#include "format/gcdump/gcdump.h"
#include "format/gcdump/layout.h"

#include <inttypes.h>

/* Other readers expect type 0 to be that of undefined nodes. */
#define FIRST_TYPE 1

/* A node of the tree of roots. Each has a type of its own. */
struct root_node {
	char *name;
	id_list children;
};

struct writer {
	const struct heap_analysis *analysis;
	struct heap_graph *graph;
	struct output *output;
	VEC(struct root_node) roots; /* they follow the objects; the first is the root */
	SPILL(uint32_t) node_of; /* by object */
	uint32_t *type_sizes; /* that of the type's first object */
	uint32_t objects;
	struct buffer log;
};

static void writer_deinit(struct writer *w)
{
	VEC_EACH (root, &w->roots) {
		free(root->name);
		free(root->children.items);
	}
	free(w->roots.items);
	SPILL_RELEASE(&w->graph->pool, &w->node_of);
	free(w->type_sizes);
	buffer_deinit(&w->log);
}

static ALWAYS_INLINE void add_u32(struct buffer *out, uint32_t value)
{
	buffer_add(out, &value, sizeof(value));
}

static ALWAYS_INLINE void add_u64(struct buffer *out, uint64_t value)
{
	buffer_add(out, &value, sizeof(value));
}

static void add_string(struct buffer *out, const char *text)
{
	add_u32(out, text ? (uint32_t)strlen(text) : UINT32_MAX);
	buffer_add_text(out, text ?: "");
}

/* Signed, seven bits to a byte, with the most significant first. */
static ALWAYS_INLINE void add_compressed(struct buffer *out, int32_t value)
{
	char *at = buffer_reserve(out, 5);

	for (int shift = (31 - __builtin_clrsb(value)) / 7 * 7; shift; shift -= 7)
		*at++ = (char)(value >> shift | 0x80);
	*at++ = (char)(value & 0x7f);
	out->size = (size_t)(at - out->data);
}

static void begin_object(struct buffer *out, const char *type, uint32_t version, uint32_t oldest)
{
	buffer_add(out, (uint8_t[]){ GCDUMP_BEGIN, GCDUMP_BEGIN, GCDUMP_NULL }, 3);
	add_u32(out, version);
	add_u32(out, oldest);
	add_string(out, type);
	buffer_add_byte(out, GCDUMP_END);
}

static ALWAYS_INLINE bool is_written(const struct writer *w, uint32_t object)
{
	return w->analysis->path_of.items[object];
}

static ALWAYS_INLINE uint32_t stored_size(const struct writer *w, uint32_t object)
{
	return MIN(w->graph->sizes.items[object], INT32_MAX);
}

static void number_objects(struct writer *w)
{
	const struct heap_graph *graph = w->graph;

	w->type_sizes = mem_alloc(graph->types.count + 1, sizeof(*w->type_sizes));
	for (uint32_t object = 0; object < graph->count; object++) {
		if (!is_written(w, object))
			continue;
		uint32_t *type_size = &w->type_sizes[graph->type_of.items[object]];

		if (heap_size(graph, object) > INT32_MAX)
			buffer_printf(&w->log, "size %u %" PRIu64 "\n", w->objects,
				      heap_size(graph, object));
		*type_size = *type_size ?: stored_size(w, object);
		w->node_of.items[object] = w->objects++;
	}
}

static uint32_t add_root_node(struct writer *w, uint32_t parent, const char *prefix,
			      const char *name)
{
	uint32_t index = (uint32_t)w->roots.count;

	VEC_PUSH(&w->roots, (struct root_node){ mem_printf("[%s%s]", prefix, name) });
	if (index)
		VEC_PUSH(&w->roots.items[parent].children, w->objects + index);
	return index;
}

static void group_roots(struct writer *w)
{
	SCOPED(idmap_deinit) struct idmap by_name = { 0 };
	SCOPED(id_list_deinit) id_list nodes = { 0 };
	uint32_t groups[HEAP_ROOT_KINDS] = { 0 };

	add_root_node(w, 0, "", ".NET Roots"); /* PerfView looks for this name */
	VEC_EACH (root, &w->graph->roots) {
		uint32_t *group = &groups[root->kind];
		uint32_t *node = IDMAP_ITEM(&by_name, &nodes, idmap_pair(root->kind, root->name));
		const char *prefix = root->kind <= HEAP_ROOT_THREAD_STATIC ? GCDUMP_STATIC_PREFIX :
									     "";

		*group = *group ?: add_root_node(w, 0, "", gcdump_root_groups[root->kind]);
		if (!*node)
			*node = root->name ? add_root_node(w, *group, prefix,
							   heap_name(w->graph, root->name)) :
					     *group;
		VEC_PUSH(&w->roots.items[*node].children, w->node_of.items[root->object]);
	}
}

static void write_types(struct writer *w)
{
	struct buffer *out = &w->output->buffer;
	const struct heap_graph *graph = w->graph;
	uint32_t count = (uint32_t)(graph->types.count + w->roots.count);

	add_u32(out, FIRST_TYPE + count);
	for (uint32_t i = -FIRST_TYPE; i != count; i++) {
		bool is_real = i < graph->types.count;

		add_string(out, is_real	  ? heap_name(graph, graph->types.items[i].name) :
				i < count ? w->roots.items[i - graph->types.count].name :
					    "UNDEFINED");
		add_u32(out, is_real ? w->type_sizes[i] : 0);
		add_string(out, NULL); /* the module */
		output_drain(w->output);
	}
}

static ALWAYS_INLINE void add_object(const struct writer *w, struct buffer *out, uint32_t object)
{
	const struct heap_graph *graph = w->graph;
	const uint32_t *targets = graph->targets.items, *node_of = w->node_of.items;
	uint32_t start = graph->first.items[object], end = graph->first.items[object + 1];
	uint32_t type = graph->type_of.items[object], children = 0;
	bool has_size = stored_size(w, object) != w->type_sizes[type], has_slots = false;

	add_compressed(out, (int32_t)((FIRST_TYPE + type) << 1 | has_size));
	if (has_size)
		add_compressed(out, (int32_t)stored_size(w, object));
	for (uint32_t at = start; at < end; at++) {
		children += targets[at] != HEAP_NONE;
		has_slots |= targets[at] != HEAP_NONE && graph->slots.items[at];
	}
	add_compressed(out, (int32_t)children);
	for (uint32_t at = start; at < end; at++)
		if (targets[at] != HEAP_NONE)
			add_compressed(out, (int32_t)(node_of[targets[at]] - node_of[object]));
	for (uint32_t at = start; has_slots && at < end; at++)
		if (targets[at] != HEAP_NONE)
			add_compressed(out, graph->slots.items[at]);
}

static void add_root(const struct writer *w, struct buffer *out, uint32_t index)
{
	const id_list *children = &w->roots.items[index].children;

	add_compressed(out, (int32_t)((FIRST_TYPE + w->graph->types.count + index) << 1));
	add_compressed(out, (int32_t)children->count);
	VEC_EACH (child, children)
		add_compressed(out, (int32_t)(*child - (w->objects + index)));
}

/* Write the offset of each node, or else the blob. Returns the blob's size. */
static uint64_t write_nodes(struct writer *w, bool only_offsets)
{
	SCOPED(buffer_deinit) struct buffer scratch = { 0 };
	struct buffer *out = &w->output->buffer, *blob = only_offsets ? &scratch : out;
	uint32_t objects = w->graph->count;
	uint64_t size = 2;

	buffer_add(blob, "\0", size); /* what an undefined node points at */
	for (uint32_t i = 0; i < objects + w->roots.count; i++) {
		if (i < objects && !is_written(w, i))
			continue;
		scratch.size = 0;
		if (i < objects)
			add_object(w, blob, i);
		else
			add_root(w, blob, i - objects);
		if (only_offsets)
			add_u32(out, (uint32_t)size);
		size += scratch.size;
		output_drain(w->output);
	}
	return size;
}

/* Real addresses would tell where the process has its memory, so these are made up. */
static void write_addresses(struct writer *w)
{
	uint64_t address = 4 * KIB;

	add_u32(&w->output->buffer, (uint32_t)(w->objects + w->roots.count));
	for (uint32_t object = 0; object < w->graph->count; object++) {
		if (!is_written(w, object))
			continue;
		add_u64(&w->output->buffer, address);
		address += MAX(stored_size(w, object), 1);
		output_drain(w->output);
	}
	for (size_t i = 0; i < w->roots.count; i++)
		add_u64(&w->output->buffer, 0);
}

static void finish_log(struct writer *w)
{
	const struct heap_graph *graph = w->graph;
	const struct heap_resident *rss = &graph->resident;
	struct buffer *log = &w->log;

	VEC_EACH (space, &graph->spaces)
		buffer_printf(log, "space %" PRIu64 " %s\n", space->bytes,
			      heap_name(graph, space->name));
	buffer_printf(log, "free %" PRIu64 "\nunreachable %" PRIu64 " %" PRIu64 "\n",
		      graph->free_bytes, w->analysis->unreachable.count,
		      w->analysis->unreachable.bytes);
	buffer_printf(log, "rss %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "\n",
		      rss->managed, rss->native, rss->stacks, rss->code, rss->files);
	VEC_EACH (caveat, &graph->caveats)
		buffer_printf(log, "caveat %s\n", *caveat);
	for (size_t type = 0; type < graph->types.count; type++)
		if (graph->types.items[type].statics_of)
			buffer_printf(log, "statics %zu %s\n", FIRST_TYPE + type,
				      heap_name(graph, graph->types.items[type].statics_of));
	for (size_t i = 0; i < graph->field_names.count; i++) {
		uint64_t key = graph->by_slot.keys.items[i];

		buffer_printf(log, "field %u %u %s\n", FIRST_TYPE + (uint32_t)(key >> 32),
			      (uint32_t)key, heap_name(graph, graph->field_names.items[i]));
	}
}

static void write_trailer(struct writer *w)
{
	struct buffer *out = &w->output->buffer;

	buffer_add_byte(out, true); /* 64 bits */
	buffer_add(out, (float[]){ 1, 1 }, 2 * sizeof(float)); /* it is no sample of the heap */
	buffer_add(out, (uint8_t[]){ GCDUMP_NULL, GCDUMP_NULL }, 2); /* JavaScript, and segments */
	add_string(out, buffer_text(&w->log));
	add_u64(out, 0); /* the time */
	add_string(out, NULL); /* the machine */
	add_string(out, NULL); /* the process */
	add_u32(out, 0); /* its id */
	add_u64(out, 0); /* its committed memory */
	add_u64(out, w->graph->resident.rss);
	add_u32(out, 0); /* multipliers by type */
	buffer_add_byte(out, GCDUMP_SKIP_REGION); /* COM objects: forward reference 0, to its end */
	add_u32(out, 0);
	buffer_add_byte(out, GCDUMP_NULL);
	uint64_t region_end = output_size(w->output);

	buffer_add_byte(out, GCDUMP_STRING);
	add_string(out, "sideflame");
	buffer_add(out, (uint8_t[]){ GCDUMP_END, GCDUMP_END }, 2);
	uint64_t table = output_size(w->output);

	add_u32(out, 1); /* forward references */
	add_u32(out, (uint32_t)region_end);
	uint64_t trailer = output_size(w->output);

	add_u32(out, (uint32_t)table);
	add_u32(out, (uint32_t)trailer);
}

struct error *gcdump_write(const struct heap_analysis *analysis, struct output *output)
{
	SCOPED(writer_deinit) struct writer w = { analysis, analysis->graph, output };
	struct buffer *out = &output->buffer;

	if (!SPILL_RESIZE(&w.graph->pool, &w.node_of, w.graph->count))
		return heap_error(w.graph);
	buffer_add_text(&w.log, GCDUMP_LOG_START);
	number_objects(&w);
	group_roots(&w);
	finish_log(&w);

	add_string(out, GCDUMP_MAGIC);
	begin_object(out, GCDUMP_DUMP_TYPE, GCDUMP_VERSION, 8);
	begin_object(out, GCDUMP_GRAPH_TYPE, 1, 0);
	add_u64(out, analysis->reachable.bytes);
	add_u32(out, w.objects); /* the root */
	write_types(&w);
	uint64_t nodes = w.objects + w.roots.count;

	add_u32(out, (uint32_t)nodes);
	uint64_t blob_size = write_nodes(&w, true);

	if (blob_size > INT32_MAX ||
	    output_size(output) + blob_size + 8 * nodes + w.log.size > UINT32_MAX - KIB)
		return error_create(
			ERROR_FAILED,
			"the heap is too large for a .gcdump file, which ends at 4 GiB");
	add_u32(out, (uint32_t)blob_size);
	write_nodes(&w, false);
	write_addresses(&w);
	buffer_add(out, (uint8_t[]){ GCDUMP_BYTE, true, GCDUMP_END }, 3); /* 64 bits */
	write_trailer(&w);
	return NULL;
}
