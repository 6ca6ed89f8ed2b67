/* units.h: quantities as people write and read them. Parsers return false for anything else. */
#pragma once

#include "base/util.h"

/** A short string by value, so that several fit in one printf(). */
struct label {
	char text[40];
};

/** "30" (seconds), "500ms", "30s", "5m", "1h", "2d",  "hh:mm:ss" or "dd:hh:mm:ss". */
bool units_parse_duration(const char *text, uint64_t *ns_out);

/** "10ms", "500us", "99hz", or a bare number of nanoseconds as async-profiler has it. */
bool units_parse_interval(const char *text, uint64_t *ns_out);

/** Bytes, or "64K", "100MB", "1.5GiB". K, M and G are powers of 1024 with i, else of 1000. */
bool units_parse_size(const char *text, uint64_t *bytes_out);

/** A whole decimal number from @min to @max. */
bool units_parse_number(const char *text, uint64_t min, uint64_t max, uint64_t *value_out);

/** Hex digits as in /proc/PID/maps, with or without "0x". Zero is no address. */
bool units_parse_address(const char *text, uint64_t *address_out);

struct label units_time(uint64_t ns); /* "1.25 s" */
struct label units_size(uint64_t bytes); /* "61.9 MB" */
struct label units_count(uint64_t count); /* "2,608,191" */

/** @part as a percentage of @whole; 0 of nothing. */
static inline double units_percent(uint64_t part, uint64_t whole)
{
	return whole ? 100.0 * (double)part / (double)whole : 0;
}
