/* ready_to_run.h: where the functions of a precompiled assembly begin and end. */
#pragma once

#include "symbols/pe_file.h"

struct r2r_function {
	uint32_t start, end, unwind_info;
};

/** All zeroes is an image with no functions. */
struct r2r_image {
	struct pe_file file;
	VEC(struct r2r_function) functions;
};

/** Read the PE file @fd. One that is not such a file has no functions. */
void r2r_image_init(struct r2r_image *image, int fd);
void r2r_image_deinit(struct r2r_image *image);

/** The function with the byte at @file_offset, or NULL. Stores how far into it that byte lies. */
const struct r2r_function *r2r_image_find(const struct r2r_image *image, uint64_t file_offset,
					  uint64_t *distance_out);
