/* The blobs are those of PortablePdb-Metadata.md in dotnet/runtime. */
#include "symbols/pdb.h"

#include "base/mem.h"
#include "symbols/ecma335.h"

#include <limits.h>
#include <stdio.h>

#define MAX_LINE 0x1fffffff
#define PARENT_TAG_BITS 5 /* of custom debug information; the tag of a method is 0 */

struct pdb {
	struct buffer contents, file;
	struct ecma_metadata metadata;
};

struct pdb *pdb_open(struct buffer *contents)
{
	struct pdb *pdb = NEW(struct pdb);

	pdb->contents = *contents;
	*contents = (struct buffer){ 0 };
	if (!ecma_init(&pdb->metadata, pdb->contents.data, pdb->contents.size) &&
	    pdb->metadata.pdb_id)
		return pdb;
	pdb_close(pdb);
	return NULL;
}

void pdb_close(struct pdb *pdb)
{
	if (!pdb)
		return;
	buffer_deinit(&pdb->contents);
	buffer_deinit(&pdb->file);
	free(pdb);
}

struct pdb_id pdb_id_of(const uint8_t guid[static 16])
{
	static const uint8_t order[] = { 3, 2, 1, 0, 5, 4, 7, 6, 8, 9, 10, 11, 12, 13, 14, 15 };
	struct pdb_id id;

	for (size_t i = 0; i < ARRAY_SIZE(order); i++)
		snprintf(id.text + 2 * i, 3, "%02x", guid[order[i]]);
	return id;
}

bool pdb_has_id(const struct pdb *pdb, const char *id)
{
	return !strcmp(pdb_id_of(pdb->metadata.pdb_id).text, id);
}

/* A name is a separator and a list of parts. */
static const char *document_name(struct pdb *pdb, uint32_t document)
{
	const struct ecma_metadata *metadata = &pdb->metadata;
	struct cursor c = ecma_blob(metadata, ecma_cell(metadata, ECMA_DOCUMENT, document, 0));
	uint8_t separator = cursor_u8(&c);

	pdb->file.size = 0;
	while (cursor_left(&c) && c.pos < PATH_MAX && pdb->file.size < PATH_MAX) {
		if (c.pos > 1 && separator)
			buffer_add_byte(&pdb->file, separator);
		struct cursor part = ecma_blob(metadata, ecma_unsigned(&c));

		buffer_add(&pdb->file, part.data, MIN(part.size, PATH_MAX));
	}
	return buffer_text(&pdb->file);
}

bool pdb_line(struct pdb *pdb, uint32_t row, uint32_t il_offset, struct source_line *line_out)
{
	const struct ecma_metadata *metadata = &pdb->metadata;
	struct cursor c =
		ecma_blob(metadata, ecma_cell(metadata, ECMA_METHOD_DEBUG_INFORMATION, row, 1));
	uint32_t document = ecma_cell(metadata, ECMA_METHOD_DEBUG_INFORMATION, row, 0);
	uint32_t offset = 0, line = 0, line_document = 0;

	ecma_unsigned(&c); /* the signature of its locals */
	document = document ?: ecma_unsigned(&c);
	for (bool is_first = true; cursor_left(&c); is_first = false) {
		uint32_t distance = ecma_unsigned(&c);

		if (!distance && !is_first) {
			document = ecma_unsigned(&c);
			continue;
		}
		offset += distance;
		if (offset > il_offset && line_document)
			break;
		uint32_t lines = ecma_unsigned(&c), columns = ecma_unsigned(&c);

		if (!lines && !columns) /* it is hidden */
			continue;
		line += line_document ? (uint32_t)ecma_signed(&c) : ecma_unsigned(&c);
		ecma_unsigned(&c); /* its column */
		line_document = document;
	}
	if (c.problem || !line || line > MAX_LINE ||
	    line_document - 1 >= ecma_count(metadata, ECMA_DOCUMENT))
		return false;
	*line_out = (struct source_line){ document_name(pdb, line_document), line };
	return true;
}

bool pdb_await_offset(const struct pdb *pdb, uint32_t row, size_t index, uint32_t *il_offset_out)
{
	/* 54FD2AC5-E925-401A-9C2A-F94F171072F8, the async method stepping information. */
	static const uint8_t kind[] = { 0xc5, 0x2a, 0xfd, 0x54, 0x25, 0xe9, 0x1a, 0x40,
					0x9c, 0x2a, 0xf9, 0x4f, 0x17, 0x10, 0x72, 0xf8 };
	const enum ecma_table table = ECMA_CUSTOM_DEBUG_INFORMATION;
	const struct ecma_metadata *metadata = &pdb->metadata;
	uint32_t parent = row << PARENT_TAG_BITS;

	for (uint32_t at = ecma_find(metadata, table, 0, parent);
	     at && ecma_cell(metadata, table, at, 0) == parent; at++) {
		const uint8_t *guid = ecma_guid(metadata, ecma_cell(metadata, table, at, 1));
		struct cursor c = ecma_blob(metadata, ecma_cell(metadata, table, at, 2));

		if (!guid || memcmp(guid, kind, sizeof(kind)) != 0)
			continue;
		cursor_u32(&c); /* the catch handler */
		for (size_t i = 0; i < index && !c.problem; i++) {
			cursor_u64(&c); /* where it yields and resumes */
			ecma_unsigned(&c); /* in which method */
		}
		*il_offset_out = cursor_u32(&c);
		return !c.problem;
	}
	return false;
}
