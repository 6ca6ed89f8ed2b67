/* A whole ELF file: its headers, symbols, lines and NativeAOT tables, at addresses all over it. */
#include "fuzz.h"
#include "runtime/aot/names.h"
#include "symbols/code_scan.h"

#define PLACES_PER_SECTION 8
#define MAX_SECTIONS 48

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct binary *binary = binary_from_memory(data, size, "fuzz");

	if (!binary)
		return 0;
	const struct elf_file *file = binary_file(binary);
	struct aot_names *names = aot_names_open(binary);
	struct code_scan *scan = code_scan_open(file, binary_symbols(binary));
	struct frame_text frame;
	uint64_t address;

	loaded_binary_symbol(&(struct loaded_binary){ binary }, "main");
	for (size_t i = 0; i < MIN(file->sections.count, MAX_SECTIONS); i++) {
		const Elf64_Shdr *section = &file->sections.items[i];

		for (size_t j = 0; j < PLACES_PER_SECTION && section->sh_flags & SHF_EXECINSTR;
		     j++) {
			address = section->sh_addr + section->sh_size / PLACES_PER_SECTION * j;
			code_scan_rule(scan, address);
			if (!names || !aot_names_frame(names, address, &frame))
				binary_frame(binary, address, &frame);
			if (!*frame.name && frame.kind == FRAME_UNNAMED)
				abort();
		}
	}
	code_scan_close(scan);
	aot_names_close(names);
	binary_close(binary);
	return 0;
}
