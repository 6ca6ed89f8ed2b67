/*
 * document.h: the parts of a speedscope file, taken from its JSON as that streams by. Members come
 * in any order, so nothing is looked up before the end, and the long arrays wait in spools.
 */
#pragma once

#include "base/slice.h"
#include "base/spool.h"
#include "base/strtab.h"
#include "model/stacks.h"

#define SPEEDSCOPE_MAX_NESTING 64

/** Numbers that are appended, and then read once from the start. */
struct speedscope_column {
	struct spool spool;
	struct buffer batch;
	uint64_t count, loaded; /* numbers; bytes */
	size_t position; /* in ->batch, while reading */
};

/** Texts are ids in the document's ->strings. */
struct speedscope_frame {
	uint32_t name, file, module, line, kind;
};

/**
 * A sampled profile has a stack and a weight for each sample. An evented one has a stack and a time
 * for each moment at which the stack changed.
 */
struct speedscope_profile {
	uint32_t name, unit;
	bool is_evented;
	double start;
	uint64_t stack_count, number_count; /* its entries in the two columns */
};

struct speedscope_document {
	struct strtab strings;
	uint32_t name, exporter;
	bool has_fractions; /* in a weight or a time */
	VEC(struct speedscope_frame) frames;
	VEC(struct speedscope_profile) profiles;
	struct stacks tree; /* of indexes of ->frames, which are not checked */
	struct speedscope_column stacks, numbers;

	const char *limit; /* which one the file has passed; or NULL */
	char *damage; /* why parsing has stopped, with the offset; or NULL */
	struct speedscope_parser *parser;
};

/** @document must not be moved afterwards. */
void speedscope_document_init(struct speedscope_document *document);
void speedscope_document_deinit(struct speedscope_document *document);

/** Take the next piece of the file. Returns false once ->limit or ->damage is set. */
bool speedscope_document_parse(struct speedscope_document *document, struct slice text);

/** No more will come: make the columns ready for reading. @cause is why the bytes ended early. */
void speedscope_document_end(struct speedscope_document *document, const char *cause);

/** There must be one more. */
double speedscope_column_next(struct speedscope_column *column);
