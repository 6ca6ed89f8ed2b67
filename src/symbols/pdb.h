/* pdb.h: from a method's IL offsets to lines of source, by a portable PDB. */
#pragma once

#include "base/buffer.h"

struct pdb;

/** The GUID by which an assembly knows its PDB, in hex as symbol servers spell it. */
struct pdb_id {
	char text[33];
};

struct pdb_id pdb_id_of(const uint8_t guid[static 16]);

struct source_line {
	const char *file; /* not clean; it lasts until the next call on its PDB */
	uint32_t line;
};

/** Takes the bytes from @contents. NULL unless they are a portable PDB. */
struct pdb *pdb_open(struct buffer *contents);

/** Accepts NULL. */
void pdb_close(struct pdb *pdb);

bool pdb_has_id(const struct pdb *pdb, const char *id);

/**
 * The statement at @il_offset of the method in @row of the MethodDef table. Code that the compiler
 * added belongs to the statement before it, or at a method's start to the first one.
 */
bool pdb_line(struct pdb *pdb, uint32_t row, uint32_t il_offset, struct source_line *line_out);

/**
 * The IL offset at which the async method whose MoveNext is in @row is suspended by its await
 * number @index, counting from 0 in the order of the code. Fails if it has no more.
 */
bool pdb_await_offset(const struct pdb *pdb, uint32_t row, size_t index, uint32_t *il_offset_out);
