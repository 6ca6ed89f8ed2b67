/*
 * The JIT's unwind codes describe both frames. They have the format of Windows' UNWIND_INFO, and
 * are found through the RealCodeHeader of dotnet/runtime's src/coreclr/vm/codeman.h, to which the
 * word before a method points.
 */
#include "runtime/dotnet/jit_frame.h"

#define MAX_FRAME_SIZE (1 << 28)
#define UNWIND_VERSION 1

/* It has four pointers first, and then the method's body and each of its exception handlers. */
struct code_header {
	uint64_t pointers[4];
	uint32_t function_count;
	uint32_t begin, end, unwind_info; /* of the body, from the start of the code heap */
};

struct unwind_header {
	uint8_t version_and_flags, prologue_size, slot_count, frame_register;
};

enum unwind_operation { PUSH = 0, ALLOC_LARGE, ALLOC_SMALL, SAVE = 4, SAVE_FAR };

/* The length of the code that copies the saved frame pointer; 0 if the method has none. */
static size_t copy_length(const struct walk *walk, uint64_t start)
{
	/* mov rax, [rbp]; push rax. From .NET 11 on, a push before that aligns the stack. */
	static const uint8_t copy[] = { 0x50, 0x48, 0x8b, 0x45, 0x00, 0x50 };
	uint8_t code[sizeof(copy)];

	if (!CPU_CALL_PUSHES || !process_read(walk->process, start, code, sizeof(code)))
		return 0;
	size_t skipped = code[0] != copy[0], length = sizeof(copy) - skipped;

	return memcmp(code, copy + skipped, length) ? 0 : length;
}

bool jit_frame_is_replacement(const struct walk *walk, uint64_t start)
{
	return copy_length(walk, start);
}

/* How far the first @length bytes of code have moved the stack pointer, old frame included. */
static uint64_t frame_size(const uint16_t *slots, size_t count, uint64_t length)
{
	uint64_t size = 0;

	for (size_t i = 0; i < count; i++) {
		bool has_run = (slots[i] & 0xff) <= length;
		unsigned operation = slots[i] >> 8 & 0xf, argument = slots[i] >> 12;
		uint64_t bytes = 0;

		if (operation == PUSH) {
			bytes = 8;
		} else if (operation == ALLOC_SMALL) {
			bytes = 8 * (argument + 1ULL);
		} else if (operation == ALLOC_LARGE && !argument && i + 1 < count) {
			bytes = 8ULL * slots[++i];
		} else if (operation == ALLOC_LARGE && i + 2 < count) {
			bytes = slots[i + 1] | (uint64_t)slots[i + 2] << 16;
			i += 2;
		} else if (operation == SAVE || operation == SAVE_FAR) {
			i += operation == SAVE ? 1 : 2;
		} else {
			return MAX_FRAME_SIZE;
		}
		size += has_run ? bytes : 0;
	}
	return size;
}

static bool read_header(const struct walk *walk, uint64_t start, struct code_header *header)
{
	uint64_t at;

	return CPU_CALL_PUSHES &&
	       process_read(walk->process, start - sizeof(at), &at, sizeof(at)) &&
	       process_read(walk->process, at, header, sizeof(*header));
}

bool jit_frame_is_in_handler(const struct walk *walk, uint64_t start)
{
	struct code_header header;

	return read_header(walk, start, &header) && header.function_count > 1 &&
	       walk_address(walk) - start >= header.end - header.begin;
}

bool jit_frame_is_finding_body(const struct walk *walk)
{
	/* mov [rsp + n], rbp; lea rbp, [rbp + n], each in two forms */
	static const char *const instructions[] = { "\x48\x89\x2c\x24", "\x48\x89\x6c\x24",
						    "\x48\x8d\x6d", "\x48\x8d\xad" };
	char code[4];

	if (!walk->is_interrupted ||
	    !process_read(walk->process, walk_address(walk), code, sizeof(code)))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(instructions); i++)
		if (!memcmp(code, instructions[i], strlen(instructions[i])))
			return true;
	return false;
}

struct frame_rule jit_frame_replacement_rule(const struct walk *walk, uint64_t start)
{
	const struct process_access *process = walk->process;
	struct frame_rule none = { RULE_NONE }, rule = frame_pointer_rule;
	struct code_header header;
	struct unwind_header unwind;
	uint16_t slots[UINT8_MAX];

	if (!read_header(walk, start, &header))
		return none;
	uint64_t at = start - header.begin + header.unwind_info;

	if (!process_read(process, at, &unwind, sizeof(unwind)) ||
	    (unwind.version_and_flags & 7) != UNWIND_VERSION ||
	    !process_read(process, at + sizeof(unwind), slots, unwind.slot_count * sizeof(*slots)))
		return none;
	bool is_in_handler = jit_frame_is_in_handler(walk, start);
	uint64_t size = frame_size(slots, unwind.slot_count,
				   is_in_handler ? copy_length(walk, start) :
						   walk->registers.value[CPU_IP] - start);

	rule.base = is_in_handler ? CPU_FP : CPU_SP;
	rule.offset = (int32_t)(size + CPU_CALL_PUSHES);
	return size && size < MAX_FRAME_SIZE ? rule : none;
}
