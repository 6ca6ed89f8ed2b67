#include "runtime/hotspot/instruction.h"

/*
 * What follows each opcode, sixteen to a row:
 *
 *   .  nothing                      m  a ModRM operand          p  it is a prefix
 *   b  a byte                       B  ModRM and a byte         r  it is a REX prefix
 *   z  two or four bytes            Z  ModRM and those          x  it leads to another table
 *   v  two, four or eight bytes     g  ModRM, and for "test" an immediate
 *   w  two bytes    q  eight        ?  not valid, or not made by the JVM
 */
static const char one_byte[] = "mmmmbz??mmmmbz?x"
			       "mmmmbz??mmmmbz??"
			       "mmmmbzp?mmmmbzp?"
			       "mmmmbzp?mmmmbzp?"
			       "rrrrrrrrrrrrrrrr"
			       "................"
			       "??xmppppzZbB????"
			       "bbbbbbbbbbbbbbbb"
			       "BZ?Bmmmmmmmmmmmm"
			       "..........?....."
			       "qqqq....bz......"
			       "bbbbbbbbvvvvvvvv"
			       "BBw.xxBZ?.??.b??"
			       "mmmm?x?.mmmmmmmm"
			       "????????zz?b????"
			       "p?pp..gg......mm";

static const char after_0f[] = "mmmm?.?????.?m??"
			       "mmmmmmmmmmmmmmmm"
			       "????????mmmmmmmm"
			       "?.??????x?x?????"
			       "mmmmmmmmmmmmmmmm"
			       "mmmmmmmmmmmmmmmm"
			       "mmmmmmmmmmmmmmmm"
			       "BBBBmmm.mmmmmmmm"
			       "zzzzzzzzzzzzzzzz"
			       "mmmmmmmmmmmmmmmm"
			       "...mBm??..?mBmmm"
			       "mmmmmmmmmmBmmmmm"
			       "mmBmBBBm........"
			       "mmmmmmmmmmmmmmmm"
			       "mmmmmmmmmmmmmmmm"
			       "mmmmmmmmmmmmmmmm";

enum { MAP_PLAIN, MAP_0F, MAP_0F38, MAP_0F3A, MAP_APX };

struct opcode {
	uint8_t map, byte;
	bool is_vector; /* it has a VEX or EVEX prefix */
	bool is_narrow, is_wide; /* its operands have 16 bits, or 64 */
};

static struct opcode read_opcode(struct cursor *c)
{
	struct opcode op = { .byte = cursor_u8(c) };

	for (; one_byte[op.byte] == 'p' || one_byte[op.byte] == 'r'; op.byte = cursor_u8(c)) {
		op.is_narrow |= op.byte == 0x66;
		op.is_wide = (op.byte & 0xf8) == 0x48;
	}
	if (one_byte[op.byte] != 'x')
		return op;

	uint8_t escape = op.byte, next = cursor_u8(c);

	if (escape == 0x0f) {
		op.map = next == 0x38 ? MAP_0F38 : next == 0x3a ? MAP_0F3A : MAP_0F;
	} else if (escape == 0xd5) { /* REX2 */
		op.map = next >> 7;
		op.is_wide = next & 8;
	} else {
		op.is_vector = true;
		op.map = escape == 0xc5 ? MAP_0F : next & 7;
		if (escape != 0xc5)
			op.is_narrow = (cursor_u8(c) & 3) == 1;
		if (escape == 0x62)
			cursor_u8(c);
	}
	op.byte = escape == 0x0f && op.map == MAP_0F ? next : cursor_u8(c);
	return op;
}

static char operands_of(const struct opcode *op)
{
	switch (op->map) {
	case MAP_PLAIN:
		return one_byte[op->byte];
	case MAP_0F:
		return after_0f[op->byte];
	case MAP_0F3A:
		return 'B';
	case MAP_APX: /* plain instructions with one more register */
		if (op->byte == 0x24 || op->byte == 0x2c)
			return 'B';
		return (char)(strchr("BZg", one_byte[op->byte]) ? one_byte[op->byte] : 'm');
	default:
		return 'm';
	}
}

/* Returns its middle field, which for some opcodes tells the operation. */
static unsigned skip_modrm(struct cursor *c)
{
	uint8_t modrm = cursor_u8(c), mode = modrm >> 6;
	uint8_t base = (mode != 3 && (modrm & 7) == 4 ? cursor_u8(c) : modrm) & 7;

	cursor_bytes(c, mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0);
	return modrm >> 3 & 7;
}

static size_t immediate_size(const struct opcode *op, char operands, unsigned operation)
{
	size_t usual = op->is_narrow && !op->is_wide ? 2 : 4;

	switch (operands) {
	case 'b':
	case 'B':
		return 1;
	case 'w':
		return 2;
	case 'z':
	case 'Z':
		return usual;
	case 'v':
		return op->is_wide ? 8 : usual;
	case 'q':
		return 8;
	case 'g':
		return operation > 1 ? 0 : op->byte & 1 ? usual : 1;
	default:
		return 0;
	}
}

static enum flow flow_of(const struct opcode *op, unsigned operation)
{
	if (op->map == MAP_0F && !op->is_vector)
		return op->byte >> 4 == 8 ? FLOW_BRANCH : op->byte == 0x0b ? FLOW_END : FLOW_NEXT;
	if (op->map != MAP_PLAIN)
		return FLOW_NEXT;
	switch (op->byte) {
	case 0x70 ... 0x7f:
		return FLOW_BRANCH;
	case 0xe8:
		return FLOW_CALL;
	case 0xe9:
	case 0xeb:
		return FLOW_JUMP;
	case 0xc2:
	case 0xc3:
	case 0xcc:
	case 0xf4:
		return FLOW_END;
	case 0xff:
		return operation == 2 ? FLOW_CALL : operation == 4 ? FLOW_END : FLOW_NEXT;
	default:
		return FLOW_NEXT;
	}
}

enum flow instruction_next(struct cursor *code, uint64_t *target_out)
{
	struct opcode op = read_opcode(code);
	char operands = operands_of(&op);
	unsigned operation = strchr("mBZg", operands) ? skip_modrm(code) : 0;
	size_t size = immediate_size(&op, operands, operation);
	enum flow flow = flow_of(&op, operation);

	if (strchr("?prx", operands))
		cursor_fail(code, "an unknown instruction");
	if (flow == FLOW_BRANCH || flow == FLOW_JUMP) {
		int64_t distance = size == 1 ? (int8_t)cursor_u8(code) : (int32_t)cursor_u32(code);

		*target_out = code->pos + (uint64_t)distance;
	} else {
		cursor_bytes(code, size);
	}
	return flow;
}
