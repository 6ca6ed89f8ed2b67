/* decompress.h: streams that undo gzip, deflate and zstd. Each takes ownership of @inner. */
#pragma once

#include "format/stream.h"

/** All the members of a gzip file, one after another. */
struct stream *decompress_gzip(struct stream *inner);

/** One bare deflate stream. @inner is left just past its end. */
struct stream *decompress_deflate(struct stream *inner);

/** All the frames of a zstd file. */
struct stream *decompress_zstd(struct stream *inner);

bool decompress_is_gzip(struct bytes head);
bool decompress_is_zstd(struct bytes head);
