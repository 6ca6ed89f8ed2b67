/*
 * framer.h: split a nettrace stream into its blocks, as the bytes arrive.
 *
 * The format is specified in microsoft/perfview, src/TraceEvent/EventPipe: versions 4 and 5 in
 * NetTraceFormat_v5.md, and version 6 in NetTraceFormat.md.
 */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "base/slice.h"

/** The runtime's blocks are about 100 kB. */
#define NETTRACE_MAX_BLOCK_SIZE (16 * MIB)

#define NETTRACE_MAGIC "Nettrace"
#define NETTRACE_PREAMBLE NETTRACE_MAGIC "\x14\0\0\0!FastSerialization.1"

enum nettrace_tag {
	NETTRACE_TAG_NULL = 1,
	NETTRACE_TAG_BEGIN = 5,
	NETTRACE_TAG_END = 6,
};

enum nettrace_block_kind {
	NETTRACE_HEADER,
	NETTRACE_EVENTS,
	NETTRACE_METADATA,
	NETTRACE_STACKS,
	NETTRACE_SEQUENCE_POINT,
	NETTRACE_THREADS, /* this and the next two are version 6's */
	NETTRACE_REMOVED_THREADS,
	NETTRACE_LABELS,
	NETTRACE_OTHER, /* of a type that a later version added */
};

/** The type names that the format gives to the kinds before NETTRACE_OTHER. */
extern const char *const nettrace_block_names[NETTRACE_OTHER];

struct nettrace_block {
	enum nettrace_block_kind kind;
	uint32_t version;
	const uint8_t *data; /* lasts until the framer's input changes */
	size_t size;
	uint64_t offset; /* of data[0] in the stream */
	bool is_partial; /* the stream was cut inside it */
	bool is_v6;
};

/** What the first block says. */
struct nettrace_header {
	uint64_t start_unix_ns;
	uint64_t start_ticks, ticks_per_second;
	uint32_t pointer_size, pid, processors, sample_interval_ns;
};

/** All zeroes is a framer at the start of a stream. */
struct nettrace_framer {
	struct buffer input; /* the owner appends here */
	size_t pos; /* once ->ended, of the stream's last byte */
	uint64_t offset; /* of input.data[0] in the stream */
	bool accepts_v6; /* set by an owner that knows its blocks */
	bool has_header, is_v6, ended;
	struct nettrace_header header;
	const char *problem;
	uint64_t problem_offset;
};

/** A string as version 6 stores it outside payloads: a varint size, then UTF-8. */
static inline struct slice nettrace_string(struct cursor *c)
{
	struct cursor text = cursor_sub(c, cursor_varint(c));

	return (struct slice){ text.size ? (const char *)text.data : "", text.size };
}

void nettrace_framer_deinit(struct nettrace_framer *framer);

/**
 * Store the next whole block. Returns false when more input is needed, and for good once ->ended
 * or ->problem is set.
 */
bool nettrace_framer_next(struct nettrace_framer *framer, struct nettrace_block *block_out);

/**
 * No more input will come. Unless the stream had ended, set ->problem; and if it was cut inside a
 * block, store what there is of that and return true.
 */
bool nettrace_framer_finish(struct nettrace_framer *framer, struct nettrace_block *block_out);
