#include "format/text/utf16.h"

#include "base/mem.h"
#include "base/text.h"

struct utf16_stream {
	struct stream stream;
	bool is_big_endian;
	struct buffer text;
};

/* Returns how many bytes it took: it leaves half a character for next time. */
static size_t convert(struct bytes bytes, bool is_big_endian, struct buffer *out)
{
	size_t units = bytes.size / 2;
	SCOPED(mem_drop) uint8_t *swapped = is_big_endian ? mem_alloc(units + 1, 2) : NULL;
	const uint8_t *data = swapped ?: bytes.data;

	if (swapped)
		swab(bytes.data, swapped, (ssize_t)(2 * units));
	units -= units > 1 && (data[2 * units - 1] & 0xfc) == 0xd8;
	text_from_utf16(out, (struct utf16){ data, units });
	return 2 * units;
}

bool utf16_convert_head(struct bytes head, struct buffer *out)
{
	return (BYTES_START_WITH(head, "\xff\xfe") || BYTES_START_WITH(head, "\xfe\xff")) &&
	       convert(head, *head.data == 0xfe, out);
}

static size_t produce(struct stream *stream, uint8_t *data, size_t size)
{
	struct utf16_stream *u = (struct utf16_stream *)stream;

	if (!u->text.size)
		stream_consume(stream->inner,
			       convert(stream_peek(stream->inner, 4), u->is_big_endian, &u->text));
	size = MIN(size, u->text.size);
	memcpy(data, buffer_text(&u->text), size);
	buffer_shift(&u->text, size);
	return size;
}

static void release(struct stream *stream)
{
	buffer_deinit(&((struct utf16_stream *)stream)->text);
}

struct stream *utf16_stream(struct stream *inner)
{
	struct utf16_stream *u = NEW(struct utf16_stream);

	u->stream = (struct stream){ produce, release, inner, inner->compression };
	u->is_big_endian = *stream_peek(inner, 1).data == 0xfe;
	return &u->stream;
}
