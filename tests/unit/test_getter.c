/* The processor itself is the reference: each function is both run and interpreted. */
#include "symbols/getter.h"
#include "unit.h"

#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

static bool read_own(void *context, uint64_t address, void *data, size_t size)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): it may be any address. */
	struct iovec ours = { data, size }, theirs = { (void *)address, size };

	(void)context;
	return process_vm_readv(getpid(), &ours, 1, &theirs, 1, 0) == (ssize_t)size;
}

static const struct process_access own = { read_own };

#ifdef __x86_64__
typedef uint64_t getter(uint64_t, uint64_t, uint64_t);
extern getter getter_sum, getter_compare, getter_writes, getter_spins;

__asm__(".intel_syntax noprefix\n.text\n"
	"getter_sum: push rbp; mov rbp, rsp; push r14; xor eax, eax; movsxd r14, esi\n"
	"1: dec r14; js 2f; add rax, [rdi + 8 * r14]; nop word ptr [rax + rax]; jmp 1b\n"
	"2: imul rax, rax, 10; add rax, [rip + 3f]; pop r14; pop rbp; ret\n"
	"3: .quad 77\n"
	"getter_compare: mov eax, 1; cmp edi, esi; jl 1f; or eax, 2\n"
	"1: cmp rdi, rsi; jbe 1f; add eax, 0x1000\n"
	"1: cmp esi, -5; cmovg rax, rdx; test dil, 1; jne 1f; shl rax, 3\n"
	"1: add esi, edi; jno 1f; call 2f\n"
	"1: lea rax, [rax + 2 * rsi - 9]; ret\n"
	"2: movzx ecx, dl; sub rax, rcx; ret\n"
	"getter_writes: mov [rdi], rsi; ret\n"
	"getter_spins: jmp getter_spins\n"
	".skip 256\n.att_syntax\n");

static bool interpret(getter *function, uint64_t a, uint64_t b, uint64_t c, uint64_t *result_out)
{
	static struct getters getters = { &own, &own };

	return getter_call(&getters, (uint64_t)function, (uint64_t[]){ a, b, c }, result_out);
}

TEST(it_gives_what_the_processor_does)
{
	uint64_t seed = 1, numbers[16], result = 0;

	for (int round = 0; round < 2000; round++) {
		for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
			numbers[i] =
				(uint64_t)((int64_t)random_next(&seed) >> random_below(&seed, 64));
		uint64_t count = random_below(&seed, ARRAY_SIZE(numbers));

		assert_true(interpret(getter_sum, (uint64_t)numbers, count, 0, &result));
		assert_int_equal(result, getter_sum((uint64_t)numbers, count, 0));
		assert_true(interpret(getter_compare, numbers[0], numbers[1], numbers[2], &result));
		assert_int_equal(result, getter_compare(numbers[0], numbers[1], numbers[2]));
	}
}

TEST(it_refuses_writes_bad_reads_and_endless_loops)
{
	uint64_t word = 5, result;

	assert_false(interpret(getter_writes, (uint64_t)&word, 6, 0, &result));
	assert_int_equal(word, 5);
	assert_false(interpret(getter_sum, 8, 1, 0, &result));
	assert_false(interpret(getter_spins, 0, 0, 0, &result));
}
#endif

TEST(any_bytes_are_safe)
{
	static uint8_t code[1024];
	uint64_t seed = 2, result;

	for (int round = 0; round < 20000; round++) {
		struct getters getters = { &own, &own };

		for (size_t i = 0; i < 64; i++)
			code[256 + i] = (uint8_t)random_next(&seed);
		code[256] = 0xc3 * (round % 100 == 0) ?: code[256];
		bool has_returned = getter_call(&getters, (uint64_t)code + 256,
						(uint64_t[GETTER_ARGUMENTS]){ 0 }, &result);

		assert_true(has_returned || code[256] != 0xc3);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
#ifdef __x86_64__
		cmocka_unit_test(it_gives_what_the_processor_does),
		cmocka_unit_test(it_refuses_writes_bad_reads_and_endless_loops),
#endif
		cmocka_unit_test(any_bytes_are_safe),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
