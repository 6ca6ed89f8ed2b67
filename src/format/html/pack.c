/*
 * Numbers are varints, and are kept in columns, since those of one meaning compress best together.
 * A packed string is the number of rows, and then each column after its size in bytes.
 */
#include "format/html/pack.h"

#include <zlib.h>

#define COLUMNS 5
#define COMPRESSION_LEVEL 4
#define NS_PER_US 1000

/* Times are kept in whole microseconds if that is a hundredth of the usual cell, or less. */
#define MIN_ROUNDED_NS 100000

/* Fewer cells are never rounded, since that would save little. */
#define MIN_ROUNDED_CELLS 10000

struct columns {
	struct buffer list[COLUMNS];
};

static void add_base64(struct buffer *out, const uint8_t *data, size_t size)
{
	static const char digits[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

	for (size_t at = 0; at < size; at += 3) {
		size_t count = MIN(size - at, 3);
		char group[4] = { '=', '=', '=', '=' };
		uint32_t bits = 0;

		for (size_t i = 0; i < count; i++)
			bits |= (uint32_t)data[at + i] << (16 - 8 * i);
		for (size_t i = 0; i <= count; i++)
			group[i] = digits[bits >> (18 - 6 * i) & 63];
		buffer_add(out, group, sizeof(group));
	}
}

/* With this, zlib has no way left to fail. */
static void *allocate(void *context, uInt count, uInt size)
{
	(void)context;
	return mem_alloc(count, size);
}

static void release(void *context, void *memory)
{
	(void)context;
	free(memory);
}

void pack_bytes(struct buffer *out, const struct buffer *bytes)
{
	uLong room = compressBound(bytes->size);
	SCOPED(mem_drop) uint8_t *packed = mem_alloc(room, 1);
	z_stream stream = { .next_in = (Bytef *)bytes->data,
			    .avail_in = (uInt)bytes->size,
			    .next_out = packed,
			    .avail_out = (uInt)room,
			    .zalloc = allocate,
			    .zfree = release };

	deflateInit(&stream, COMPRESSION_LEVEL);
	deflate(&stream, Z_FINISH);
	buffer_add_byte(out, '"');
	add_base64(out, packed, stream.total_out);
	buffer_add_byte(out, '"');
	deflateEnd(&stream);
}

/* It releases @columns. */
static void pack_columns(struct buffer *out, size_t rows, struct columns *columns)
{
	SCOPED(buffer_deinit) struct buffer all = { 0 };

	buffer_add_varint(&all, rows);
	for (struct buffer *column = columns->list; column < columns->list + COLUMNS; column++) {
		buffer_add_varint(&all, column->size);
		buffer_add(&all, column->data, column->size);
		buffer_deinit(column);
	}
	pack_bytes(out, &all);
}

void pack_numbers(struct buffer *out, const uint32_t *numbers, size_t count)
{
	struct columns columns = { 0 };

	for (size_t i = 0; i < count; i++)
		buffer_add_varint(columns.list, numbers[i]);
	pack_columns(out, count, &columns);
}

/*
 * A method calls few others, so a node's frame is given by its place among those that its parent's
 * frame has been seen to call, from 1. A 0 adds one to those, which the next column names: by how
 * far its number is below the first that is not yet used.
 */
void pack_tree(struct buffer *out, const struct walked_node *nodes, size_t count)
{
	enum { RISE, PLACE, CALLEE };
	struct columns columns = { 0 };
	SCOPED(idmap_deinit) struct idmap calls = { 0 };
	SCOPED(id_list_deinit) id_list places = { 0 }; /* by call */
	SCOPED(id_list_deinit) id_list callees = { 0 }; /* how many, by caller */
	SCOPED(id_list_deinit) id_list callers = { 0 }; /* by depth: one more than the frame */

	VEC_PUSH(&callees, 0);
	VEC_PUSH(&callers, 0);
	for (const struct walked_node *node = nodes; count && node < nodes + count; node++) {
		size_t unused = callees.count - 1;
		uint32_t frame = node->frame, caller = callers.items[node->depth];
		uint32_t *place = IDMAP_ITEM(&calls, &places, idmap_pair(caller, frame));

		if (frame == unused)
			VEC_PUSH(&callees, 0);
		buffer_add_varint(&columns.list[RISE], callers.count - 1 - node->depth);
		buffer_add_varint(&columns.list[PLACE], *place);
		if (!*place) {
			*place = ++callees.items[caller];
			buffer_add_varint(&columns.list[CALLEE], unused - frame);
		}
		callers.count = node->depth + 1;
		VEC_PUSH(&callers, frame + 1);
	}
	pack_columns(out, count, &columns);
}

/* What all weights are multiples of; but a microsecond for times that have no such measure. */
static uint64_t choose_unit(const struct grid *grid)
{
	uint64_t unit = 0, total = 0;

	VEC_EACH (cell, &grid->cells) {
		total += cell->weight;
		unit = unit == 1 ? 1 : weight_common_divisor(cell->weight, unit);
	}
	if (grid->is_time && unit < NS_PER_US && grid->cells.count >= MIN_ROUNDED_CELLS &&
	    total >= grid->cells.count * MIN_ROUNDED_NS)
		return NS_PER_US;
	return MAX(unit, 1);
}

/*
 * Node, lane and bucket are each the step from the last cell's; but from 0 after a step in an
 * earlier one. Routes are as they are. Weights are in a unit that heads their column.
 */
void pack_cells(struct buffer *out, const struct grid *grid)
{
	enum { NODE, LANE, ROUTE, BUCKET, WEIGHT };
	struct columns columns = { 0 };
	struct cell last = { 0 };
	uint64_t unit = choose_unit(grid), carried = unit / 2;

	buffer_add_varint(&columns.list[WEIGHT], unit);
	VEC_EACH (cell, &grid->cells) {
		if (cell->node != last.node)
			last.lane = last.bucket = 0;
		if (cell->lane != last.lane || cell->route != last.route)
			last.bucket = 0;
		buffer_add_varint(&columns.list[NODE], cell->node - last.node);
		buffer_add_varint(&columns.list[LANE], cell->lane - last.lane);
		buffer_add_varint(&columns.list[ROUTE], cell->route);
		buffer_add_varint(&columns.list[BUCKET], cell->bucket - last.bucket);
		/* What rounding takes goes to the next cell, so a subtree is off by one unit at
		 * most. */
		carried += cell->weight;
		buffer_add_varint(&columns.list[WEIGHT], carried / unit);
		carried %= unit;
		last = *cell;
	}
	pack_columns(out, grid->cells.count, &columns);
}
