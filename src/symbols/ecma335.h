/*
 * ecma335.h: the tables and heaps of .NET metadata, in an assembly or a portable PDB.
 *
 * The layouts are those of ECMA-335, partition II, sections 22 and 24, and of
 * PortablePdb-Metadata.md in dotnet/runtime. Rows count from 1 and columns from 0. Whatever is out
 * of range reads as zero or as empty.
 */
#pragma once

#include "base/cursor.h"
#include "base/slice.h"

/** Those that something here reads. The others go by their numbers. */
enum ecma_table {
	ECMA_MODULE = 0x00,
	ECMA_TYPE_REF = 0x01,
	ECMA_TYPE_DEF = 0x02, /* flags, name, namespace, base, first field, first method */
	ECMA_FIELD = 0x04, /* flags, name, signature */
	ECMA_METHOD_DEF =
		0x06, /* RVA, implementation flags, flags, name, signature, first parameter */
	ECMA_NESTED_CLASS = 0x29, /* the nested type, the enclosing one */
	ECMA_DOCUMENT = 0x30, /* name, hash algorithm, hash, language */
	ECMA_METHOD_DEBUG_INFORMATION = 0x31, /* document, sequence points */
	ECMA_STATE_MACHINE_METHOD = 0x36, /* MoveNext, the method that the source declares */
	ECMA_CUSTOM_DEBUG_INFORMATION = 0x37, /* parent, kind, value */
	ECMA_TABLES,
};

#define ECMA_SIGNATURE 0x424a5342 /* "BSJB" */
#define ECMA_MAX_COLUMNS 9
#define ECMA_PDB_ID_SIZE 20

struct ecma_rows {
	const uint8_t *data;
	uint32_t count;
	uint8_t starts[ECMA_MAX_COLUMNS + 1]; /* of each column; then the size of a row */
};

/** It borrows the bytes that it was read from, and needs no release. */
struct ecma_metadata {
	struct ecma_rows tables[ECMA_TABLES];
	struct cursor strings, blobs, guids;
	const uint8_t *pdb_id; /* NULL unless it is a portable PDB */
};

/** @data starts with "BSJB". Returns NULL, or a clause on what is wrong; then it is empty. */
const char *ecma_init(struct ecma_metadata *metadata, const void *data, size_t size);

static inline uint32_t ecma_count(const struct ecma_metadata *metadata, enum ecma_table table)
{
	return metadata->tables[table].count;
}

/** A number, a row, a coded index or the index into a heap, as it is stored. */
uint32_t ecma_cell(const struct ecma_metadata *metadata, enum ecma_table table, uint32_t row,
		   unsigned column);

/** The first row with @value in the @column that @table is sorted by; or 0. */
uint32_t ecma_find(const struct ecma_metadata *metadata, enum ecma_table table, unsigned column,
		   uint32_t value);

/** The text is not clean. */
struct slice ecma_string(const struct ecma_metadata *metadata, uint32_t index);
struct cursor ecma_blob(const struct ecma_metadata *metadata, uint32_t index);

/** Its 16 bytes, or NULL. */
const uint8_t *ecma_guid(const struct ecma_metadata *metadata, uint32_t index);

/** The compressed integers of blobs. */
uint32_t ecma_unsigned(struct cursor *c);
int32_t ecma_signed(struct cursor *c);
