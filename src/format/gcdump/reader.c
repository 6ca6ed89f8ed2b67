#include "base/text.h"
#include "base/units.h"
#include "format/gcdump/gcdump.h"
#include "format/gcdump/layout.h"
#include "format/gcdump/names.h"

#include <inttypes.h>

#define MAX_TYPES 4000000
#define MAX_NAME MIB
#define MAX_LOG (256 * MIB)
#define MAX_ROOTS 50000000
#define TOOL_NODE_LIMIT 10000000 /* dotnet-gcdump stops here */
#define UNDEFINED_TYPE 0

struct file_type {
	uint32_t size;
	bool is_label; /* its name is in brackets */
};

struct reader {
	struct stream *stream;
	struct heap_graph *graph;
	uint64_t offset;
	struct error *err; /* the first; after it, all reads give zero */
	struct buffer text, log;
	bool is_ours;

	VEC(struct file_type) types;
	uint32_t root, node_count, blob_size;
	uint64_t offsets_at, blob_at; /* in the file */
	SPILL(uint32_t) offsets;
	SPILL(uint8_t) blob;
	SPILL(uint8_t) is_held; /* by node */
	uint64_t work; /* bytes of the blob that may still be decoded */
};

struct node {
	uint32_t index, type, size, children;
	struct cursor c; /* at its children */
};

static void reader_deinit(struct reader *r)
{
	buffer_deinit(&r->text);
	buffer_deinit(&r->log);
	free(r->types.items);
	SPILL_RELEASE(&r->graph->pool, &r->offsets);
	SPILL_RELEASE(&r->graph->pool, &r->blob);
	SPILL_RELEASE(&r->graph->pool, &r->is_held);
}

static void fail_at(struct reader *r, uint64_t offset, const char *problem)
{
	if (!r->err)
		r->err = error_create(ERROR_BAD_INPUT, "offset 0x%" PRIx64 ": %s", offset, problem);
}

static void fail_short(struct reader *r)
{
	fail_at(r, r->offset, stream_damage(r->stream) ?: "the snapshot is cut short");
}

static void take(struct reader *r, void *data, size_t size)
{
	for (size_t done = 0, more; done < size && !r->err; done += more) {
		more = stream_read(r->stream, (char *)data + done, size - done);
		r->offset += more;
		if (!more)
			fail_short(r);
	}
}

static uint64_t take_number(struct reader *r, size_t width)
{
	uint64_t value = 0;

	take(r, &value, width);
	return r->err ? 0 : value;
}

static void skip(struct reader *r, uint64_t size)
{
	uint64_t done = r->err ? 0 : stream_skip(r->stream, size);

	r->offset += done;
	if (done < size)
		fail_short(r);
}

static uint32_t take_count(struct reader *r, uint32_t most, const char *problem)
{
	uint32_t count = (uint32_t)take_number(r, 4);

	if (count <= most)
		return count;
	fail_at(r, r->offset - 4, problem);
	return 0;
}

/* A null string is an empty one. */
static const char *take_string(struct reader *r, struct buffer *out, size_t most)
{
	uint32_t left = (uint32_t)take_number(r, 4);

	out->size = 0;
	if (left != UINT32_MAX && left > most)
		fail_at(r, r->offset - 4, "a string is too long");
	for (size_t size; left && left != UINT32_MAX && !r->err; left -= (uint32_t)size) {
		size = MIN(left, MIB);
		take(r, buffer_reserve(out, size), size);
		out->size += r->err ? 0 : size;
	}
	return buffer_text(out);
}

/* Room is made as the bytes come, so that a false count costs nothing. */
static void take_array(struct reader *r, struct spill *array, uint64_t size)
{
	for (uint64_t done = 0, more; done < size && !r->err; done += more) {
		more = MIN(size - done, 4 * MIB);
		if (spill_resize(&r->graph->pool, array, done + more))
			take(r, (char *)array->data + done, more);
		else
			r->err = heap_error(r->graph);
	}
}

static void expect(struct reader *r, enum gcdump_tag tag)
{
	if (take_number(r, 1) != tag)
		fail_at(r, r->offset - 1, "a tag is not the one that the format has here");
}

struct object_type {
	uint32_t version, oldest_reader;
};

/* What follows an object's first tag. A type that has been described before is left in *@type. */
static void take_type(struct reader *r, struct object_type *type)
{
	uint64_t tag = take_number(r, 1);

	if (tag == GCDUMP_REFERENCE) {
		skip(r, 4);
		return;
	}
	if (tag != GCDUMP_BEGIN)
		fail_at(r, r->offset - 1, "an object has no type");
	expect(r, GCDUMP_NULL);
	type->version = (uint32_t)take_number(r, 4);
	type->oldest_reader = (uint32_t)take_number(r, 4);
	take_string(r, &r->text, MAX_NAME);
	expect(r, GCDUMP_END);
}

/* Returns false for null. */
static bool begin_object(struct reader *r, struct object_type *type)
{
	uint64_t tag = take_number(r, 1);

	if (tag == GCDUMP_BEGIN)
		take_type(r, type);
	else if (tag != GCDUMP_NULL)
		fail_at(r, r->offset - 1, "an object should start here");
	return tag == GCDUMP_BEGIN;
}

static void take_types(struct reader *r)
{
	uint32_t count = take_count(r, MAX_TYPES, "more than 4,000,000 types, which is the limit");

	while (count-- && !r->err) {
		const char *name = take_string(r, &r->text, MAX_NAME);
		struct file_type type = { .is_label = *name == '[' && text_ends_with(name, "]") };

		heap_add_type(r->graph, name);
		type.size = (uint32_t)take_number(r, 4);
		take_string(r, &r->text, MAX_NAME); /* the module */
		VEC_PUSH(&r->types, type);
	}
}

static void take_graph(struct reader *r)
{
	struct object_type type = { 0 };

	expect(r, GCDUMP_BEGIN);
	take_type(r, &type);
	if (type.oldest_reader)
		fail_at(r, r->offset, "its type names are in the PDB files of .NET Native");
	skip(r, 8); /* the total size */
	uint64_t root_at = r->offset;

	r->root = (uint32_t)take_number(r, 4);
	take_types(r);
	r->node_count = take_count(r, HEAP_MAX_OBJECTS, "the count of nodes is impossible");
	if (r->root >= r->node_count)
		fail_at(r, root_at, "the root is not one of the nodes");
	r->offsets_at = r->offset;
	take_array(r, &r->offsets.spill, (uint64_t)r->node_count * 4);
	r->blob_size = take_count(r, INT32_MAX, "the size of the nodes is impossible");
	r->blob_at = r->offset;
	take_array(r, &r->blob.spill, r->blob_size);
	if (take_number(r, 4) != r->node_count)
		fail_at(r, r->offset - 4, "the counts of nodes and of addresses differ");
	skip(r, (uint64_t)r->node_count * 8);
	uint64_t tag = take_number(r, 1);

	if (tag == GCDUMP_BYTE) {
		skip(r, 1); /* whether it has 64 bits */
		tag = take_number(r, 1);
	}
	if (tag != GCDUMP_END)
		fail_at(r, r->offset - 1, "the graph should end here");
}

static void skip_segments(struct reader *r)
{
	struct object_type type = { 0 }, segment = { 0 };

	if (begin_object(r, &type)) /* of a JavaScript heap, which is empty */
		expect(r, GCDUMP_END);
	if (!begin_object(r, &type))
		return;
	skip(r, 8);
	for (uint64_t count = take_number(r, 4); count && !r->err; count--) {
		if (!begin_object(r, &segment))
			continue;
		skip(r, segment.version ? 7 * 8 : 6 * 8);
		expect(r, GCDUMP_END);
	}
	expect(r, GCDUMP_END);
}

static void take_file(struct reader *r)
{
	struct object_type type = { 0 };
	float count_multiplier = 1;

	take_string(r, &r->text, MAX_NAME);
	begin_object(r, &type);
	if (type.version < 9 || type.oldest_reader > GCDUMP_VERSION)
		fail_at(r, r->offset, "only versions 9 and 10 of the .gcdump format can be read");
	take_graph(r);
	skip(r, 1); /* whether it has 64 bits, again */
	take(r, &count_multiplier, sizeof(count_multiplier));
	skip(r, sizeof(float));
	skip_segments(r);
	r->is_ours = text_starts_with(take_string(r, &r->log, MAX_LOG), GCDUMP_LOG_START);
	skip(r, 8); /* the time */
	take_string(r, &r->text, MAX_NAME); /* the machine */
	take_string(r, &r->text, MAX_NAME); /* the process */
	skip(r, 4 + 8 + 8); /* its id and memory */
	skip(r, 4 * take_number(r, 4)); /* multipliers by type; nothing after them matters to us */
	if (count_multiplier > 1.01F)
		heap_add_caveat(r->graph,
				"it holds only a sample of the heap, about 1 object in %.1f",
				(double)count_multiplier);
}

static ALWAYS_INLINE uint32_t take_compressed(struct cursor *c)
{
	uint8_t byte = cursor_u8(c);
	uint32_t value = (uint32_t)((byte & 0x3f) - (byte & 0x40));

	for (int count = 1; byte & 0x80; count++) {
		if (count == 5)
			cursor_fail(c, "an integer is too long");
		byte = cursor_u8(c);
		value = value << 7 | (byte & 0x7f);
	}
	return value;
}

static ALWAYS_INLINE bool check_node(struct reader *r, const struct node *node)
{
	if (UNLIKELY(node->c.problem))
		fail_at(r, r->blob_at + node->c.problem_pos, node->c.problem);
	return !r->err;
}

static ALWAYS_INLINE bool open_node(struct reader *r, uint32_t index, struct node *node)
{
	struct cursor *c = &node->c;

	*node = (struct node){ index, .c = cursor_over(r->blob.items, r->blob_size) };
	if (r->offsets.items[index] >= r->blob_size) {
		fail_at(r, r->offsets_at + (uint64_t)index * 4, "a node lies outside the graph");
		return false;
	}
	c->pos = r->offsets.items[index];
	uint32_t word = take_compressed(c);

	node->type = word >> 1;
	if (node->type >= r->types.count)
		cursor_fail(c, "a node's type is not in the file");
	else
		node->size = word & 1 ? take_compressed(c) : r->types.items[node->type].size;
	node->children = take_compressed(c);
	if (node->children > cursor_left(c))
		cursor_fail(c, "a count exceeds the remaining bytes");
	return check_node(r, node);
}

/* Nodes that share their bytes could make a small file into billions of references. */
static ALWAYS_INLINE bool charge(struct reader *r, struct node *node)
{
	if (node->children > r->work)
		cursor_fail(&node->c, "nodes overlap");
	r->work -= MIN(r->work, node->children);
	return check_node(r, node);
}

/* Returns the root after a failure. */
static ALWAYS_INLINE uint32_t next_child(struct reader *r, struct node *node)
{
	uint32_t child = node->index + take_compressed(&node->c);

	if (child >= r->node_count)
		cursor_fail(&node->c, "a reference leads to no node");
	return node->c.problem ? r->root : child;
}

static ALWAYS_INLINE bool is_label(const struct reader *r, const struct node *node)
{
	if (r->is_ours)
		return node->index >= r->root;
	return node->index == r->root || (!node->size && r->types.items[node->type].is_label);
}

static ALWAYS_INLINE bool is_object(const struct reader *r, const struct node *node)
{
	return !is_label(r, node) && (node->type != UNDEFINED_TYPE || node->size);
}

/* Ours are in order, and have slots if there are bytes between their children and the next node. */
static ALWAYS_INLINE struct cursor find_slots(const struct reader *r, const struct node *node)
{
	struct cursor c = node->c;

	if (!r->is_ours || node->index + 1 == r->node_count)
		return cursor_over(NULL, 0);
	for (uint32_t i = 0; i < node->children; i++)
		take_compressed(&c);
	c.size = MAX(c.pos, MIN(c.size, r->offsets.items[node->index + 1]));
	return c;
}

static void add_objects(struct reader *r)
{
	uint32_t undefined = 0;
	struct node node;

	for (uint32_t index = 0; index < r->node_count && open_node(r, index, &node); index++) {
		undefined += !is_label(r, &node) && !is_object(r, &node);
		if (!is_object(r, &node) || !charge(r, &node))
			continue;
		struct cursor slots = find_slots(r, &node);

		heap_add_object(r->graph, index + 1, node.type, node.size);
		for (uint32_t i = 0; i < node.children; i++) {
			uint32_t child = next_child(r, &node);

			r->is_held.items[child] |= child != index;
			heap_add_reference(r->graph, child + 1,
					   cursor_left(&slots) ? take_compressed(&slots) :
								 HEAP_NO_SLOT);
		}
		check_node(r, &node);
	}
	/* A few are usual: objects outside the GC's heap, such as constant strings. */
	if (undefined > 1000 + r->node_count / 100)
		heap_add_caveat(
			r->graph,
			"%s objects are referred to but missing; its recorder may have lost "
			"events, and the heap was then larger",
			units_count(undefined).text);
	if (!r->is_ours && r->node_count >= TOOL_NODE_LIMIT)
		heap_add_caveat(r->graph, "dotnet-gcdump may have stopped at its limit of "
					  "10,000,000 objects, and the heap was then larger");
}

struct label_visit {
	uint32_t node, depth;
	enum heap_root_kind kind;
};

static void add_root(struct reader *r, enum heap_root_kind kind, const char *name, uint32_t node)
{
	r->is_held.items[node] = true;
	if (r->graph->roots.count == MAX_ROOTS)
		fail_at(r, r->blob_at, "more than 50,000,000 roots, which is the limit");
	else
		heap_add_root(r->graph, kind, name, node + 1);
}

static void add_roots(struct reader *r)
{
	SCOPED(idmap_deinit) struct idmap seen = { 0 };
	VEC(struct label_visit) queue = { 0 };
	struct node label, child;

	VEC_PUSH(&queue, (struct label_visit){ r->root, 0, HEAP_ROOT_OTHER });
	idmap_add(&seen, r->root);
	for (size_t i = 0;
	     i < queue.count && open_node(r, queue.items[i].node, &label) && charge(r, &label);
	     i++) {
		struct label_visit visit = queue.items[i];
		SCOPED(mem_drop)
		char *name = gcdump_root_name(
			heap_name(r->graph, r->graph->types.items[label.type].name), visit.depth,
			r->is_ours, &visit.kind);

		while (label.children-- && open_node(r, next_child(r, &label), &child)) {
			if (!is_label(r, &child)) {
				add_root(r, visit.kind, name, child.index);
			} else if (idmap_find(&seen, child.index) == IDMAP_NONE) {
				idmap_add(&seen, child.index);
				VEC_PUSH(&queue, (struct label_visit){ child.index, visit.depth + 1,
								       visit.kind });
			}
		}
		check_node(r, &label);
	}
	free(queue.items);
	/* All that is in the file has survived a GC, even where its recorder saw no root. */
	for (uint32_t index = 0; index < r->node_count && !r->err; index++)
		if (!r->is_held.items[index] && open_node(r, index, &child) && is_object(r, &child))
			add_root(r, HEAP_ROOT_OTHER, "unknown root", index);
}

/* If @line is @word and @count numbers, return what follows them; else NULL. */
static const char *parse_line(const char *line, const char *word, size_t count, uint64_t *numbers)
{
	if (!text_starts_with(line, word) || line[strlen(word)] != ' ')
		return NULL;
	line += strlen(word);
	for (char *end; count--; line = end)
		*numbers++ = strtoull(line, &end, 10);
	return line + (*line == ' ');
}

static void take_log_line(struct heap_graph *graph, const char *line)
{
	const char *text;
	uint64_t n[5];

	if ((text = parse_line(line, "field", 2, n)) && n[0] < graph->types.count)
		heap_name_field(graph, (uint32_t)n[0], (uint32_t)n[1], text);
	if ((text = parse_line(line, "statics", 1, n)) && n[0] < graph->types.count)
		heap_set_statics_of(graph, (uint32_t)n[0], text);
	if (parse_line(line, "size", 2, n) && n[0] < graph->count)
		heap_set_size(graph, (uint32_t)n[0], MIN(n[1], HEAP_MAX_KEY));
	if ((text = parse_line(line, "space", 1, n)) && graph->spaces.count < 100)
		heap_add_space(graph, text, n[0]);
	if (parse_line(line, "free", 1, n))
		graph->free_bytes = n[0];
	if (parse_line(line, "unreachable", 2, n))
		graph->left_out = (struct heap_amount){ n[0], n[1] };
	if (parse_line(line, "rss", 5, n))
		graph->resident = (struct heap_resident){
			n[0] + n[1] + n[2] + n[3] + n[4], n[0], n[1], n[2], n[3], n[4]
		};
	if ((text = parse_line(line, "caveat", 0, n)) && graph->caveats.count < 100)
		heap_add_caveat(graph, "%s", text);
}

static struct error *read_gcdump(struct stream *stream, struct heap_graph *graph)
{
	SCOPED(reader_deinit) struct reader r = { stream, graph };

	take_file(&r);
	if (r.err)
		return r.err;
	if (!SPILL_RESIZE(&graph->pool, &r.is_held, r.node_count))
		return heap_error(graph);
	r.work = r.blob_size;
	add_objects(&r);
	add_roots(&r);
	for (char *rest = r.log.data, *line; r.is_ours && (line = strsep(&rest, "\n"));)
		take_log_line(graph, line);
	for (uint32_t type = 0; !r.is_ours && type < graph->types.count; type++) {
		SCOPED(mem_drop)
		char *name = gcdump_type_name(heap_name(graph, graph->types.items[type].name));

		heap_name_type(graph, type, name);
	}
	return r.err;
}

static bool recognize(struct bytes head)
{
	return BYTES_START_WITH(head, "\x14\0\0\0" GCDUMP_MAGIC) &&
	       memmem(head.data, MIN(head.size, 64), GCDUMP_DUMP_TYPE, strlen(GCDUMP_DUMP_TYPE));
}

const struct heap_format gcdump_format = { recognize, read_gcdump };
