/*
 * address_lines.h: where the addresses in a trace's stacks are in the source. All zeroes is none.
 */
#pragma once

#include "model/profile.h"

struct address_line {
	uint32_t file, line; /* the file is a string of the profile */
};

struct address_lines {
	struct idmap addresses;
	VEC(struct address_line) lines;
};

void address_lines_deinit(struct address_lines *lines);

/** The last one counts. A @line of 0 means that it is not known after all. */
void address_lines_set(struct address_lines *lines, struct profile *profile, uint64_t address,
		       const char *file, uint32_t line);

/** @frame, which is that of the method at @address, with its line if that is known. */
uint32_t address_lines_frame(const struct address_lines *lines, struct profile *profile,
			     uint64_t address, uint32_t frame);
