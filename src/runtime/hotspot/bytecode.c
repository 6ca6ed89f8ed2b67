#include "runtime/hotspot/bytecode.h"

enum {
	IINC = 0x84,
	TABLESWITCH = 0xaa,
	WIDE = 0xc4,
	GOTO_W = 0xc8,
};

/*
 * Each row holds from its opcode up to the next row's. Those from 0xcb on are HotSpot's own, and
 * one that stands for a pair of instructions leaves the second in place.
 */
static const struct range {
	uint8_t first, operand_size, kind;
} ranges[] = {
	{ 0x00, 0, BYTECODE_MOVE }, /* nop, constants */
	{ 0x10, 1, BYTECODE_MOVE }, /* bipush */
	{ 0x11, 2, BYTECODE_MOVE }, /* sipush */
	{ 0x12, 1, BYTECODE_MOVE }, /* ldc */
	{ 0x13, 2, BYTECODE_MOVE }, /* ldc_w */
	{ 0x15, 1, BYTECODE_MOVE }, /* iload */
	{ 0x1a, 0, BYTECODE_MOVE }, /* iload_0 */
	{ 0x2e, 0, BYTECODE_WORK }, /* iaload */
	{ 0x36, 1, BYTECODE_MOVE }, /* istore */
	{ 0x3b, 0, BYTECODE_MOVE }, /* istore_0 */
	{ 0x4f, 0, BYTECODE_WORK }, /* iastore */
	{ 0x57, 0, BYTECODE_MOVE }, /* pop, dup */
	{ 0x60, 0, BYTECODE_WORK }, /* arithmetic */
	{ IINC, 2, BYTECODE_WORK },
	{ 0x85, 0, BYTECODE_WORK }, /* conversions, comparisons */
	{ 0x99, 2, BYTECODE_BRANCH }, /* ifeq */
	{ 0xa7, 2, BYTECODE_GOTO }, /* goto */
	{ 0xa8, 2, BYTECODE_BRANCH }, /* jsr */
	{ 0xa9, 1, BYTECODE_THROW }, /* ret, whose target is unknown */
	{ TABLESWITCH, 0, BYTECODE_SWITCH },
	{ 0xac, 0, BYTECODE_RETURN }, /* ireturn */
	{ 0xb2, 2, BYTECODE_WORK }, /* getstatic */
	{ 0xb6, 2, BYTECODE_CALL_VIRTUAL }, /* invokevirtual */
	{ 0xb7, 2, BYTECODE_CALL_EXACT }, /* invokespecial */
	{ 0xb9, 4, BYTECODE_CALL_INTERFACE }, /* invokeinterface */
	{ 0xba, 4, BYTECODE_CALL_DYNAMIC }, /* invokedynamic */
	{ 0xbb, 2, BYTECODE_WORK }, /* new */
	{ 0xbc, 1, BYTECODE_NEW_ARRAY }, /* newarray */
	{ 0xbd, 2, BYTECODE_NEW_ARRAY }, /* anewarray */
	{ 0xbe, 0, BYTECODE_WORK }, /* arraylength */
	{ 0xbf, 0, BYTECODE_THROW }, /* athrow */
	{ 0xc0, 2, BYTECODE_WORK }, /* checkcast */
	{ 0xc2, 0, BYTECODE_WORK }, /* monitorenter */
	{ WIDE, 3, BYTECODE_WORK },
	{ 0xc5, 3, BYTECODE_NEW_ARRAY }, /* multianewarray */
	{ 0xc6, 2, BYTECODE_BRANCH }, /* ifnull */
	{ GOTO_W, 4, BYTECODE_GOTO },
	{ 0xcb, 2, BYTECODE_WORK }, /* fast_agetfield */
	{ 0xdc, 0, BYTECODE_MOVE }, /* fast_aload_0 */
	{ 0xe0, 1, BYTECODE_MOVE }, /* fast_iload */
	{ 0xe3, 2, BYTECODE_CALL_VIRTUAL }, /* fast_invokevfinal */
	{ 0xe4, 0, BYTECODE_SWITCH }, /* fast_linearswitch */
	{ 0xe6, 1, BYTECODE_MOVE }, /* fast_aldc */
	{ 0xe7, 2, BYTECODE_MOVE }, /* fast_aldc_w */
	{ 0xe8, 0, BYTECODE_RETURN }, /* return_register_finalizer */
	{ 0xe9, 2, BYTECODE_CALL_DYNAMIC }, /* invokehandle */
	{ 0xea, 2, BYTECODE_WORK }, /* nofast_getfield */
	{ 0xec, 0, BYTECODE_MOVE }, /* nofast_aload_0 */
	{ 0xed, 1, BYTECODE_MOVE }, /* nofast_iload */
};

static bool is_known(uint8_t opcode)
{
	return opcode <= GOTO_W || (opcode >= 0xcb && opcode <= 0xed); /* not a breakpoint, say */
}

static uint32_t read_int(struct cursor *c)
{
	return __builtin_bswap32(cursor_u32(c));
}

static void read_switch(struct cursor *c, uint32_t bci, bool is_table, struct flow_graph *jumps)
{
	cursor_bytes(c, -c->pos % 4);
	flow_graph_add(jumps, bci, bci + read_int(c));

	uint32_t first = read_int(c), count = is_table ? read_int(c) - first + 1 : first;

	for (; count && !c->problem; count--) {
		cursor_bytes(c, is_table ? 0 : 4);
		flow_graph_add(jumps, bci, bci + read_int(c));
	}
}

enum bytecode_kind bytecode_next(struct cursor *code, struct flow_graph *jumps,
				 uint16_t *operand_out)
{
	uint32_t bci = (uint32_t)code->pos;
	uint8_t opcode = cursor_u8(code);
	const struct range *range = ranges + ARRAY_SIZE(ranges) - 1;

	while (range->first > opcode)
		range--;
	if (!is_known(opcode))
		cursor_fail(code, "an unknown bytecode");

	struct cursor operand = *code;

	cursor_bytes(code, range->operand_size);
	if (opcode == WIDE && cursor_u8(&operand) == IINC)
		cursor_u16(code);
	else if (opcode == GOTO_W)
		flow_graph_add(jumps, bci, bci + read_int(&operand));
	else if (range->kind == BYTECODE_BRANCH || range->kind == BYTECODE_GOTO)
		flow_graph_add(jumps, bci,
			       bci + (uint32_t)(int16_t)__builtin_bswap16(cursor_u16(&operand)));
	else if (range->kind == BYTECODE_SWITCH)
		read_switch(code, bci, opcode == TABLESWITCH, jumps);
	else if (bytecode_is_call(range->kind))
		*operand_out = cursor_u16(&operand); /* rewritten in the processor's byte order */
	return range->kind;
}
