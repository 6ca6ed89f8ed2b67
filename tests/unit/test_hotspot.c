#include "runtime/hotspot/jvm.h"
#include "runtime/hotspot/shape.h"
#include "unit.h"

#define BASE 0x10000

static uint8_t process_bytes[512 * KIB];

static bool read_process(void *context, uint64_t address, void *data, size_t size)
{
	(void)context;
	if (address < BASE || address - BASE > sizeof(process_bytes) - size)
		return false;
	memcpy(data, process_bytes + (address - BASE), size);
	return true;
}

static const struct process_access process = { read_process };

TEST(cached_reads_are_the_memory_as_of_the_last_refresh)
{
	SCOPED(jvm_memory_deinit) struct jvm_memory memory = { &process };
	uint8_t cached[3000], direct[sizeof(cached)];
	uint64_t seed = 1;

	for (int round = 0; round < 4; round++) {
		for (size_t i = 0; i < sizeof(process_bytes); i++)
			process_bytes[i] = (uint8_t)random_next(&seed);
		jvm_memory_refresh(&memory);
		for (int i = 0; i < 5000; i++) {
			uint64_t address =
				random_below(&seed, sizeof(process_bytes) + 2 * (size_t)BASE);
			size_t size = 1 + random_below(&seed, sizeof(cached));
			bool is_there = read_process(NULL, address, direct, size);

			assert_int_equal(jvm_read(&memory, address, cached, size), is_there);
			if (is_there)
				assert_memory_equal(cached, direct, size);
		}
	}
	assert_int_equal(jvm_word(&memory, VM_ABSENT), 0);
}

/* As the JVM writes it: a low byte ends the number, and a high one carries six bits. */
static size_t encode(uint32_t value, uint32_t excluded, uint8_t *out)
{
	uint32_t low = 192 - excluded;
	size_t size = 0;

	for (; value >= low && size < 4; value = (value - low) >> 6)
		out[size++] = (uint8_t)(192 + (value - low) % 64);
	out[size++] = (uint8_t)(excluded + value);
	return size;
}

TEST(compressed_numbers_are_read_in_both_encodings)
{
	uint64_t seed = 2;

	for (uint32_t i = 0; i < 20000; i++) {
		struct jvm jvm = { .version = i % 2 ? 21 : 17 };
		uint32_t value = (uint32_t)random_next(&seed) >> random_below(&seed, 32);
		uint8_t bytes[5];
		size_t size = encode(value, i % 2, bytes);
		struct cursor whole = cursor_over(bytes, size), cut = cursor_over(bytes, size - 1);

		assert_int_equal(jvm_unsigned5(&jvm, &whole), value);
		assert_int_equal(cursor_left(&whole), 0);
		jvm_unsigned5(&jvm, &cut);
		assert_non_null(cut.problem);
	}
}

struct step {
	const char *bytes;
	size_t size;
	enum shape shape;
};

#define STEP(bytes, shape) \
	{ \
		bytes, sizeof(bytes) - 1, shape \
	}

/* The first @prologue of @steps come before the method's body. Freed code lies before them. */
static void assert_shapes(const struct step *steps, size_t count, size_t prologue)
{
	SCOPED(jvm_memory_deinit) struct jvm_memory memory = { &process };
	uint64_t start = BASE + 256, end = start, body = 0, address = start;

	memset(process_bytes, 0xf4, KIB);
	for (size_t i = prologue, at = start - BASE; i-- > 0;) {
		at -= steps[i].size;
		memcpy(process_bytes + at, steps[i].bytes, steps[i].size);
	}
	for (size_t i = 0; i < count; end += steps[i++].size) {
		body = i == prologue ? end : body;
		memcpy(process_bytes + (end - BASE), steps[i].bytes, steps[i].size);
	}
	for (size_t i = 0; i < count; address += steps[i++].size)
		assert_int_equal(shape_at(&memory, address, start, body), steps[i].shape);
}

#ifdef __aarch64__
TEST(a_frame_is_followed_through_its_prologue_and_epilogue)
{
	static const struct step small[] = {
		STEP("\xe9\x53\x40\xd1", SHAPE_BARE), /* sub x9, sp, 0x14, lsl 12 */
		STEP("\x3f\x01\x00\xf9", SHAPE_BARE), /* str xzr, [x9] */
		STEP("\xff\xc3\x00\xd1", SHAPE_BARE), /* sub sp, sp, 0x30 */
		STEP("\xfd\x7b\x02\xa9", SHAPE_UNSAVED), /* stp x29, x30, [sp, 0x20] */
		STEP("\x20\x0c\x40\xb9", SHAPE_FULL), /* ldr w0, [x1, 12] */
		STEP("\xfd\x7b\x42\xa9", SHAPE_FULL), /* ldp x29, x30, [sp, 0x20] */
		STEP("\xff\xc3\x00\x91", SHAPE_FULL), /* add sp, sp, 0x30 */
		STEP("\x88\x2b\x42\xf9", SHAPE_BARE), /* ldr x8, [x28, 0x450] */
		STEP("\xff\x63\x28\xeb", SHAPE_BARE), /* cmp sp, x8 */
		STEP("\x48\x00\x00\x54", SHAPE_BARE), /* b.hi .+8 */
		STEP("\xc0\x03\x5f\xd6", SHAPE_BARE), /* ret */
	};
	static const struct step large[] = {
		STEP("\xfd\x7b\xbf\xa9", SHAPE_BARE), /* stp x29, x30, [sp, -16]! */
		STEP("\xff\x03\x10\xd1", SHAPE_PUSHED), /* sub sp, sp, 0x400 */
		STEP("\x20\x0c\x40\xb9", SHAPE_FULL), /* ldr w0, [x1, 12] */
		STEP("\xff\x03\x10\x91", SHAPE_FULL), /* add sp, sp, 0x400 */
		STEP("\xfd\x7b\xc1\xa8", SHAPE_PUSHED), /* ldp x29, x30, [sp], 16 */
		STEP("\x40\x00\x00\x14", SHAPE_BARE), /* b .+0x100 */
	};

	assert_shapes(small, ARRAY_SIZE(small), 4);
	assert_shapes(large, ARRAY_SIZE(large), 2);
}

TEST(arguments_that_are_popped_after_a_stub_are_counted)
{
	SCOPED(jvm_memory_deinit) struct jvm_memory memory = { &process };
	/* blr x8; nop; add sp, sp, 16; cmp x0, 0; ldp x8, x12, [sp], 16; ldp x29, x30, [sp], 16 */
	static const uint32_t code[] = { 0xd63f0100, 0xd503201f, 0x910043ff,
					 0xf100001f, 0xa8c133e8, 0xa8c17bfd };

	memcpy(process_bytes, code, sizeof(code));
	assert_int_equal(shape_popped(&memory, BASE + 4), 16);
	assert_int_equal(shape_popped(&memory, BASE + 12), 0);
	assert_int_equal(shape_popped(&memory, BASE + 16), 16);
}
#else
TEST(a_frame_is_followed_through_its_prologue_and_epilogue)
{
	static const struct step with_probe[] = {
		STEP("\x89\x84\x24\x00\xc0\xfe\xff", SHAPE_BARE), /* mov [rsp - 0x14000], eax */
		STEP("\x55", SHAPE_BARE), /* push rbp */
		STEP("\x48\x83\xec\x40", SHAPE_PUSHED), /* sub rsp, 0x40 */
		STEP("\x8b\x46\x5d", SHAPE_FULL), /* mov eax, [rsi + 0x5d], which is no pop */
		STEP("\x48\x83\xc4\x40", SHAPE_FULL), /* add rsp, 0x40 */
		STEP("\x5d", SHAPE_PUSHED), /* pop rbp */
		STEP("\x49\x3b\xa7\x50\x04\x00\x00", SHAPE_BARE), /* cmp rsp, [r15 + 0x450] */
		STEP("\x0f\x87\x01\x00\x00\x00", SHAPE_BARE), /* ja */
		STEP("\xc3", SHAPE_BARE),
	};
	static const struct step leaf[] = {
		STEP("\x48\x81\xec\x18\x00\x00\x00", SHAPE_BARE), /* sub rsp, 0x18 */
		STEP("\x48\x89\x6c\x24\x10", SHAPE_UNSAVED), /* mov [rsp + 0x10], rbp */
		STEP("\x48\x83\xc4\x10", SHAPE_FULL),
		STEP("\x5d", SHAPE_PUSHED),
		STEP("\xe9\x00\x01\x00\x00", SHAPE_BARE), /* jmp, to throw again */
	};

	assert_shapes(with_probe, ARRAY_SIZE(with_probe), 3);
	assert_shapes(leaf, ARRAY_SIZE(leaf), 2);
}

TEST(arguments_that_are_popped_after_a_stub_are_counted)
{
	SCOPED(jvm_memory_deinit) struct jvm_memory memory = { &process };
	static const uint8_t code[] = { 0x5e, 0x41, 0x5a, 0x41, 0x83 }; /* pop rsi; pop r10; cmp */

	memcpy(process_bytes, code, sizeof(code));
	assert_int_equal(shape_popped(&memory, BASE), 16);
	assert_int_equal(shape_popped(&memory, BASE + 3), 0);
}
#endif

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(cached_reads_are_the_memory_as_of_the_last_refresh),
		cmocka_unit_test(compressed_numbers_are_read_in_both_encodings),
		cmocka_unit_test(a_frame_is_followed_through_its_prologue_and_epilogue),
		cmocka_unit_test(arguments_that_are_popped_after_a_stub_are_counted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
