/* The layouts are those of ModuleHeaders.h and UnixNativeCodeManager.cpp in dotnet/runtime. */
#include "runtime/aot/image.h"

#define HEADER_SIZE 16
#define ROW_SIZE 24 /* id, flags, start and end */
#define SHORT_ROW_SIZE 16 /* from .NET 11 on: id, size and start */
#define MAX_ROWS 256
#define MAX_TABLES_SIZE (32 * MIB)

/* The first byte of a function's unwinding data. */
#define IS_HANDLER 0x03
#define IS_REVERSE_PINVOKE 0x08
#define HAS_ASSOCIATED_DATA 0x10

#define HAS_UNBOXING_TARGET 0x01

/* "add $8, %rdi; jmp METHOD" */
#define UNBOX_CODE "\x48\x83\xc7\x08\xe9"
#define UNBOX_SIZE 9
#define UNBOX_ALIGNMENT 4

static const uint32_t table_ids[AOT_TABLES] = {
	[AOT_METADATA] = 313,  [AOT_STACK_TRACE_MAP] = 327, [AOT_INVOKE_MAP] = 306,
	[AOT_TYPE_MAP] = 301,  [AOT_FIXUPS] = 308,	    [AOT_DEHYDRATED] = 207,
	[AOT_FIELD_MAP] = 309, [AOT_STATICS] = 201,
};

const Elf64_Shdr *aot_image_code(const struct elf_file *file)
{
	return elf_file_section_header(file, "__managedcode");
}

/* Some linkers leave zeroes where the loader will put a pointer. */
static bool read_relocated(const struct elf_file *file, uint64_t address, void *data, size_t size)
{
	const Elf64_Shdr *section = elf_file_section(file, ".rela.dyn");
	Elf64_Rela relocation;

	if (!elf_file_read_at(file, address, data, size))
		return false;
	if (!section)
		return true;
	struct elf_items items = { file, section->sh_offset, section->sh_size, sizeof(relocation) };

	while (elf_items_next(&items, &relocation))
		if (!ELF64_R_SYM(relocation.r_info) && size >= sizeof(uint64_t) &&
		    relocation.r_offset - address <= size - sizeof(uint64_t))
			memcpy((char *)data + (relocation.r_offset - address), &relocation.r_addend,
			       sizeof(uint64_t));
	return true;
}

static const char *load_tables(struct aot_image *image, const struct elf_file *file,
			       struct cursor rows, size_t row_size)
{
	size_t room = MAX_TABLES_SIZE;

	while (cursor_left(&rows)) {
		uint32_t id = cursor_u32(&rows), size = cursor_u32(&rows);
		uint64_t start = cursor_u64(&rows);
		uint64_t end = row_size == ROW_SIZE ? cursor_u64(&rows) : start + size;

		for (enum aot_table table = 0; table < AOT_TABLES; table++) {
			if (table_ids[table] != id || end <= start || image->tables[table].data)
				continue;
			if (end - start > room)
				return "its metadata exceeds the limit of 32 MiB";
			room -= end - start;
			void *data = mem_alloc(end - start, 1);

			image->tables[table] = (struct aot_blob){ start, data, end - start };
			if (!elf_file_read_at(file, start, data, end - start))
				return "its metadata is cut short";
		}
	}
	return NULL;
}

const char *aot_image_init(struct aot_image *image, const struct elf_file *file)
{
	const Elf64_Shdr *modules = elf_file_section(file, "__modules");
	uint8_t bytes[MAX_ROWS * ROW_SIZE];
	uint64_t header;

	*image = (struct aot_image){ 0 };
	if (!modules || !read_relocated(file, modules->sh_addr, &header, sizeof(header)) ||
	    !elf_file_read_at(file, header, bytes, HEADER_SIZE) || memcmp(bytes, "RTR", 4) != 0)
		return "its metadata cannot be found";
	struct cursor c = cursor_over(bytes, HEADER_SIZE);

	cursor_bytes(&c, 12); /* signature, version, flags */
	size_t count = cursor_u16(&c), row_size = cursor_u8(&c);

	if ((row_size != ROW_SIZE && row_size != SHORT_ROW_SIZE) || count > MAX_ROWS)
		return "its metadata is not in the format of .NET 8 to 11";
	if (!read_relocated(file, header + HEADER_SIZE, bytes, count * row_size))
		return "its metadata is cut short";
	return load_tables(image, file, cursor_over(bytes, count * row_size), row_size);
}

void aot_image_deinit(struct aot_image *image)
{
	for (enum aot_table table = 0; table < AOT_TABLES; table++)
		free((void *)image->tables[table].data);
}

static bool follow(const struct elf_file *file, uint64_t place, uint64_t *target_out)
{
	int32_t distance;

	if (!elf_file_read_at(file, place, &distance, sizeof(distance)))
		return false;
	*target_out = place + (uint64_t)distance;
	return true;
}

/* These have no call frame information. */
bool aot_image_follow_stub(const struct elf_file *file, uint64_t address, uint64_t *start_out,
			   struct extent *extent_out)
{
	const Elf64_Shdr *stubs = elf_file_section(file, "__unbox");
	char code[sizeof(UNBOX_CODE) - 1];

	if (!stubs || address - stubs->sh_addr >= stubs->sh_size)
		return false;
	for (uint64_t start = address - address % UNBOX_ALIGNMENT; address - start < UNBOX_SIZE;
	     start -= UNBOX_ALIGNMENT) {
		if (elf_file_read_at(file, start, code, sizeof(code)) &&
		    !memcmp(code, UNBOX_CODE, sizeof(code)) &&
		    follow(file, start + sizeof(code), start_out)) {
			*start_out += sizeof(int32_t);
			*extent_out = (struct extent){ start, start + UNBOX_SIZE };
			return true;
		}
	}
	return false;
}

bool aot_image_method(const struct elf_file *file, uint64_t address, uint64_t *start_out,
		      struct extent *extent_out)
{
	const Elf64_Shdr *code = aot_image_code(file);
	uint64_t associated;
	uint32_t distance;
	uint8_t flags;

	if (aot_image_follow_stub(file, address, start_out, extent_out))
		return true;
	if (!code || address - code->sh_addr >= code->sh_size ||
	    !extent_find(file, address, extent_out))
		return false;
	uint64_t data = extent_out->language_data;

	*start_out = extent_out->start;
	if (!data || !elf_file_read_at(file, data, &flags, 1))
		return true;
	if (flags & IS_HANDLER) {
		if (elf_file_read_at(file, data + 1 + sizeof(int32_t), &distance, sizeof(distance)))
			*start_out -= distance;
	} else if (flags & HAS_ASSOCIATED_DATA && follow(file, data + 1, &associated) &&
		   elf_file_read_at(file, associated, &flags, 1) && flags & HAS_UNBOXING_TARGET) {
		follow(file, associated + 1, start_out);
	}
	return true;
}

bool aot_image_is_entered_from_native_code(const struct elf_file *file,
					   const struct extent *function)
{
	uint8_t flags;

	return function->language_data &&
	       elf_file_read_at(file, function->language_data, &flags, 1) &&
	       flags & IS_REVERSE_PINVOKE;
}
