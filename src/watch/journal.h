/* journal.h: the log of a program that runs for months, in which nothing is said over and over. */
#pragma once

#include "base/error.h"
#include "base/idmap.h"

/** Set the first member; the rest is zeroes. */
struct journal {
	void (*write)(bool is_warning, const char *text);

	struct idmap warnings; /* their hashes */
	uint64_t forget_ns;
};

void journal_deinit(struct journal *journal);

PRINTF_LIKE(2, 3) void journal_note(struct journal *journal, const char *format, ...);

/** Take @err, and log it unless that was done within the hour. Returns false for NULL. */
bool journal_warn(struct journal *journal, struct error *err);
