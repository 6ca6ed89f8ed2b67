#include "cli/trace_copy.h"

#include "base/mem.h"
#include "format/jfr/header.h"
#include "format/nettrace/redactor.h"
#include "source/jfr/scrub.h"

#define MAX_CHUNK_SIZE (1024 * MIB)

struct trace_copy {
	struct output *output;
	struct buffer held; /* taken, and not yet searched */
	uint64_t passed, left_out;
	bool is_stuck; /* nothing more can be understood */
	struct nettrace_framer framer;
	struct nettrace_metadata metadata;
};

/* Move what the output was given to ->held. */
static void hold(struct trace_copy *copy, struct buffer *bytes)
{
	if (copy->is_stuck)
		copy->left_out += bytes->size;
	else
		buffer_add(&copy->held, bytes->data, bytes->size);
	bytes->size = 0;
}

static void filter_jfr(void *context, struct buffer *bytes)
{
	struct trace_copy *copy = context;
	struct buffer *held = &copy->held;
	struct jfr_header header;

	hold(copy, bytes);
	while (!copy->is_stuck && held->size >= JFR_HEADER_SIZE) {
		copy->is_stuck = !jfr_header_parse((uint8_t *)held->data, &header) ||
				 header.size < JFR_HEADER_SIZE || header.size > MAX_CHUNK_SIZE;
		if (copy->is_stuck || held->size < header.size)
			return;
		size_t size = jfr_scrub((uint8_t *)held->data, header.size);

		buffer_add(bytes, held->data, size);
		copy->left_out += size ? 0 : header.size;
		buffer_shift(held, header.size);
	}
}

static void redact_block(struct trace_copy *copy, const struct nettrace_block *block)
{
	size_t pos;

	if (block->kind == NETTRACE_METADATA)
		nettrace_metadata_read(&copy->metadata, block, copy->framer.header.pointer_size,
				       &pos);
	nettrace_redact_block(&copy->metadata, block);
	memcpy(copy->held.data + (block->offset - copy->passed), block->data, block->size);
}

static void pass(struct trace_copy *copy, uint64_t end, struct buffer *out)
{
	size_t size = MIN(end - copy->passed, copy->held.size);

	buffer_add(out, copy->held.data, size);
	buffer_shift(&copy->held, size);
	copy->passed += size;
}

static void filter_nettrace(void *context, struct buffer *bytes)
{
	struct trace_copy *copy = context;
	struct nettrace_framer *framer = &copy->framer;
	struct nettrace_block block;

	if (!copy->is_stuck)
		buffer_add(&framer->input, bytes->data, bytes->size);
	hold(copy, bytes);
	while (nettrace_framer_next(framer, &block))
		redact_block(copy, &block);
	pass(copy, framer->offset + framer->pos + framer->ended, bytes);
	copy->is_stuck = framer->ended || framer->problem;
}

struct trace_copy *trace_copy_create(struct output *output, bool is_jfr)
{
	struct trace_copy *copy = NEW(struct trace_copy);

	copy->output = output;
	copy->framer.accepts_v6 = true;
	output->filter = is_jfr ? filter_jfr : filter_nettrace;
	output->filter_context = copy;
	return copy;
}

void trace_copy_destroy(struct trace_copy *copy)
{
	if (!copy)
		return;
	buffer_deinit(&copy->held);
	nettrace_framer_deinit(&copy->framer);
	nettrace_metadata_deinit(&copy->metadata);
	free(copy);
}

uint64_t trace_copy_finish(struct trace_copy *copy)
{
	struct nettrace_block block;

	output_write_buffer(copy->output);
	copy->output->filter = NULL;
	if (copy->framer.has_header && !copy->is_stuck) {
		bool has_block = nettrace_framer_finish(&copy->framer, &block);

		if (has_block)
			redact_block(copy, &block);
		pass(copy, has_block ? block.offset + block.size : UINT64_MAX,
		     &copy->output->buffer);
	}
	return copy->left_out + copy->held.size;
}
