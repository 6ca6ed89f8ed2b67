#include "format/nettrace/framer.h"

#include <ctype.h>
#include <time.h>

#define MAX_TYPE_NAME 64
#define HEADER_SIZE 48
#define NEWEST_VERSION 5
#define NEWEST_BLOCK_VERSION 2
#define MIN_HOLE_SIZE 64
#define V6_END_OF_STREAM 0
#define V6_BLOCK_HEADER_SIZE 4

const char *const nettrace_block_names[NETTRACE_OTHER] = {
	"Trace",   "EventBlock",  "MetadataBlock",     "StackBlock",
	"SPBlock", "ThreadBlock", "RemoveThreadBlock", "LabelListBlock",
};

/* By the number that version 6 gives a block. */
static const enum nettrace_block_kind v6_kinds[] = {
	NETTRACE_OTHER,	   NETTRACE_HEADER,	     NETTRACE_EVENTS,
	NETTRACE_METADATA, NETTRACE_SEQUENCE_POINT,  NETTRACE_STACKS,
	NETTRACE_THREADS,  NETTRACE_REMOVED_THREADS, NETTRACE_LABELS,
};

/* One attempt at the next block. It stops short where the cursor fails, or at ->problem. */
struct scan {
	struct cursor c;
	struct nettrace_block block;
	const char *problem;
	size_t problem_pos;
	bool is_end;
};

void nettrace_framer_deinit(struct nettrace_framer *framer)
{
	buffer_deinit(&framer->input);
}

/* Blame the @size bytes just read, unless they were not there to read. */
static void require(struct scan *scan, bool holds, size_t size, const char *problem)
{
	if (holds || scan->c.problem)
		return;
	scan->problem = problem;
	scan->problem_pos = scan->c.pos - size;
	cursor_fail(&scan->c, problem);
}

static void expect_tag(struct scan *scan, enum nettrace_tag tag, const char *problem)
{
	require(scan, cursor_u8(&scan->c) == tag, 1, problem);
}

static void scan_preamble(struct scan *scan, bool accepts_v6)
{
	static const char preamble[] = NETTRACE_PREAMBLE;
	const size_t magic_size = strlen(NETTRACE_MAGIC), size = sizeof(preamble) - 1;
	struct cursor ahead = scan->c;

	cursor_bytes(&ahead, magic_size);
	scan->block.is_v6 = !cursor_u32(&ahead) && !ahead.problem;
	if (scan->block.is_v6) {
		scan->c = ahead;
		scan->block.version = cursor_u32(&scan->c);
		require(scan, scan->block.version <= 6, 4,
			"this is nettrace version 7 or later; sideflame reads versions 4 to 6");
		require(scan, scan->block.version == 6, 4, "the stream's header is wrong");
		require(scan, accepts_v6, 4, "this is nettrace version 6, where 4 was asked for");
		cursor_u32(&scan->c); /* the minor version: what it adds can be skipped */
		return;
	}
	const uint8_t *bytes = cursor_bytes(&scan->c, size);
	require(scan, bytes && !memcmp(bytes, preamble, size), size,
		"the stream's header is wrong");
}

static void scan_type(struct scan *scan)
{
	struct cursor *c = &scan->c;

	expect_tag(scan, NETTRACE_TAG_BEGIN, "no block starts here");
	expect_tag(scan, NETTRACE_TAG_BEGIN, "a block has no type");
	expect_tag(scan, NETTRACE_TAG_NULL, "a block has no type");
	scan->block.version = cursor_u32(c);
	uint32_t oldest_reader = cursor_u32(c), length = cursor_u32(c);
	require(scan, length <= MAX_TYPE_NAME, 4, "a block's type name is too long");
	const uint8_t *name = cursor_bytes(c, length);

	scan->block.kind = NETTRACE_OTHER;
	for (enum nettrace_block_kind kind = 0; name && kind < NETTRACE_THREADS; kind++)
		if (length == strlen(nettrace_block_names[kind]) &&
		    !memcmp(name, nettrace_block_names[kind], length))
			scan->block.kind = kind;
	bool is_header = scan->block.kind == NETTRACE_HEADER;
	require(scan, oldest_reader <= (is_header ? NEWEST_VERSION : NEWEST_BLOCK_VERSION), length,
		"a block is of a newer version than sideflame reads");
	require(scan,
		scan->block.kind != NETTRACE_OTHER ||
			(name && length > 5 && !memcmp(name + length - 5, "Block", 5)),
		length, "a block is of an unknown type");
	expect_tag(scan, NETTRACE_TAG_END, "a block's type does not end");
}

/* 0 unless @text is a decimal number that fits. */
static uint32_t parse_number(struct slice text)
{
	uint64_t value = 0;

	for (size_t i = 0; i < text.size; i++) {
		value = value * 10 + (uint64_t)(text.text[i] - '0');
		if (!isdigit((unsigned char)text.text[i]) || value > UINT32_MAX)
			return 0;
	}
	return (uint32_t)value;
}

static void parse_header_keys(struct cursor *c, struct nettrace_header *header)
{
	for (size_t count = cursor_count(c, 2); count--;) {
		struct slice key = nettrace_string(c);
		uint32_t value = parse_number(nettrace_string(c));

		if (slice_is(key, "ProcessId"))
			header->pid = value;
		else if (slice_is(key, "HardwareThreadCount"))
			header->processors = value;
		else if (slice_is(key,
				  "ExpectedCPUSamplingRate")) /* an interval, despite its name */
			header->sample_interval_ns = value;
	}
}

static void parse_header(struct scan *scan, struct nettrace_header *header)
{
	struct cursor c = cursor_over(scan->block.data, scan->block.size);
	struct tm start = { .tm_year = cursor_u16(&c) - 1900 };

	start.tm_mon = cursor_u16(&c) - 1;
	start.tm_wday = cursor_u16(&c);
	start.tm_mday = cursor_u16(&c);
	start.tm_hour = cursor_u16(&c);
	start.tm_min = cursor_u16(&c);
	start.tm_sec = cursor_u16(&c);
	time_t seconds = timegm(&start);
	header->start_unix_ns = (uint64_t)MAX(seconds, 0) * NS_PER_S + cursor_u16(&c) * NS_PER_MS;
	header->start_ticks = cursor_u64(&c);
	header->ticks_per_second = cursor_u64(&c);
	header->pointer_size = cursor_u32(&c);
	size_t rest = cursor_left(&c);
	if (scan->block.is_v6) {
		parse_header_keys(&c, header);
	} else {
		header->pid = cursor_u32(&c);
		header->processors = cursor_u32(&c);
		header->sample_interval_ns = cursor_u32(&c);
	}
	require(scan, !c.problem, c.size, "the trace's header ends early");
	require(scan, header->ticks_per_second, rest + 12, "the clock's frequency is zero");
	require(scan, header->pointer_size == 4 || header->pointer_size == 8, rest + 4,
		"the pointer size is neither 4 nor 8");
}

/* After a crash a file can end in zeroes, each two of which would read as the last row again. */
static size_t hole_size(const struct nettrace_block *block)
{
	size_t size = block->size;

	while (size && !block->data[size - 1])
		size--;
	return block->size - size >= MIN_HOLE_SIZE ? block->size - size : 0;
}

/* Returns the size of the block's content. */
static size_t scan_v6_type(struct scan *scan)
{
	uint32_t word = cursor_u32(&scan->c), kind = word >> 24;

	scan->block.kind = kind < ARRAY_SIZE(v6_kinds) ? v6_kinds[kind] : NETTRACE_OTHER;
	scan->is_end = kind == V6_END_OF_STREAM;
	return word & 0xffffff;
}

/* Version 6 closes no block with a tag, so a hole shows only by going on past the end mark. */
static void check_v6_hole(struct scan *scan)
{
	struct cursor ahead = scan->c;

	if (scan->block.kind != NETTRACE_EVENTS || cursor_le(&ahead, V6_BLOCK_HEADER_SIZE + 1) ||
	    ahead.problem)
		return;
	size_t size = hole_size(&scan->block);
	require(scan, !size, size, "the rest of the trace is zeroes");
}

static struct scan scan_block(struct nettrace_framer *framer)
{
	struct scan scan = { .c = cursor_over(framer->input.data, framer->input.size) };
	struct cursor *c = &scan.c;
	size_t size = HEADER_SIZE;

	c->pos = framer->pos;
	scan.block.is_v6 = framer->is_v6;
	if (!framer->has_header)
		scan_preamble(&scan, framer->accepts_v6);
	if (scan.block.is_v6)
		size = scan_v6_type(&scan);
	else
		scan_type(&scan);
	require(&scan, framer->has_header != (scan.block.kind == NETTRACE_HEADER), 0,
		"the trace's header is out of place");
	if (framer->has_header && !scan.block.is_v6) {
		size = cursor_u32(c);
		require(&scan, size <= NETTRACE_MAX_BLOCK_SIZE, 4,
			"a block is larger than the limit of 16 MiB");
		cursor_bytes(c, -(framer->offset + c->pos) & 3);
	}
	if (c->problem)
		return scan;
	scan.block.data = c->data + c->pos;
	scan.block.size = MIN(size, cursor_left(c));
	scan.block.offset = framer->offset + c->pos;
	cursor_bytes(c, size);
	if (!framer->has_header && !c->problem)
		parse_header(&scan, &framer->header);
	if (scan.block.is_v6)
		check_v6_hole(&scan);
	else
		expect_tag(&scan, NETTRACE_TAG_END, "a block does not end where its size says");
	return scan;
}

bool nettrace_framer_next(struct nettrace_framer *framer, struct nettrace_block *block_out)
{
	if (framer->ended || framer->problem)
		return false;
	if (framer->has_header && !framer->is_v6 && framer->pos < framer->input.size &&
	    framer->input.data[framer->pos] == NETTRACE_TAG_NULL) {
		framer->ended = true;
		return false;
	}
	struct scan scan = scan_block(framer);

	if (scan.problem) {
		framer->problem = scan.problem;
		framer->problem_offset = framer->offset + scan.problem_pos;
		return false;
	}
	if (scan.c.problem) {
		buffer_shift(&framer->input, framer->pos);
		framer->offset += framer->pos;
		framer->pos = 0;
		return false;
	}
	if (scan.is_end) {
		framer->pos = scan.c.pos - 1;
		framer->ended = true;
		return false;
	}
	framer->pos = scan.c.pos;
	framer->is_v6 = scan.block.is_v6;
	framer->has_header = true;
	*block_out = scan.block;
	return true;
}

bool nettrace_framer_finish(struct nettrace_framer *framer, struct nettrace_block *block_out)
{
	if (framer->ended)
		return false;
	struct scan scan = scan_block(framer);

	if (!framer->problem) {
		framer->problem = "the trace is cut short";
		framer->problem_offset = framer->offset + framer->input.size;
	}
	*block_out = scan.block;
	block_out->is_partial = true;
	block_out->size -= hole_size(block_out);
	return framer->has_header && scan.block.data;
}
