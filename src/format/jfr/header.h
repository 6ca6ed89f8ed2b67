/*
 * header.h: the start of a chunk. A JFR file is chunks one after another, and each is whole in
 * itself: after the header come records, of which some describe the types, some are pools of
 * constants, and the rest are events.
 */
#pragma once

#include "base/cursor.h"

#define JFR_MAGIC "FLR" /* with its zero byte */
#define JFR_HEADER_SIZE 68

/** How the names of our own recordings start. Our version and a dash follow. */
#define JFR_OWN_RECORDING "sideflame-"

/** The JVM's thread that starts and stops those, and allocates and throws as it does. */
#define JFR_OWN_THREAD "Attach Listener"

struct jfr_header {
	uint16_t major, minor;
	uint64_t size; /* with the header; it and the next two are 0 until the writer fills them in
			*/
	uint64_t last_pools_pos, metadata_pos;
	uint64_t start_unix_ns, duration_ns;
	uint64_t start_ticks, ticks_per_s;
	bool is_finished;
};

/** Read the JFR_HEADER_SIZE bytes at @data. Returns false if they are no header. */
static inline bool jfr_header_parse(const void *data, struct jfr_header *header_out)
{
	struct cursor c = cursor_over(data, JFR_HEADER_SIZE);
	struct jfr_header header;
	uint64_t *const words[] = { &header.size,	  &header.last_pools_pos,
				    &header.metadata_pos, &header.start_unix_ns,
				    &header.duration_ns,  &header.start_ticks,
				    &header.ticks_per_s };

	if (memcmp(data, JFR_MAGIC, sizeof(JFR_MAGIC)) != 0)
		return false;
	cursor_bytes(&c, sizeof(JFR_MAGIC));
	header.major = __builtin_bswap16(cursor_u16(&c));
	header.minor = __builtin_bswap16(cursor_u16(&c));
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		*words[i] = __builtin_bswap64(cursor_u64(&c));
	header.is_finished = !cursor_u8(&c) && header.size;
	*header_out = header;
	return true;
}
