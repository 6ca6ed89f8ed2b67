#include "base/buffer.h"
#include "symbols/code_space.h"
#include "symbols/prologue.h"
#include "unit.h"

#define SPACE_SIZE 64

TEST(the_last_mapping_of_an_address_counts)
{
	for (uint64_t seed = 0; seed < 300; seed++) {
		uint64_t dice = seed, offsets[SPACE_SIZE] = { 0 };
		struct code_space space = { 0 };

		for (uint64_t round = 1; round < 20; round++) {
			uint64_t start = random_below(&dice, SPACE_SIZE);
			uint64_t end = start + random_below(&dice, SPACE_SIZE - start + 1);

			code_space_add(&space, (struct code_region){ start, end, 1000 * round });
			for (uint64_t address = start; address < end; address++)
				offsets[address] = 1000 * round + address - start;
		}
		for (uint64_t address = 0; address < SPACE_SIZE; address++) {
			const struct code_region *region = code_space_find(&space, address);

			assert_int_equal(region ? region->offset + address - region->start : 0,
					 offsets[address]);
		}
		code_space_deinit(&space);
	}
}

#ifdef __aarch64__
#define PAIR(opcode, offset) ((opcode) | (uint32_t)((offset) / 8 & 0x7f) << 15)
#define SUM(opcode, amount) ((opcode) | (uint32_t)(amount) << 10)

static struct frame_rule run(struct buffer *code, uint32_t word)
{
	buffer_add_le(code, word, sizeof(word));
	return prologue_rule((const uint8_t *)code->data, code->size);
}

static void check(struct frame_rule rule, int base, int offset, int record_depth)
{
	assert_int_not_equal(rule.kind, RULE_NONE);
	assert_int_equal(rule.base, base);
	assert_int_equal(rule.offset, offset);
	assert_int_equal(-rule.saved[SAVED_FP], record_depth);
	assert_int_equal(-rule.saved[SAVED_RETURN], record_depth ? record_depth - 8 : 0);
}

TEST(the_rule_is_right_after_each_instruction_of_a_prologue_and_an_epilogue)
{
	for (uint64_t seed = 0; seed < 500; seed++) {
		SCOPED(buffer_deinit) struct buffer code = { 0 };
		uint64_t dice = seed;
		int saved = 16 * (int)(1 + random_below(&dice, 8));
		int locals = 16 * (int)(1 + random_below(&dice, 20));
		int record = 8 * (int)random_below(&dice, (uint32_t)locals / 8 - 1);
		int size = saved + locals, depth = size - record;

		check(run(&code, 0xd503233f), CPU_SP, 0, 0); /* paciasp */
		/* stp x19, x20, [sp, -saved]!; sub sp, sp, locals; stp x29, x30, [sp, record] */
		check(run(&code, PAIR(0xa98053f3, -saved)), CPU_SP, saved, 0);
		check(run(&code, SUM(0xd10003ff, locals)), CPU_SP, size, 0);
		check(run(&code, PAIR(0xa9007bfd, record)), CPU_SP, size, depth);
		check(run(&code, SUM(0x910003fd, record)), CPU_FP, depth,
		      depth); /* add x29, sp, record */
		assert_int_equal(run(&code, 0xaa0103e0).locals, record); /* mov x0, x1 */

		/* The reverse, and then autiasp and ret. */
		const uint32_t exit[] = { PAIR(0xa9407bfd, record), SUM(0x910003ff, locals),
					  PAIR(0xa8c053f3, saved), 0xd50323bf, 0xd65f03c0 };
		const int left[] = { size, size, saved, 0, 0 };

		for (size_t i = 0; i < ARRAY_SIZE(exit); i++) {
			const uint8_t *rest = (const uint8_t *)(exit + i);

			check(epilogue_rule(rest, sizeof(exit) - 4 * i), CPU_SP, left[i],
			      i ? 0 : depth);
			assert_int_equal(epilogue_rule(rest, sizeof(exit) - 4 * i - 1).kind,
					 RULE_NONE);
		}
	}
}

TEST(any_bytes_give_a_rule_that_moves_up_the_stack_or_none)
{
	static const uint32_t likely[] = { 0xa9bf7bfd, 0xa8c17bfd, 0xd10043ff, 0x910043ff,
					   0x910003fd, 0xf90007fe, 0xd65f03c0 };

	for (uint64_t dice = 0, round = 0; round < 200000; round++) {
		uint32_t code[4];

		for (size_t i = 0; i < ARRAY_SIZE(code); i++)
			code[i] = likely[random_below(&dice, ARRAY_SIZE(likely))] ^
				  (random_below(&dice, 2) << random_below(&dice, 32));
		struct frame_rule rules[] = { prologue_rule((const uint8_t *)code, sizeof(code)),
					      epilogue_rule((const uint8_t *)code, sizeof(code)) };

		for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
			assert_true(rules[i].offset >= 0 && rules[i].saved[SAVED_FP] <= 0 &&
				    rules[i].saved[SAVED_RETURN] <= 0);
	}
}
#else
/*
 * A machine that runs a prologue as it is generated. Depths are below the caller's stack pointer.
 */
struct machine {
	struct buffer code;
	int32_t sp, fp, saved_fp;
};

static void check(const struct machine *m)
{
	struct frame_rule rule = prologue_rule((const uint8_t *)m->code.data, m->code.size);

	assert_int_equal(rule.kind, RULE_OFFSETS);
	assert_int_equal(rule.base, m->fp ? CPU_FP : CPU_SP);
	assert_int_equal(rule.offset, m->fp ?: m->sp);
	assert_int_equal(-rule.saved[0], m->saved_fp);
	assert_int_equal(rule.locals, m->fp ? m->sp - m->fp : 0);
}

static void add_with_number(struct buffer *code, const char *short_form, const char *long_form,
			    int32_t number)
{
	buffer_add_text(code, number < 128 ? short_form : long_form);
	buffer_add_le(code, (uint64_t)number, number < 128 ? 1 : 4);
}

TEST(the_rule_is_right_after_each_instruction_of_a_prologue_and_an_epilogue)
{
	static const char *const pushes[] = { "\x41\x57", "\x41\x56", "\x41\x55", "\x41\x54",
					      "\x53" };
	static const char *const pops[] = { "\x41\x5f", "\x41\x5e", "\x41\x5d", "\x41\x5c",
					    "\x5b" };

	for (uint64_t seed = 0; seed < 500; seed++) {
		uint64_t dice = seed;
		struct machine m = { .sp = 8 };
		bool saves_fp = random_below(&dice, 3),
		     keeps_fp = saves_fp && random_below(&dice, 2);
		size_t count = random_below(&dice, ARRAY_SIZE(pushes) + 1);
		int32_t locals = 8 * (int32_t)(1 + random_below(&dice, seed % 2 ? 10 : 400));

		check(&m);
		if (saves_fp) {
			buffer_add_byte(&m.code, 0x55);
			m.saved_fp = m.sp += 8;
			check(&m);
		}
		for (size_t i = 0; i < count; i++) {
			buffer_add_text(&m.code, pushes[i]);
			m.sp += 8;
			check(&m);
		}
		add_with_number(&m.code, "\x48\x83\xec", "\x48\x81\xec", locals);
		m.sp += locals;
		check(&m);
		if (keeps_fp) {
			add_with_number(&m.code, "\x48\x8d\x6c\x24", "\x48\x8d\xac\x24", m.sp - 16);
			m.fp = 16;
		}
		buffer_add_text(&m.code, "\x31\xc0\x50"); /* the body, whose push is not counted */
		check(&m);

		m.code.size = 0;
		add_with_number(&m.code, "\x48\x83\xc4", "\x48\x81\xc4", locals);
		while (count--)
			buffer_add_text(&m.code, pops[count]);
		buffer_add_text(&m.code, saves_fp ? "\x5d\xc3" : "\xc3");
		struct frame_rule rule = epilogue_rule((const uint8_t *)m.code.data, m.code.size);

		assert_int_equal(rule.offset, m.sp);
		assert_int_equal(-rule.saved[0], m.saved_fp);
		assert_int_equal(epilogue_rule((const uint8_t *)m.code.data, m.code.size - 1).kind,
				 RULE_NONE);
		buffer_deinit(&m.code);
	}
}

#define CODE(bytes) \
	{ \
		(const uint8_t *)(bytes), sizeof(bytes) - 1 \
	}

/* The three ways of .NET's compilers: page by page, in a loop, and by a call. */
TEST(a_large_frame_is_found_however_its_pages_are_probed)
{
	static const struct {
		const uint8_t *bytes;
		size_t size;
	} probes[] = {
		CODE("\x48\x85\x84\x24\x00\xf0\xff\xff\x48\x85\x84\x24\x00\xe0\xff\xff"
		     "\x48\x81\xec\x00\x30\x00\x00"),
		CODE("\x48\x8d\x84\x24\x00\xd0\xff\xff\x48\x8d\xa4\x24\x00\xf0\xff\xff"
		     "\x48\x85\x04\x24\x48\x3b\xe0\x7d\xef\x48\x8d\xa0\x00\x30\x00\x00"
		     "\x48\x81\xec\x00\x30\x00\x00"),
		CODE("\x4c\x8d\x9c\x24\x00\xd0\xff\xff\xe8\x01\x02\x03\x04\x49\x8b\xe3"),
	};

	for (size_t i = 0; i < ARRAY_SIZE(probes); i++) {
		struct machine m = { .sp = 16 + 0x3000, .saved_fp = 16 };

		buffer_add_text(&m.code, "\x55"); /* push rbp */
		buffer_add(&m.code, probes[i].bytes, probes[i].size);
		check(&m);
		add_with_number(&m.code, "", "\x48\x8d\xac\x24", 0x3000); /* lea rbp */
		m.fp = 16;
		check(&m);
		buffer_deinit(&m.code);
	}
}

TEST(any_bytes_give_a_rule_that_moves_up_the_stack_or_none)
{
	static const uint8_t likely[] = { 0x48, 0x83, 0x81, 0xec, 0xc4, 0x55, 0x5d, 0x8d,
					  0x6c, 0x24, 0x41, 0x89, 0xe5, 0xff, 0x80, 0xc3 };

	for (uint64_t dice = 0, round = 0; round < 200000; round++) {
		uint8_t code[12];
		size_t size = random_below(&dice, sizeof(code) + 1);

		for (size_t i = 0; i < sizeof(code); i++)
			code[i] = likely[random_below(&dice, sizeof(likely))];
		struct frame_rule rules[] = { prologue_rule(code, size),
					      epilogue_rule(code, size) };

		for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
			assert_true(rules[i].kind == RULE_NONE ||
				    (rules[i].offset > 0 && rules[i].saved[0] <= 0));
	}
}
#endif

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_last_mapping_of_an_address_counts),
		cmocka_unit_test(
			the_rule_is_right_after_each_instruction_of_a_prologue_and_an_epilogue),
#ifndef __aarch64__
		cmocka_unit_test(a_large_frame_is_found_however_its_pages_are_probed),
#endif
		cmocka_unit_test(any_bytes_give_a_rule_that_moves_up_the_stack_or_none),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
