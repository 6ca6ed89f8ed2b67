/* Compilers for arm64 keep frame pointers unless told otherwise, so no code is scanned. */
#include "symbols/code_scan.h"

struct code_scan *code_scan_open(const struct elf_file *file, const struct symbol_table *exported)
{
	(void)file;
	(void)exported;
	return NULL;
}

void code_scan_close(struct code_scan *scan)
{
	(void)scan;
}

bool code_scan_extent(const struct code_scan *scan, uint64_t address, struct extent *extent_out)
{
	(void)scan;
	(void)address;
	(void)extent_out;
	return false;
}

struct frame_rule code_scan_rule(struct code_scan *scan, uint64_t address)
{
	(void)scan;
	(void)address;
	return (struct frame_rule){ RULE_NONE };
}
