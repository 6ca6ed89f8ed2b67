/*
 * The JIT's unwind codes describe both frames. They have the format of Windows' UNWIND_INFO, and
 * are found through the RealCodeHeader of dotnet/runtime's src/coreclr/vm/codeman.h, to which the
 * word before a method points.
 */
#include "runtime/dotnet/jit_frame.h"

enum { PUSH, ALLOC_LARGE, ALLOC_SMALL, SET_FRAME, SAVE, SAVE_FAR, SET_FRAME_FAR = 11 };

struct unwind_code unwind_code_next(const uint16_t *slots, size_t *index)
{
	const uint16_t *slot = slots + (*index)++;
	unsigned operation = *slot >> 8 & 0xf, argument = *slot >> 12;
	struct unwind_code code = { UNWIND_UNKNOWN, *slot & 0xff, argument };

	if (operation == PUSH || operation == ALLOC_SMALL) {
		code.bytes = operation == PUSH ? 8 : 8 * (argument + 1ULL);
	} else if (operation == SAVE || (operation == ALLOC_LARGE && !argument)) {
		code.bytes = 8ULL * slot[1];
		*index += 1;
	} else if (operation == SAVE_FAR || operation == ALLOC_LARGE ||
		   operation == SET_FRAME_FAR) {
		code.bytes =
			(slot[1] | (uint64_t)slot[2] << 16) * (operation == SET_FRAME_FAR ? 16 : 1);
		*index += 2;
	}
	if (operation == PUSH)
		code.operation = UNWIND_PUSH;
	else if (operation == ALLOC_SMALL || operation == ALLOC_LARGE)
		code.operation = UNWIND_ALLOCATE;
	else if (operation == SAVE || operation == SAVE_FAR)
		code.operation = UNWIND_SAVE;
	else if (operation == SET_FRAME || operation == SET_FRAME_FAR)
		code.operation = UNWIND_SET_FRAME;
	return code;
}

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

	for (size_t i = 0; i < count;) {
		struct unwind_code code = unwind_code_next(slots, &i);

		if (code.operation == UNWIND_UNKNOWN || code.operation == UNWIND_SET_FRAME)
			return JIT_MAX_FRAME_SIZE;
		size += code.end <= length && code.operation != UNWIND_SAVE ? code.bytes : 0;
	}
	return size;
}

static bool read_header(const struct walk *walk, uint64_t start, struct jit_header *header)
{
	uint64_t at;

	return CPU_CALL_PUSHES &&
	       process_read(walk->process, start - sizeof(at), &at, sizeof(at)) &&
	       process_read(walk->process, at, header, sizeof(*header));
}

bool jit_frame_is_in_handler(const struct walk *walk, uint64_t start)
{
	struct jit_header header;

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
	struct jit_header header;
	struct unwind_header unwind;
	uint16_t slots[UINT8_MAX + 2] = { 0 };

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
	return size && size < JIT_MAX_FRAME_SIZE ? rule : none;
}
