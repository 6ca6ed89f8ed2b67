/* The layout is that of the PE format; ReadyToRun lists its functions in the exception table. */
#include "runtime/dotnet/ready_to_run.h"

#include "base/cursor.h"

#include <unistd.h>

#define HEADERS_SIZE 4096
#define SIGNATURE_POINTER 0x3c
#define SIGNATURE 0x4550
#define MAGIC_64_BIT 0x20b
#define EXCEPTION_DIRECTORY 136 /* in the optional header */
#define MAX_TABLE_SIZE (16 * MIB)
#define MACHINE_ARM64_LINUX (0xaa64 ^ 0x7b79)

/* Returns how many bytes it read at @address, which is from the start of the loaded image. */
static size_t read_at(const struct r2r_image *image, int fd, uint32_t address, void *data,
		      size_t size)
{
	VEC_EACH (section, &image->sections) {
		if (address - section->address >= section->file_size)
			continue;
		ssize_t got = pread(fd, data, size,
				    (off_t)section->file_offset + (address - section->address));

		return (size_t)MAX(got, 0);
	}
	return 0;
}

static void read_functions(struct r2r_image *image, int fd, uint32_t address, uint32_t size)
{
	const size_t row_size = sizeof(struct r2r_function);

	VEC_RESERVE(&image->functions, size / row_size);
	image->functions.count =
		read_at(image, fd, address, image->functions.items, size - size % row_size) /
		row_size;
}

/* These rows have no end address: a function ends at the next, or as its unwind data says. */
static void read_arm64_functions(struct r2r_image *image, int fd, uint32_t address, uint32_t size)
{
	struct {
		uint32_t start, unwind_info;
	} *rows = mem_alloc(size, 1);
	size_t count = read_at(image, fd, address, rows, size) / sizeof(*rows);
	uint32_t header = 0;

	if (count)
		read_at(image, fd, rows[count - 1].unwind_info, &header, sizeof(header));
	VEC_RESERVE(&image->functions, count);
	for (size_t i = 0; i < count; i++) {
		uint32_t end = i + 1 < count ? rows[i + 1].start :
					       rows[i].start + 4 * (header & 0x3ffff);

		VEC_PUSH(&image->functions,
			 (struct r2r_function){ rows[i].start, end, rows[i].unwind_info });
	}
	free(rows);
}

void r2r_image_init(struct r2r_image *image, int fd)
{
	uint8_t headers[HEADERS_SIZE];
	ssize_t size = pread(fd, headers, sizeof(headers), 0);
	struct cursor c = cursor_over(headers, (size_t)MAX(size, 0));

	*image = (struct r2r_image){ 0 };
	cursor_bytes(&c, SIGNATURE_POINTER);
	size_t start = cursor_u32(&c);

	c.pos = MIN(start, c.size);
	if (cursor_u32(&c) != SIGNATURE)
		return;
	bool is_arm64 = cursor_u16(&c) == MACHINE_ARM64_LINUX;
	size_t section_count = cursor_u16(&c);
	cursor_bytes(&c, 12); /* time, symbols */
	size_t optional_size = cursor_u16(&c);
	cursor_u16(&c); /* flags */
	struct cursor optional = cursor_sub(&c, optional_size);

	if (cursor_u16(&optional) != MAGIC_64_BIT)
		return;
	while (section_count--) {
		const uint8_t *row = cursor_bytes(&c, 40);
		struct r2r_section section;

		if (!row)
			return;
		memcpy(&section, row + 8, sizeof(section));
		VEC_PUSH(&image->sections, section);
	}
	cursor_bytes(&optional, EXCEPTION_DIRECTORY - sizeof(uint16_t));
	uint32_t address = cursor_u32(&optional), table_size = cursor_u32(&optional);

	if (table_size)
		(is_arm64 ? read_arm64_functions : read_functions)(
			image, fd, address, (uint32_t)MIN(table_size, MAX_TABLE_SIZE));
}

void r2r_image_deinit(struct r2r_image *image)
{
	free(image->sections.items);
	free(image->functions.items);
}

static int by_place(const void *key, const void *item)
{
	const struct r2r_function *function = item;
	uint64_t address = *(const uint64_t *)key;

	return (address >= function->end) - (address < function->start);
}

bool r2r_image_find(const struct r2r_image *image, uint64_t file_offset, uint64_t *distance_out)
{
	VEC_EACH (section, &image->sections) {
		if (file_offset - section->file_offset >= section->file_size ||
		    !image->functions.count)
			continue;
		uint64_t address = file_offset - section->file_offset + section->address;
		const struct r2r_function *function = bsearch(&address, image->functions.items,
							      image->functions.count,
							      sizeof(*function), by_place);

		if (function)
			*distance_out = address - function->start;
		return function;
	}
	return false;
}
