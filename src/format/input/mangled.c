#include "format/input/mangled.h"

#include "base/mem.h"

#include <ctype.h>

/* By chance, one LF in 256 follows a CR. */
#define ENOUGH_LINES 4
#define ENOUGH_CHARACTERS 3
#define MAX_LOOK (64 * KIB)
#define UTF8_LOOK (4 * KIB)

/* Read no more of a pipe than it takes to decide. */
static int byte_at(struct stream *stream, size_t pos)
{
	struct bytes head = stream_peek(stream, pos + 1);

	return pos < head.size ? head.data[pos] : -1;
}

bool mangled_by_terminal(struct stream *stream)
{
	size_t lines = 0, text_lines = 0, pos = 1;

	for (int byte; pos < MAX_LOOK && (byte = byte_at(stream, pos)) >= 0; pos++) {
		if (byte != '\n')
			continue;
		if (byte_at(stream, pos - 1) != '\r')
			return false;
		lines++;
		text_lines += pos >= 2 && isprint(byte_at(stream, pos - 2));
	}
	/* An archive may hold Windows text as it is. */
	return lines - text_lines >= ENOUGH_LINES && 4 * text_lines < 3 * lines;
}

static size_t produce(struct stream *stream, uint8_t *data, size_t size)
{
	struct bytes in = stream_peek(stream->inner, 2);
	size_t taken = 0, done = 0;

	/* What the last byte is depends on the next, if there is one. */
	for (; done < size && taken + (in.size > 1) < in.size; taken++) {
		taken += in.size > 1 && in.data[taken] == '\r' && in.data[taken + 1] == '\n';
		data[done++] = in.data[taken];
	}
	stream_consume(stream->inner, taken);
	return done;
}

struct stream *mangled_repair(struct stream *inner)
{
	struct stream *stream = NEW(struct stream);

	*stream = (struct stream){ produce, .inner = inner };
	return stream;
}

/* Any real header has a time in it, and soon a byte that no UTF-8 has there. */
bool mangled_into_utf8(struct stream *stream)
{
	size_t characters = 0, awaited = 0, pos = 0;

	for (int byte; pos < UTF8_LOOK && (byte = byte_at(stream, pos)) >= 0; pos++) {
		if (awaited ? (byte & 0xc0) != 0x80 : byte >= 0x80 && (byte < 0xc2 || byte > 0xf4))
			return false;
		characters += !awaited && byte >= 0x80;
		awaited = awaited ? awaited - 1 :
				    (size_t)(byte >= 0xc2) + (byte >= 0xe0) + (byte >= 0xf0);
	}
	return characters >= ENOUGH_CHARACTERS;
}
