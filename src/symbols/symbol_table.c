#include "symbols/symbol_table.h"

#include "base/radix.h"
#include "base/text.h"
#include "symbols/machine_code.h"

#define MAX_SEARCHED_NAMES (16 * MIB)

/* How many symbols may lie between a function's start and an address in it. */
#define MAX_NESTED 64

static bool is_function(const struct elf_file *file, const Elf64_Sym *symbol)
{
	int type = ELF64_ST_TYPE(symbol->st_info);

	return symbol->st_name && symbol->st_shndx < file->sections.count &&
	       file->sections.items[symbol->st_shndx].sh_flags & SHF_EXECINSTR &&
	       (type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_NOTYPE) &&
	       symbol->st_size <= INT32_MAX;
}

static uint64_t name_of(const void *symbol)
{
	return ((const struct symbol *)symbol)->name;
}

static uint64_t start_of(const void *symbol)
{
	return ((const struct symbol *)symbol)->start;
}

void symbol_table_init(struct symbol_table *table, const struct elf_file *file, uint32_t type)
{
	const Elf64_Shdr *section = elf_file_section_of_type(file, type);
	Elf64_Sym symbol;

	*table = (struct symbol_table){ file, elf_file_link(file, section) };
	if (!table->strings)
		return;
	struct elf_items items = { file, section->sh_offset, section->sh_size, sizeof(symbol) };

	while (!table->is_partial && elf_items_next(&items, &symbol)) {
		if (!is_function(file, &symbol))
			continue;
		table->is_partial = table->symbols.count == SYMBOL_TABLE_MAX;
		VEC_PUSH(&table->symbols,
			 (struct symbol){ symbol.st_value, symbol.st_name, (uint32_t)symbol.st_size,
					  ELF64_ST_BIND(symbol.st_info) == STB_LOCAL });
	}
	VEC_RADIX_SORT(&table->symbols, name_of);
	VEC_RADIX_SORT(&table->symbols, start_of);
}

void symbol_table_deinit(struct symbol_table *table)
{
	free(table->symbols.items);
}

/* Of a function's aliases, prefer the public one: read, not __libc_read. Lowest wins. */
static uint64_t alias_rank(const struct symbol *symbol, const char *name)
{
	return (uint64_t)!symbol->size << 48 | (uint64_t)symbol->is_local << 40 |
	       strspn(name, "_") << 20 | strlen(name);
}

bool symbol_table_find(const struct symbol_table *table, const struct elf_file *code,
		       uint64_t address, struct buffer *name)
{
	const struct symbol *symbols = table->symbols.items, *best = NULL;
	SCOPED(buffer_deinit) struct buffer other = { 0 };
	struct extent extent = { address, address };
	bool has_extent = false;
	size_t end = VEC_COUNT_UP_TO(&table->symbols, start, address);

	for (size_t i = end; i-- && end - i <= MAX_NESTED;) {
		const struct symbol *symbol = &symbols[i];

		if (best && best->size && symbol->start != best->start)
			break;
		if (!symbol->size && !has_extent) {
			extent_find(code, address, &extent);
			has_extent = true;
		}
		if (symbol->size ? address - symbol->start >= symbol->size :
				   symbol->start != extent.start)
			continue;
		other.size = 0;
		elf_file_string(table->file, table->strings, symbol->name, &other);
		other.size = strcspn(buffer_text(&other), "@"); /* "memcpy@@GLIBC_2.14" */
		if (!other.size || (best && alias_rank(symbol, buffer_text(&other)) >=
						    alias_rank(best, buffer_text(name))))
			continue;
		best = symbol;
		name->size = 0;
		buffer_add(name, other.data, other.size);
	}
	return best;
}

bool symbol_table_find_dense(const struct symbol_table *table, const Elf64_Shdr *section,
			     uint64_t address, struct buffer *name, struct extent *extent_out)
{
	size_t end = VEC_COUNT_UP_TO(&table->symbols, start, address);
	const struct symbol *symbols = table->symbols.items;
	SCOPED(buffer_deinit) struct buffer other = { 0 };

	if (!end || table->is_partial || address - section->sh_addr >= section->sh_size ||
	    symbols[end - 1].start < section->sh_addr)
		return false;
	struct extent extent = { symbols[end - 1].start, section->sh_addr + section->sh_size };

	if (end < table->symbols.count)
		extent.end = MIN(extent.end, symbols[end].start);
	name->size = 0;
	for (size_t i = end; i-- && end - i <= MAX_NESTED && symbols[i].start == extent.start;) {
		other.size = 0;
		elf_file_string(table->file, table->strings, symbols[i].name, &other);
		if (other.size > name->size && !text_starts_with(buffer_text(&other), "__start_")) {
			name->size = 0;
			buffer_add(name, other.data, other.size);
		}
	}
	*extent_out = extent;
	return name->size;
}

bool symbol_find_named(const struct elf_file *file, uint32_t type, const char *name,
		       uint64_t *address_out)
{
	const Elf64_Shdr *section = elf_file_section_of_type(file, type);
	const Elf64_Shdr *strings = elf_file_link(file, section);
	SCOPED(buffer_deinit) struct buffer names = { 0 };
	Elf64_Sym symbol;

	if (!strings ||
	    !elf_file_load(file, strings->sh_offset, strings->sh_size, MAX_SEARCHED_NAMES, &names))
		return false;
	struct elf_items items = { file, section->sh_offset, section->sh_size, sizeof(symbol) };

	while (elf_items_next(&items, &symbol)) {
		if (symbol.st_shndx != SHN_UNDEF && symbol.st_name < names.size &&
		    !strcmp(buffer_text(&names) + symbol.st_name, name)) {
			*address_out = symbol.st_value;
			return true;
		}
	}
	return false;
}

static bool name_slot(const struct elf_file *file, const Elf64_Shdr *relocations, uint64_t slot,
		      struct buffer *name)
{
	const Elf64_Shdr *symbols = elf_file_link(file, relocations);
	const Elf64_Shdr *strings = elf_file_link(file, symbols);
	Elf64_Rela relocation;
	Elf64_Sym symbol;

	if (!strings)
		return false;
	struct elf_items items = { file, relocations->sh_offset, relocations->sh_size,
				   sizeof(relocation) };

	name->size = 0;
	while (!name->size && elf_items_next(&items, &relocation))
		if (relocation.r_offset == slot &&
		    elf_file_read(file,
				  symbols->sh_offset +
					  ELF64_R_SYM(relocation.r_info) * sizeof(symbol),
				  &symbol, sizeof(symbol)))
			elf_file_string(file, strings, symbol.st_name, name);
	return name->size;
}

bool symbol_find_import(const struct elf_file *file, uint64_t address, struct buffer *name)
{
	static const struct {
		const char *code, *relocations;
	} tables[] = {
		{ ".plt", ".rela.plt" },
		{ ".plt.sec", ".rela.plt" },
		{ ".plt.got", ".rela.dyn" },
	};
	uint64_t slot;

	for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
		const Elf64_Shdr *plt = elf_file_section(file, tables[i].code);

		if (plt && address - plt->sh_addr < plt->sh_size)
			return machine_plt_slot(file, plt, address, &slot) &&
			       name_slot(file, elf_file_section(file, tables[i].relocations), slot,
					 name);
	}
	return false;
}
