#include "symbols/x86_64/instruction.h"

#include "base/cursor.h"
#include "base/mem.h"

#define MAX_SIZE 15
#define REX_B 1
#define REX_X 2
#define REX_R 4
#define REX_W 8

/*
 * What follows each opcode; see the opcode maps in volume 2 of Intel's manual.
 *   p  it is a prefix         m  ModRM                r  nothing, but it holds a register
 *   b  one byte               B  ModRM and one byte   v  likewise, and a value of any width
 *   z  two or four bytes      Z  ModRM and those      w  two bytes
 *   a  an address             e  three bytes          t  ModRM; for a test, a value too
 */
/* clang-format off */
static const char one_byte[] =
	"mmmmbz..mmmmbz.." "mmmmbz..mmmmbz.." "mmmmbzp.mmmmbzp." "mmmmbzp.mmmmbzp."
	"pppppppppppppppp" "rrrrrrrrrrrrrrrr" "...mppppzZbB...." "bbbbbbbbbbbbbbbb"
	"BZ.Bmmmmmmmmmmmm" "................" "aaaa....bz......" "bbbbbbbbvvvvvvvv"
	"BBw...BZe.w..b.." "mmmm....mmmmmmmm" "bbbbbbbbzz.b...." "p.pp..tt......mm";
static const char two_bytes[] =
	"mmmm.........m.B" "mmmmmmmmmmmmmmmm" "mmmm....mmmmmmmm" "........m.B....."
	"mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "BBBBmmm.mm..mmmm"
	"zzzzzzzzzzzzzzzz" "mmmmmmmmmmmmmmmm" "...mBm.....mBmmm" "mmmmmmmmmmBmmmmm"
	"mmBmBBBm........" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm";
/* clang-format on */

static int64_t take_signed(struct cursor *c, size_t width)
{
	uint64_t sign = width ? (uint64_t)1 << (8 * width - 1) : 0;

	return width ? (int64_t)((cursor_le(c, width) ^ sign) - sign) : 0;
}

static void take_operands(struct cursor *c, unsigned rex, struct instruction *in)
{
	unsigned byte = cursor_u8(c), mode = byte >> 6, low = byte & 7;
	unsigned index = low == 4 && mode != 3 ? cursor_u8(c) : ENCODED_SP << 3 | low;
	bool has_index = (index >> 3 & 7) != ENCODED_SP || rex & REX_X;
	bool has_no_base = !mode && (index & 7) == ENCODED_BP;
	uint8_t second = (uint8_t)((index & 7) | (rex & REX_B ? 8 : 0));

	in->reg = (uint8_t)((byte >> 3 & 7) | (rex & REX_R ? 8 : 0));
	if (mode == 3) {
		in->direct = second;
		return;
	}
	in->displacement = take_signed(c, mode == 2 || has_no_base ? 4 : mode);
	if (has_no_base)
		in->base = low == ENCODED_BP ? ENCODED_IP : ENCODED_NONE;
	else if (!has_index)
		in->base = second;
}

static size_t immediate_size(char form, const struct instruction *in, bool is_short)
{
	size_t usual = is_short && !in->is_wide ? 2 : 4;

	switch (form) {
	case 'b':
	case 'B':
		return 1;
	case 'w':
		return 2;
	case 'e':
		return 3;
	case 'z':
	case 'Z':
		return usual;
	case 'v':
		return in->is_wide ? 8 : usual;
	case 'a':
		return 8;
	case 't':
		return (in->reg & 7) > 1 ? 0 : in->opcode & 1 ? usual : 1;
	default:
		return 0;
	}
}

struct instruction instruction_decode(const uint8_t *code, size_t size)
{
	struct cursor c = cursor_over(code, MIN(size, MAX_SIZE));
	struct instruction in = { .reg = ENCODED_NONE,
				  .direct = ENCODED_NONE,
				  .base = ENCODED_NONE };
	unsigned rex = 0, byte;
	bool is_short = false;

	while (one_byte[byte = cursor_u8(&c)] == 'p') {
		is_short |= byte == 0x66;
		rex = byte >> 4 == 4 ? byte : 0;
	}
	char form = one_byte[byte];

	in.opcode = (uint16_t)byte;
	in.is_wide = rex & REX_W;
	if (byte == 0x0f) {
		byte = cursor_u8(&c);
		in.opcode = (uint16_t)(0x0f00 | byte);
		form = two_bytes[byte];
		if (byte == 0x38 || byte == 0x3a)
			cursor_u8(&c);
	}
	if (form == 'r' || form == 'v')
		in.direct = (uint8_t)((byte & 7) | (rex & REX_B ? 8 : 0));
	else if (form == 'm' || form == 'B' || form == 'Z' || form == 't')
		take_operands(&c, rex, &in);
	in.immediate = take_signed(&c, immediate_size(form, &in, is_short));
	in.size = c.problem ? 1 : (uint8_t)c.pos;
	return in;
}
