/* decompress.h: sources that undo gzip, deflate and zstd. Each takes ownership of @inner. */
#pragma once

#include "format/source.h"

/** All the members of a gzip file, one after another. */
struct source *decompress_gzip(struct source *inner);

/** One bare deflate stream. @inner is left just past its end. */
struct source *decompress_deflate(struct source *inner);

/** All the frames of a zstd file. */
struct source *decompress_zstd(struct source *inner);

bool decompress_is_gzip(struct bytes head);
bool decompress_is_zstd(struct bytes head);
