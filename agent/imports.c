#include "imports.h"

#include <errno.h>
#include <link.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/param.h>

#pragma weak dl_iterate_phdr

// NOLINTBEGIN(performance-no-int-to-ptr)

struct library {
	uint64_t base, start, end;
	uint64_t relro_start, relro_end; /* the pages that are read-only once it is relocated */
	const Elf64_Phdr *segments;
	size_t segment_count;
	const Elf64_Sym *symbols;
	const char *names;
	struct {
		const Elf64_Rela *first;
		size_t count;
	} tables[2];
	bool has_other_binding; /* it has its own allocator, or another tool's hooks */
	bool is_left_out;
};

struct pass {
	const struct imports *imports;
	bool hooks;
	uint32_t left_out;
};

/* A word that the loader has filled, or will fill, with a function's address. */
struct slot {
	uint64_t *place, value;
	const struct import *import;
	const Elf64_Sym *symbol;
	bool is_lazy;
};

static bool contains(const struct library *library, uint64_t address)
{
	return address >= library->start && address < library->end;
}

static void read_dynamic(struct library *library, const Elf64_Dyn *entry)
{
	size_t relative = 0;

	for (; entry->d_tag; entry++) {
		uint64_t value = entry->d_un.d_val;
		/* glibc relocates these, and musl does not. */
		const void *address = (void *)(value + (value < library->base ? library->base : 0));

		if (entry->d_tag == DT_SYMTAB)
			library->symbols = address;
		else if (entry->d_tag == DT_STRTAB)
			library->names = address;
		else if (entry->d_tag == DT_JMPREL || entry->d_tag == DT_RELA)
			library->tables[entry->d_tag == DT_RELA].first = address;
		else if (entry->d_tag == DT_PLTRELSZ || entry->d_tag == DT_RELASZ)
			library->tables[entry->d_tag == DT_RELASZ].count =
				value / sizeof(Elf64_Rela);
		else if (entry->d_tag == DT_RELACOUNT)
			relative = value;
	}
	/* These come first, are by far the most, and name no symbol. */
	if (library->tables[1].first && relative <= library->tables[1].count) {
		library->tables[1].first += relative;
		library->tables[1].count -= relative;
	}
}

static void read_library(struct library *library, const struct dl_phdr_info *info, uint64_t page)
{
	*library = (struct library){ .base = info->dlpi_addr,
				     .start = UINT64_MAX,
				     .segments = info->dlpi_phdr,
				     .segment_count = info->dlpi_phnum };
	for (size_t i = 0; i < library->segment_count; i++) {
		const Elf64_Phdr *segment = &library->segments[i];
		uint64_t start = library->base + segment->p_vaddr, end = start + segment->p_memsz;

		if (segment->p_type == PT_LOAD) {
			library->start = MIN(library->start, start);
			library->end = MAX(library->end, end);
		} else if (segment->p_type == PT_GNU_RELRO) {
			library->relro_start = start & -page;
			library->relro_end = end & -page;
		} else if (segment->p_type == PT_DYNAMIC) {
			read_dynamic(library, (void *)start);
		}
	}
}

static bool is_in_data(const struct library *library, uint64_t address)
{
	for (size_t i = 0; i < library->segment_count; i++) {
		const Elf64_Phdr *segment = &library->segments[i];

		if (segment->p_type == PT_LOAD && segment->p_flags & PF_W &&
		    address - library->base - segment->p_vaddr < segment->p_memsz)
			return !(address % sizeof(uint64_t));
	}
	return false;
}

/* The kernel adds zero to the word, atomically, and says if it cannot. */
static bool is_read_only(uint64_t address)
{
	static int nobody;

	return KERNEL(futex, &nobody, FUTEX_WAKE_OP_PRIVATE, 0, 0, address,
		      FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_LT, 0)) == -EFAULT;
}

static const struct import *find_import(const struct imports *imports, const char *name)
{
	for (size_t i = 0; i < imports->count; i++)
		for (const char *a = imports->list[i].name, *b = name; *a == *b; a++, b++)
			if (!*a)
				return &imports->list[i];
	return NULL;
}

typedef void slot_visitor(struct pass *pass, struct library *library, const struct slot *slot);

static void visit_slots(struct pass *pass, struct library *library, slot_visitor *visit)
{
	for (size_t t = 0; t < 2; t++)
		for (size_t i = 0; library->tables[t].first && i < library->tables[t].count; i++) {
			const Elf64_Rela *entry = &library->tables[t].first[i];
			const Elf64_Sym *symbol = &library->symbols[ELF64_R_SYM(entry->r_info)];
			struct slot slot = { (void *)(library->base + entry->r_offset),
					     .symbol = symbol };

			if (ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT || entry->r_addend ||
			    !(slot.import = find_import(pass->imports,
							library->names + symbol->st_name)) ||
			    !slot.import->real || !is_in_data(library, (uint64_t)slot.place))
				continue;
			slot.value = __atomic_load_n(slot.place, __ATOMIC_RELAXED);
			/* Until its first call, it leads to the library's own stub. */
			slot.is_lazy = !t && contains(library, slot.value) &&
				       slot.value != library->base + symbol->st_value;
			visit(pass, library, &slot);
		}
}

static void survey(struct pass *pass, struct library *library, const struct slot *slot)
{
	uint64_t real = (uint64_t)slot->import->real;

	/*
	 * A program that is not position-independent may stand in for a function that it imports.
	 */
	if (contains(library, real) && slot->symbol->st_shndx == SHN_UNDEF)
		pass->left_out = IMPORTS_UNHOOKABLE;
	if (!slot->is_lazy && slot->value != real && slot->value != (uint64_t)slot->import->hook)
		library->has_other_binding = library->is_left_out = true;
}

static void replace(const struct pass *pass, struct library *library, const struct slot *slot,
		    void *function)
{
	uint64_t size = pass->imports->page_size, page = (uint64_t)slot->place & -size;
	bool is_protected = page >= library->relro_start && page < library->relro_end;
	uint64_t expected = slot->value;

	if (is_protected ? KERNEL(mprotect, page, size, PROT_READ | PROT_WRITE) :
			   is_read_only((uint64_t)slot->place)) {
		library->is_left_out = true;
		return;
	}
	__atomic_compare_exchange_n(slot->place, &expected, (uint64_t)function, false,
				    __ATOMIC_RELEASE, __ATOMIC_RELAXED);
	if (is_protected)
		KERNEL(mprotect, page, size, PROT_READ);
}

static void hook(struct pass *pass, struct library *library, const struct slot *slot)
{
	if (slot->import->is_mapping && contains(library, (uint64_t)pass->imports->list->real))
		return;
	if (slot->value == (uint64_t)slot->import->real ||
	    (slot->is_lazy && !library->has_other_binding))
		replace(pass, library, slot, slot->import->hook);
}

static void unhook(struct pass *pass, struct library *library, const struct slot *slot)
{
	if (slot->value == (uint64_t)slot->import->hook)
		replace(pass, library, slot, slot->import->real);
}

/* The loader unmaps nothing while this runs, but may still be relocating the library. */
static int visit_library(struct dl_phdr_info *info, size_t size, void *context)
{
	struct pass *pass = context;
	struct library library;

	(void)size;
	read_library(&library, info, pass->imports->page_size);
	if (!library.symbols || !library.names || contains(&library, (uint64_t)visit_library))
		return 0;
	if (library.relro_start < library.relro_end && !is_read_only(library.relro_end - 8)) {
		pass->left_out++;
		return 0;
	}
	if (pass->hooks)
		visit_slots(pass, &library, survey);
	/* The program comes first, so nothing has been changed. */
	if (pass->left_out == IMPORTS_UNHOOKABLE)
		return 1;
	visit_slots(pass, &library, pass->hooks ? hook : unhook);
	pass->left_out += library.is_left_out;
	return 0;
}

// NOLINTEND(performance-no-int-to-ptr)

uint32_t imports_hook(const struct imports *imports)
{
	struct pass pass = { imports, true };

	if (!dl_iterate_phdr || !imports->list->real)
		return IMPORTS_UNHOOKABLE;
	dl_iterate_phdr(visit_library, &pass);
	return pass.left_out;
}

void imports_unhook(const struct imports *imports)
{
	if (dl_iterate_phdr)
		dl_iterate_phdr(visit_library, &(struct pass){ imports });
}
