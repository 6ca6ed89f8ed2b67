/* The layout is that of PKWARE's APPNOTE.TXT, sections 4.3.7, 4.3.9 and 4.5.3. */
#include "format/zip/reader.h"

#include "base/cursor.h"
#include "base/mem.h"
#include "format/decompress.h"

#include <zlib.h>

#define LOCAL_HEADER_SIZE 30
#define DIRECTORY_MAGIC "PK\x01\x02"
#define DESCRIPTOR_MAGIC "PK\x07\x08"
#define DESCRIPTOR_MIN_SIZE 12
#define DESCRIPTOR_MAX_SIZE 24
#define FLAG_ENCRYPTED 1
#define FLAG_DESCRIPTOR 8 /* the sizes and checksum follow the data */
#define METHOD_STORED 0
#define METHOD_DEFLATE 8
#define EXTRA_ZIP64 1
#define MAX_SKIPPED (4096 * MIB)

struct member {
	struct stream stream; /* ->inner is the archive, or a decompressor over it */
	struct stream *archive;
	uint16_t flags, method;
	uint32_t stated_crc, crc;
	uint64_t stored_size;
};

bool zip_is_zip(struct bytes head)
{
	return BYTES_START_WITH(head, "PK\x03\x04");
}

/* Stored data of unknown size ends where a descriptor states the size reached so far. */
static size_t size_before_descriptor(struct member *member, size_t limit)
{
	struct bytes data = stream_peek(member->archive, 2 * (size_t)DESCRIPTOR_MAX_SIZE);
	size_t pos = 0;

	if (data.size < DESCRIPTOR_MIN_SIZE)
		return MIN(data.size, limit);
	for (; pos + DESCRIPTOR_MIN_SIZE <= data.size && pos < limit; pos++) {
		uint32_t size;

		memcpy(&size, data.data + pos + 8, sizeof(size));
		if (!memcmp(data.data + pos, DESCRIPTOR_MAGIC, 4) &&
		    size == (uint32_t)(member->stream.produced + pos))
			break;
	}
	return pos;
}

static void check_ending(struct member *member)
{
	if (member->flags & FLAG_DESCRIPTOR) {
		struct bytes next = stream_peek(member->archive, DESCRIPTOR_MAX_SIZE + 2);
		struct cursor c = cursor_over(next.data, next.size);

		if (BYTES_START_WITH(next, DESCRIPTOR_MAGIC))
			cursor_bytes(&c, 4);
		member->stated_crc = cursor_u32(&c);
		cursor_bytes(&c, 8);
		if (cursor_left(&c) >= 2 && memcmp(c.data + c.pos, "PK", 2) != 0)
			cursor_bytes(&c, 8); /* the sizes were of 64 bits */
		stream_consume(member->archive, c.pos);
	}
	if (member->crc == member->stated_crc)
		return;
	stream_fail(&member->stream, stream_peek(member->archive, 1).size ?
					     "the zip data is damaged (wrong checksum)" :
					     "the zip data is cut short");
}

static size_t member_produce(struct stream *stream, uint8_t *data, size_t size)
{
	struct member *member = (struct member *)stream;

	if (member->method == METHOD_STORED)
		size = member->flags & FLAG_DESCRIPTOR ?
			       size_before_descriptor(member, size) :
			       MIN(size, member->stored_size - stream->produced);
	size_t done = size ? stream_read(stream->inner, data, size) : 0;

	member->crc = (uint32_t)crc32(member->crc, data, (uInt)done);
	if (!done)
		check_ending(member);
	return done;
}

static uint64_t zip64_stored_size(struct cursor extra, uint64_t size)
{
	while (size == UINT32_MAX && cursor_left(&extra)) {
		uint16_t id = cursor_u16(&extra);
		struct cursor body = cursor_sub(&extra, cursor_u16(&extra));

		if (id == EXTRA_ZIP64) {
			cursor_u64(&body);
			return cursor_u64(&body);
		}
	}
	return size;
}

/* Replace *@stream with the member that it is at. A header that is cut short gives no name. */
static struct error *enter_member(struct stream **stream, char **name_out)
{
	struct stream *archive = *stream;
	struct bytes header = stream_peek(archive, LOCAL_HEADER_SIZE + 2 * (size_t)UINT16_MAX);
	struct cursor c = cursor_over(header.data, header.size);
	struct member parsed = { .archive = archive };

	cursor_bytes(&c, 6); /* magic, version */
	parsed.flags = cursor_u16(&c);
	parsed.method = cursor_u16(&c);
	cursor_bytes(&c, 4); /* time, date */
	parsed.stated_crc = cursor_u32(&c);
	parsed.stored_size = cursor_u32(&c);
	cursor_u32(&c); /* full size */
	size_t name_size = cursor_u16(&c), extra_size = cursor_u16(&c);
	struct cursor name = cursor_sub(&c, name_size);
	parsed.stored_size = zip64_stored_size(cursor_sub(&c, extra_size), parsed.stored_size);
	if (c.problem)
		return NULL;
	if (parsed.flags & FLAG_ENCRYPTED)
		return error_create(ERROR_BAD_INPUT, "this zip file is encrypted; unpack it first");
	if (parsed.method != METHOD_STORED && parsed.method != METHOD_DEFLATE)
		return error_create(
			ERROR_BAD_INPUT,
			"this zip file uses compression method %u, not deflate; unpack it first",
			parsed.method);
	*name_out = mem_strndup(name.size ? (const char *)name.data : "", name.size);
	stream_consume(archive, c.pos);

	struct member *member = NEW(struct member);
	*member = parsed;
	member->stream = (struct stream){
		.produce = member_produce,
		.inner = parsed.method == METHOD_DEFLATE ? decompress_deflate(archive) : archive,
		.compression = "zip",
	};
	*stream = &member->stream;
	return NULL;
}

/* Release the member in *@stream, and put its archive back there. */
static void leave_member(struct stream **stream)
{
	struct stream *archive = ((struct member *)*stream)->archive, *layer = *stream;

	while (layer->inner != archive)
		layer = layer->inner;
	layer->inner = NULL;
	stream_close(*stream);
	*stream = archive;
}

struct error *zip_walk(struct stream **stream, zip_visitor *visit, void *context, char **damage_out)
{
	for (uint64_t skipped = 0; zip_is_zip(stream_peek(*stream, 4)); leave_member(stream)) {
		SCOPED(mem_drop) char *name = NULL;
		bool is_chosen = false;

		TRY(enter_member(stream, &name));
		if (!name)
			break;
		TRY(visit(context, name, *stream, &is_chosen));
		if (is_chosen)
			return NULL;
		skipped += stream_skip(*stream, MAX_SKIPPED - skipped);
		if (skipped == MAX_SKIPPED)
			return error_create(ERROR_BAD_INPUT,
					    "this zip file holds over 4 GiB that is no trace");
		if (stream_damage(*stream)) {
			*damage_out = mem_strdup(stream_damage(*stream));
			leave_member(stream);
			return NULL;
		}
	}
	if (!BYTES_START_WITH(stream_peek(*stream, 4), DIRECTORY_MAGIC))
		*damage_out = mem_strdup("this zip file is cut short");
	return NULL;
}
