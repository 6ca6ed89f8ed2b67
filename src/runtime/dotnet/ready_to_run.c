/* ReadyToRun lists its functions in the exception table. */
#include "runtime/dotnet/ready_to_run.h"

#define MAX_TABLE_SIZE (16 * MIB)
#define MACHINE_ARM64_LINUX (0xaa64 ^ 0x7b79)

static void read_functions(struct r2r_image *image, int fd, uint32_t address, uint32_t size)
{
	const size_t row_size = sizeof(struct r2r_function);

	VEC_RESERVE(&image->functions, size / row_size);
	image->functions.count = pe_file_read(&image->file, fd, address, image->functions.items,
					      size - size % row_size) /
				 row_size;
}

/* These rows have no end address: a function ends at the next, or as its unwind data says. */
static void read_arm64_functions(struct r2r_image *image, int fd, uint32_t address, uint32_t size)
{
	struct {
		uint32_t start, unwind_info;
	} *rows = mem_alloc(size, 1);
	size_t count = pe_file_read(&image->file, fd, address, rows, size) / sizeof(*rows);
	uint32_t header = 0;

	if (count)
		pe_file_read(&image->file, fd, rows[count - 1].unwind_info, &header,
			     sizeof(header));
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
	*image = (struct r2r_image){ 0 };
	pe_file_init(&image->file, fd);
	struct pe_range table = image->file.directories[PE_EXCEPTIONS];

	if (table.size)
		(image->file.machine == MACHINE_ARM64_LINUX ? read_arm64_functions :
							      read_functions)(
			image, fd, table.address, (uint32_t)MIN(table.size, MAX_TABLE_SIZE));
}

void r2r_image_deinit(struct r2r_image *image)
{
	pe_file_deinit(&image->file);
	free(image->functions.items);
}

static int by_place(const void *key, const void *item)
{
	const struct r2r_function *function = item;
	uint32_t address = *(const uint32_t *)key;

	return (address >= function->end) - (address < function->start);
}

const struct r2r_function *r2r_image_find(const struct r2r_image *image, uint64_t file_offset,
					  uint64_t *distance_out)
{
	uint32_t address;

	if (!image->functions.count || !pe_file_address(&image->file, file_offset, &address))
		return NULL;
	const struct r2r_function *function = bsearch(&address, image->functions.items,
						      image->functions.count, sizeof(*function),
						      by_place);

	if (function)
		*distance_out = address - function->start;
	return function;
}
