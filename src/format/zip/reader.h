/*
 * reader.h: the members of a zip file, read from the front.
 *
 * Zip libraries start from the directory at the file's end. A pipe cannot seek there, and a file
 * that was cut short has none.
 */
#pragma once

#include "format/stream.h"

bool zip_is_zip(struct bytes head);

/** May read from @member, or set *@is_chosen_out. */
typedef struct error *zip_visitor(void *context, const char *name, struct stream *member,
				  bool *is_chosen_out);

/**
 * Show each member of the zip file *@stream to @visit, and replace *@stream with the one that it
 * chooses. If none is, *@damage_out is NULL or why the file ended early. The caller owns *@stream
 * and *@damage_out.
 */
MUST_CHECK struct error *zip_walk(struct stream **stream, zip_visitor *visit, void *context,
				  char **damage_out);
