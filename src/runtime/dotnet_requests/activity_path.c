#include "runtime/dotnet_requests/activity_path.h"

#include <xxhash.h>

/* A nibble up to 0xa is a number by itself. From 0xc on, one to four bytes of a number follow. */
#define OVERFLOW_PREFIX 0xb
#define ONE_BYTE_FOLLOWS 0xc

static unsigned nibble_at(const uint8_t *id, size_t at)
{
	return at >= ACTIVITY_MAX_DEPTH ? 0 : at % 2 ? id[at / 2] & 0xf : id[at / 2] >> 4;
}

void activity_path_read(struct activity_path *path, const uint8_t id[ACTIVITY_ID_SIZE])
{
	path->depth = 0;
	for (size_t at = 0; at < ACTIVITY_MAX_DEPTH;) {
		unsigned code = nibble_at(id, at++);
		uint64_t number = code;

		/* Some versions leave a zero byte after a number, so it does not end the path. */
		if (!code)
			continue;
		if (code == OVERFLOW_PREFIX)
			code = nibble_at(id, at++);
		if (code >= ONE_BYTE_FOLLOWS)
			for (size_t end = at + at % 2 + 2 * (size_t)(code - OVERFLOW_PREFIX);
			     at < end; at++)
				number = number << 4 | nibble_at(id, at);
		uint64_t key =
			XXH3_64bits_withSeed(&number, sizeof(number), activity_path_key(path));

		path->keys[path->depth++] = key;
	}
}
