/*
 * The compiler's DWARF has a class for each type, with the name that is in the symbol of its
 * MethodTable, and a variable for each static.
 */
#include "base/text.h"
#include "runtime/aot/fields.h"
#include "runtime/aot/mangled.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#define MAX_DWARF_SIZE (256 * MIB) /* libdw loads all of it */

struct reader {
	struct aot_fields *fields;
	const struct aot_live_types *live;
	struct strtab symbols;
	VEC(uint64_t) types; /* by the symbol's id */
	struct idmap by_declaration;
	VEC(const char *) owners; /* with ->by_declaration: the class of each static */
};

static bool unmangle_class(const struct reader *r, const char *name, struct buffer *out)
{
	SCOPED(aot_spelling_deinit) struct aot_spelling spelling = { 0 };
	SCOPED(mem_drop) char *symbol = mem_printf("%s__Method", name);

	if (!aot_unmangle(symbol, text_basename(r->live->image->path), &spelling))
		return false;
	csharp_type(out, buffer_text(&spelling.type));
	return true;
}

/* The DWARF of .NET 8 leaves out static classes. */
static void name_statics(const struct reader *r, const char *class, uint64_t place)
{
	SCOPED(buffer_deinit) struct buffer name = { 0 };

	buffer_add_text(&name, "field of ");
	if (unmangle_class(r, class, &name))
		aot_fields_add(r->fields, place, AOT_ANY_OFFSET, NULL,
			       slice_of(buffer_text(&name)));
}

static void read_symbols(struct reader *r, const struct elf_file *file)
{
	const Elf64_Shdr *table = elf_file_section_of_type(file, SHT_SYMTAB);
	const Elf64_Shdr *strings = table ? elf_file_link(file, table) : NULL;
	SCOPED(buffer_deinit) struct buffer names = { 0 };
	Elf64_Sym symbol;

	if (!strings ||
	    !elf_file_load(file, strings->sh_offset, strings->sh_size, MAX_DWARF_SIZE, &names))
		return;
	struct elf_items items = { file, table->sh_offset, table->sh_size, sizeof(symbol) };

	while (elf_items_next(&items, &symbol)) {
		const char *name = buffer_text(&names) + MIN(symbol.st_name, names.size);

		if (text_starts_with(name, "__GCSTATICS"))
			name_statics(r, name + strlen("__GCSTATICS"), symbol.st_value);
		if (!text_starts_with(name, "_ZTV"))
			continue;
		name += strlen("_ZTV");
		name += strspn(name, "0123456789");
		/* A struct's is named for its box. */
		if (text_starts_with(name, "Boxed_"))
			name += strlen("Boxed_");
		uint32_t id = strtab_intern(&r->symbols, name, strlen(name));

		while (r->types.count <= id)
			VEC_PUSH(&r->types, 0);
		r->types.items[id] = symbol.st_value;
	}
}

static void read_class(struct reader *r, Dwarf_Die *class)
{
	const char *name = dwarf_diename(class);
	uint32_t id = name ? strtab_intern(&r->symbols, name, strlen(name)) : 0;
	uint64_t type = id < r->types.count ? r->types.items[id] : 0;
	uint64_t header = type && aot_live_is_struct(r->live, r->live->image->bias + type) ? 8 : 0;
	Dwarf_Die member;

	for (int end = !name || dwarf_child(class, &member); !end;
	     end = dwarf_siblingof(&member, &member)) {
		Dwarf_Attribute attribute;
		Dwarf_Word offset;

		if (dwarf_tag(&member) != DW_TAG_member || !dwarf_diename(&member))
			continue;
		if (dwarf_formudata(dwarf_attr(&member, DW_AT_data_member_location, &attribute),
				    &offset))
			*IDMAP_ITEM(&r->by_declaration, &r->owners, dwarf_dieoffset(&member)) =
				name;
		else if (type)
			aot_fields_add(r->fields, type, header + offset, NULL,
				       slice_of(dwarf_diename(&member)));
	}
}

/* One that holds references is at an offset from a pointer. */
static void read_static(struct reader *r, Dwarf_Die *variable)
{
	SCOPED(buffer_deinit) struct buffer class = { 0 };
	Dwarf_Attribute attribute;
	Dwarf_Die member;
	Dwarf_Op *steps;
	size_t count;

	if (!dwarf_formref_die(dwarf_attr(variable, DW_AT_specification, &attribute), &member) ||
	    dwarf_getlocation(dwarf_attr(variable, DW_AT_location, &attribute), &steps, &count) ||
	    count < 3 || steps[0].atom != DW_OP_addr || steps[1].atom != DW_OP_deref)
		return;
	const char **owner = IDMAP_LOOKUP(&r->by_declaration, &r->owners, dwarf_dieoffset(&member));

	if (!owner || !unmangle_class(r, *owner, &class))
		return;
	aot_fields_add(r->fields, steps[0].number, steps[count - 1].number, buffer_text(&class),
		       slice_of(dwarf_diename(&member)));
}

static void read_units(struct reader *r, Dwarf *dwarf)
{
	Dwarf_Die root, die;

	for (Dwarf_CU *unit = NULL; !dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &root, NULL);)
		for (int end = dwarf_child(&root, &die); !end; end = dwarf_siblingof(&die, &die)) {
			int tag = dwarf_tag(&die);

			if (tag == DW_TAG_class_type || tag == DW_TAG_structure_type)
				read_class(r, &die);
			else if (tag == DW_TAG_variable)
				read_static(r, &die);
		}
}

/* libdw would inflate a compressed section to any size, and open files that the DWARF names. */
static bool is_safe_to_load(const struct elf_file *file)
{
	uint64_t size = 0;

	VEC_EACH (section, &file->sections) {
		Elf64_Chdr inflated = { 0 };

		if (section->sh_flags & SHF_COMPRESSED &&
		    !elf_file_read(file, section->sh_offset, &inflated, sizeof(inflated)))
			return false;
		if (section->sh_type != SHT_NOBITS)
			size += MIN(MAX(section->sh_size, inflated.ch_size), MAX_DWARF_SIZE);
	}
	return size < MAX_DWARF_SIZE && elf_file_section(file, ".debug_info") &&
	       !elf_file_section(file, ".gnu_debugaltlink") &&
	       !elf_file_section(file, ".debug_sup") &&
	       !memmem(file->section_names.data, file->section_names.size, ".zdebug", 7);
}

void aot_fields_read_dwarf(struct aot_fields *fields, const struct elf_file *file,
			   const struct aot_live_types *types)
{
	struct reader r = { fields, types };
	size_t known = fields->list.count;

	if (!is_safe_to_load(file))
		return;
	elf_version(EV_CURRENT);
	Elf *elf = elf_begin(file->fd, ELF_C_READ, NULL);
	Dwarf *dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);

	read_symbols(&r, file);
	if (dwarf)
		read_units(&r, dwarf);
	fields->has_debug_file = fields->list.count > known;
	dwarf_end(dwarf);
	elf_end(elf);
	strtab_deinit(&r.symbols);
	free(r.types.items);
	idmap_deinit(&r.by_declaration);
	free(r.owners.items);
}
