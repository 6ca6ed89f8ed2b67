#include "symbols/binary.h"
#include "symbols/cfi.h"
#include "symbols/code_scan.h"
#include "unit.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <zlib.h>

/* zlib is built by the same compiler as musl, but has call frame information to compare with. */
TEST(scanned_frames_are_those_of_the_compiler)
{
	Dl_info zlib = { "" };

	if (CPU_MACHINE != EM_X86_64 || !dladdr(zlibVersion(), &zlib) ||
	    !strstr(zlib.dli_fname, "libz.so"))
		skip();
	struct binary *binary =
		binary_open(open(zlib.dli_fname, O_RDONLY | O_CLOEXEC), "libz.so", NULL, NULL);
	const struct elf_file *file = binary_file(binary);
	const Elf64_Shdr *text = elf_file_section(file, ".text");
	struct cfi *cfi = cfi_open(binary_elf(binary));
	struct symbol_table exported;
	uint64_t compared = 0, wrong = 0;

	symbol_table_init(&exported, file, SHT_DYNSYM);
	struct code_scan *scan = code_scan_open(file, &exported);

	for (uint64_t at = text->sh_addr; at < text->sh_addr + text->sh_size; at++) {
		struct frame_rule right = cfi_rule(cfi, at), found = code_scan_rule(scan, at);

		if (right.kind != RULE_OFFSETS || found.kind == RULE_NONE ||
		    right.base != found.base)
			continue;
		compared++;
		wrong += found.kind != RULE_OFFSETS || found.offset != right.offset ||
			 (found.saved[0] && found.saved[0] != right.saved[0]);
	}
	print_message("%d of %d bytes compared, %d wrong\n", (int)compared, (int)text->sh_size,
		      (int)wrong);
	assert_true(compared > text->sh_size * 8 / 10);
	assert_true(wrong < compared / 200);
	code_scan_close(scan);
	symbol_table_deinit(&exported);
	cfi_close(cfi);
	binary_close(binary);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(scanned_frames_are_those_of_the_compiler),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
