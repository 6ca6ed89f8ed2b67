/* ready_to_run.h: where the functions of a precompiled assembly begin and end. */
#pragma once

#include "base/mem.h"

struct r2r_section {
	uint32_t memory_size, address, file_size, file_offset;
};

struct r2r_function {
	uint32_t start, end, unwind_info;
};

/** All zeroes is an image with no functions. */
struct r2r_image {
	VEC(struct r2r_section) sections;
	VEC(struct r2r_function) functions;
};

/** Read the PE file @fd. One that is not such a file has no functions. */
void r2r_image_init(struct r2r_image *image, int fd);
void r2r_image_deinit(struct r2r_image *image);

/** Store how far the byte at @file_offset lies into its function. */
bool r2r_image_find(const struct r2r_image *image, uint64_t file_offset, uint64_t *distance_out);
