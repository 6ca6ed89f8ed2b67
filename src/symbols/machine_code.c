#include "symbols/machine_code.h"

#include "symbols/a64.h"

#define X86_CALL 0xe8 /* the jump is the next opcode */
#define X86_CALL_SIZE 5

/* The size of "call *OPERAND" whose opcode is followed by these two bytes; 0 if it is no call. */
static size_t indirect_call_size(uint8_t operand, uint8_t index)
{
	unsigned mode = operand >> 6, base = operand & 7;

	if ((operand >> 3 & 7) != 2)
		return 0;
	if (mode == 3)
		return 2;
	bool is_absolute = !mode && (base == 4 ? index & 7 : base) == 5;

	return 2 + (base == 4) + (mode == 2 || is_absolute ? 4 : mode);
}

bool machine_ends_in_call(unsigned machine, const uint8_t code[LONGEST_CALL + 1])
{
	if (machine != EM_X86_64)
		return machine == EM_AARCH64 &&
		       a64_flow(a64_at(code + LONGEST_CALL - A64_SIZE)) == A64_CALL;
	if (code[LONGEST_CALL - X86_CALL_SIZE] == X86_CALL)
		return true;
	for (size_t at = 0; at < LONGEST_CALL - 1; at++)
		if (code[at] == 0xff &&
		    indirect_call_size(code[at + 1], code[at + 2]) == LONGEST_CALL - at)
			return true;
	return false;
}

uint64_t machine_branch_target(unsigned machine, const uint8_t *code, size_t size, uint64_t address)
{
	int32_t distance;

	if (machine == EM_AARCH64 && size >= A64_SIZE && address % A64_SIZE == 0)
		return a64_target(a64_at(code), address);
	if (machine != EM_X86_64 || size < X86_CALL_SIZE || (*code & 0xfe) != X86_CALL)
		return 0;
	memcpy(&distance, code + 1, sizeof(distance));
	return address + X86_CALL_SIZE + (uint64_t)distance;
}

/* Linkers lay entries out in many ways, but each starts with "[endbr64] [bnd] jmp *SLOT(%rip)". */
static bool find_x86_slot(const struct elf_file *file, const Elf64_Shdr *plt, uint64_t address,
			  uint64_t *slot_out)
{
	uint8_t code[16] = { 0 };
	size_t size = plt->sh_entsize == 8 ? 8 : sizeof(code), at = 0;
	uint64_t entry = address - (address - plt->sh_addr) % size;
	int32_t distance;

	if (!elf_file_read_at(file, entry, code, size))
		return false;
	at += memcmp(code, "\xf3\x0f\x1e\xfa", 4) ? 0 : 4;
	at += code[at] == 0xf2;
	memcpy(&distance, code + at + 2, sizeof(distance));
	*slot_out = entry + at + 2 + sizeof(distance) + (uint64_t)distance;
	return code[at] == 0xff && code[at + 1] == 0x25;
}

/* "[bti c] adrp x16, PAGE; ldr x17, [x16, OFFSET]; add x16, x16, OFFSET; [autia1716] br x17" */
static bool find_arm64_slot(const struct elf_file *file, const Elf64_Shdr *plt, uint64_t address,
			    uint64_t *slot_out)
{
	const uint32_t bti = 0xd503245f;
	uint64_t at = address - address % A64_SIZE;
	uint32_t words[2] = { 0 };

	if (elf_file_read_at(file, at, words, A64_SIZE) && words[0] == bti)
		at += A64_SIZE;
	for (int i = 0; i < 6 && at >= plt->sh_addr; i++, at -= A64_SIZE) {
		if (!elf_file_read_at(file, at, words, sizeof(words)) || !a64_page(words[0], at))
			continue;
		*slot_out = a64_page(words[0], at) + (uint64_t)a64_access(words[1]).offset;
		return true;
	}
	return false;
}

bool machine_plt_slot(const struct elf_file *file, const Elf64_Shdr *plt, uint64_t address,
		      uint64_t *slot_out)
{
	if (file->header.e_machine == EM_AARCH64)
		return find_arm64_slot(file, plt, address, slot_out);
	return file->header.e_machine == EM_X86_64 && find_x86_slot(file, plt, address, slot_out);
}
