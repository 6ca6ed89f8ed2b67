#include "symbols/line_table.h"

#include "base/cursor.h"
#include "symbols/debug_section.h"

#include <dwarf.h>

#define BOOKMARK_SPACING KIB
#define MAX_BOOKMARKS 250000
#define MAX_UNIT_SIZE (16 * MIB)
#define MAX_HEADER_SIZE (4 * MIB)
#define MAX_NAMES 100000

struct row {
	uint64_t address;
	uint32_t file, line;
};

/* A run of rows. The program that yields all but the first is at ->offset. */
struct bookmark {
	struct row first;
	uint32_t code_size;
	uint32_t unit, offset, size;
};

struct name {
	uint32_t form; /* where ->offset is: in the unit's header, or in a section of strings */
	uint32_t offset, folder;
};

typedef VEC(struct name) name_list;

struct unit {
	uint32_t offset, program, end; /* in the section; ->end is 0 if no unit is loaded */
	uint16_t version;
	uint8_t instruction_size, line_range, opcode_base;
	int8_t line_base;
	size_t argument_counts; /* in ->header */
	struct buffer header;
	bool has_names;
	name_list folders, files;
};

struct line_table {
	const struct elf_file *file;
	struct debug_section lines, line_strings, strings;
	VEC(struct bookmark) bookmarks;
	struct unit unit;
	struct buffer program, path;
};

static bool load(const struct line_table *table, uint64_t offset, uint64_t size, size_t limit,
		 struct buffer *out)
{
	const Elf64_Shdr *place = &table->lines.place;

	return offset + size <= place->sh_size &&
	       elf_file_load(table->lines.file, place->sh_offset + offset, size, limit, out);
}

/* The 64-bit form of DWARF, which only sections of over 4 GiB need, fails as too long. */
static bool load_unit(struct line_table *table, uint32_t offset)
{
	struct unit *unit = &table->unit;

	if (unit->end && unit->offset == offset)
		return true;
	unit->end = 0;
	if (!load(table, offset, 12, 12, &unit->header))
		return false;
	struct cursor c = cursor_over(unit->header.data, unit->header.size);
	uint64_t end = (uint64_t)offset + 4 + cursor_u32(&c);

	unit->version = cursor_u16(&c);
	cursor_bytes(&c, unit->version >= 5 ? 2 : 0); /* sizes of an address and a segment */
	uint64_t size = cursor_u32(&c), start = offset + c.pos;

	if (unit->version < 2 || unit->version > 5 || start + size > end ||
	    end > table->lines.place.sh_size ||
	    !load(table, start, size, MAX_HEADER_SIZE, &unit->header))
		return false;
	c = cursor_over(unit->header.data, unit->header.size);
	unit->instruction_size = cursor_u8(&c);
	cursor_bytes(&c, unit->version >= 4 ? 2 : 1); /* operations per instruction; is_stmt */
	unit->line_base = (int8_t)cursor_u8(&c);
	unit->line_range = cursor_u8(&c);
	unit->opcode_base = cursor_u8(&c);
	unit->argument_counts = c.pos;
	if (!unit->line_range || !unit->opcode_base || cursor_left(&c) < unit->opcode_base - 1U)
		return false;
	unit->offset = offset;
	unit->program = (uint32_t)(start + size);
	unit->end = (uint32_t)end;
	unit->has_names = false;
	return true;
}

static uint64_t signed_varint(struct cursor *c)
{
	size_t start = c->pos;
	uint64_t value = cursor_varint(c);
	size_t bits = 7 * (c->pos - start);

	return bits && bits < 64 && value >> (bits - 1) ? value | UINT64_MAX << bits : value;
}

enum progress { PROGRAM_ENDED, ROW_MADE, SEQUENCE_ENDED };

/* Section 6.2.5 of DWARF 5. */
static enum progress next_row(const struct unit *unit, struct cursor *c, struct row *row)
{
	while (cursor_left(c)) {
		uint8_t opcode = cursor_u8(c);

		if (opcode >= unit->opcode_base) {
			opcode -= unit->opcode_base;
			row->address +=
				(uint64_t)(opcode / unit->line_range) * unit->instruction_size;
			row->line += (uint32_t)(unit->line_base + opcode % unit->line_range);
			return ROW_MADE;
		}
		switch (opcode) {
		case 0: {
			struct cursor extended = cursor_sub(c, cursor_varint(c));

			opcode = cursor_u8(&extended);
			if (opcode == DW_LNE_end_sequence)
				return SEQUENCE_ENDED;
			if (opcode == DW_LNE_set_address)
				row->address = cursor_u64(&extended);
			break;
		}
		case DW_LNS_copy:
			return ROW_MADE;
		case DW_LNS_advance_pc:
			row->address += cursor_varint(c) * unit->instruction_size;
			break;
		case DW_LNS_advance_line:
			row->line += (uint32_t)signed_varint(c);
			break;
		case DW_LNS_set_file:
			row->file = (uint32_t)cursor_varint(c);
			break;
		case DW_LNS_const_add_pc:
			row->address += (uint64_t)((255 - unit->opcode_base) / unit->line_range) *
					unit->instruction_size;
			break;
		case DW_LNS_fixed_advance_pc:
			row->address += cursor_u16(c);
			break;
		default:
			for (uint8_t i = unit->header.data[unit->argument_counts + opcode - 1];
			     i && cursor_left(c); i--)
				cursor_varint(c);
		}
	}
	return PROGRAM_ENDED;
}

static void mark_unit(struct line_table *table)
{
	static const struct row fresh = { .file = 1, .line = 1 };
	const struct unit *unit = &table->unit;
	struct cursor c = cursor_over(table->program.data, table->program.size);
	struct bookmark mark = { 0 };
	struct row row = fresh;
	bool is_discarded = false;

	for (enum progress progress; (progress = next_row(unit, &c, &row)) != PROGRAM_ENDED;) {
		uint32_t offset = unit->program + (uint32_t)c.pos;

		if (progress == ROW_MADE && mark.offset && offset - mark.offset < BOOKMARK_SPACING)
			continue;
		/* The linker leaves the rows of code that it dropped at address 0. */
		if (!mark.offset)
			is_discarded = !row.address;
		mark.size = offset - mark.offset;
		mark.code_size = (uint32_t)MIN(row.address - mark.first.address, UINT32_MAX);
		if (mark.offset && !is_discarded && row.address > mark.first.address &&
		    table->bookmarks.count < MAX_BOOKMARKS)
			VEC_PUSH(&table->bookmarks, mark);
		mark = (struct bookmark){ row, .unit = unit->offset,
					  .offset = progress == ROW_MADE ? offset : 0 };
		if (progress == SEQUENCE_ENDED)
			row = fresh;
	}
}

static int by_address(const void *left, const void *right)
{
	const struct bookmark *a = left, *b = right;

	return COMPARE(a->first.address, b->first.address) ?: COMPARE(b->offset, a->offset);
}

struct line_table *line_table_open(const struct elf_file *file)
{
	struct line_table *table = NEW(struct line_table);
	const struct unit *unit = &table->unit;

	table->file = file;
	debug_section_init(&table->lines, file, ".debug_line");
	for (uint32_t offset = 0; load_unit(table, offset); offset = unit->end)
		if (load(table, unit->program, unit->end - unit->program, MAX_UNIT_SIZE,
			 &table->program))
			mark_unit(table);
	buffer_deinit(&table->program);
	table->program = (struct buffer){ 0 };
	VEC_SORT(&table->bookmarks, by_address);
	return table;
}

void line_table_close(struct line_table *table)
{
	if (!table)
		return;
	debug_section_deinit(&table->lines);
	debug_section_deinit(&table->line_strings);
	debug_section_deinit(&table->strings);
	free(table->bookmarks.items);
	buffer_deinit(&table->unit.header);
	free(table->unit.folders.items);
	free(table->unit.files.items);
	buffer_deinit(&table->program);
	buffer_deinit(&table->path);
	free(table);
}

/* Returns a number's value, or a string's offset. */
static uint32_t read_form(struct cursor *c, uint64_t form)
{
	size_t start = c->pos;

	switch (form) {
	case DW_FORM_string:
		while (cursor_u8(c))
			continue;
		return (uint32_t)start;
	case DW_FORM_line_strp:
	case DW_FORM_strp:
	case DW_FORM_data4:
		return cursor_u32(c);
	case DW_FORM_udata:
		return (uint32_t)cursor_varint(c);
	case DW_FORM_data1:
		return cursor_u8(c);
	case DW_FORM_data2:
		return cursor_u16(c);
	case DW_FORM_data8:
	case DW_FORM_data16:
		cursor_bytes(c, form == DW_FORM_data8 ? 8 : 16);
		return 0;
	default:
		cursor_fail(c, "a form is unknown");
		return 0;
	}
}

static void read_names_5(struct cursor *c, name_list *names)
{
	size_t columns = cursor_u8(c);
	const struct cursor layout = *c;

	for (size_t i = 0; i < 2 * columns; i++)
		cursor_varint(c);
	for (uint64_t count = cursor_varint(c); count-- && names->count < MAX_NAMES;) {
		struct cursor column = layout;
		struct name name = { 0 };

		for (size_t i = 0; i < columns; i++) {
			uint64_t content = cursor_varint(&column), form = cursor_varint(&column);
			uint32_t value = read_form(c, form);

			if (content == DW_LNCT_path)
				name = (struct name){ (uint32_t)form, value, name.folder };
			else if (content == DW_LNCT_directory_index)
				name.folder = value;
		}
		if (c->problem || !columns)
			return;
		VEC_PUSH(names, name);
	}
}

/* Entry 0 is the compiler's folder or main file, which these versions do not list. */
static void read_names_4(struct cursor *c, name_list *names, bool are_files)
{
	VEC_PUSH(names, (struct name){ 0 });
	while (names->count < MAX_NAMES) {
		struct name name = { DW_FORM_string, read_form(c, DW_FORM_string) };

		if (c->problem || c->pos == name.offset + 1)
			return;
		if (are_files) {
			name.folder = (uint32_t)cursor_varint(c);
			cursor_varint(c); /* time */
			cursor_varint(c); /* size */
		}
		VEC_PUSH(names, name);
	}
}

static void read_names(struct unit *unit)
{
	struct cursor c = cursor_over(unit->header.data, unit->header.size);

	unit->has_names = true;
	unit->folders.count = unit->files.count = 0;
	cursor_bytes(&c, unit->argument_counts + unit->opcode_base - 1);
	if (unit->version >= 5) {
		read_names_5(&c, &unit->folders);
		read_names_5(&c, &unit->files);
	} else {
		read_names_4(&c, &unit->folders, false);
		read_names_4(&c, &unit->files, true);
	}
}

/* Append a name to ->path, or replace that with it if it is absolute. */
static void join(struct line_table *table, const name_list *names, uint32_t index)
{
	struct buffer *path = &table->path;

	if (index >= names->count)
		return;
	struct name name = names->items[index];
	bool is_own = name.form == DW_FORM_line_strp;
	struct debug_section *strings = is_own ? &table->line_strings : &table->strings;

	if (path->size && path->data[path->size - 1] != '/')
		buffer_add_byte(path, '/');
	size_t start = path->size;

	if (name.form == DW_FORM_string) {
		buffer_add_text(path, table->unit.header.data + name.offset);
	} else if (is_own || name.form == DW_FORM_strp) {
		if (!strings->file)
			debug_section_init(strings, table->file,
					   is_own ? ".debug_line_str" : ".debug_str");
		elf_file_string(strings->file, &strings->place, name.offset, path);
	}
	if (buffer_text(path)[start] == '/')
		buffer_shift(path, start);
}

bool line_table_find(struct line_table *table, uint64_t address, const char **file_out,
		     uint32_t *line_out)
{
	size_t end = VEC_COUNT_UP_TO(&table->bookmarks, first.address, address);
	const struct bookmark *mark = end ? &table->bookmarks.items[end - 1] : NULL;
	struct unit *unit = &table->unit;

	if (!mark || address - mark->first.address >= mark->code_size ||
	    !load_unit(table, mark->unit) ||
	    !load(table, mark->offset, mark->size, MAX_UNIT_SIZE, &table->program))
		return false;
	struct cursor c = cursor_over(table->program.data, table->program.size);
	struct row found = mark->first;

	for (struct row row = found;
	     next_row(unit, &c, &row) == ROW_MADE && row.address <= address;)
		found = row;
	if (!unit->has_names)
		read_names(unit);
	if (!found.line || found.file >= unit->files.count)
		return false;
	uint32_t folder = unit->files.items[found.file].folder;

	table->path.size = 0;
	if (folder)
		join(table, &unit->folders, 0);
	join(table, &unit->folders, folder);
	join(table, &unit->files, found.file);
	*file_out = buffer_text(&table->path);
	*line_out = found.line;
	return true;
}
