#include "source/sampling/sleeper.h"

#include "target/access.h"
#include "target/threads.h"

#define PAGE (4 * KIB)

bool sleeper_is_asleep(const struct sampled_process *process, pid_t tid)
{
	return process->target && strchr("SDTt", thread_state(process->target, tid));
}

/* The file says "running", or ends in the stack pointer and the instruction pointer. */
static bool parse_registers(char *text, struct registers *registers)
{
	char *last = strrchr(text, ' '),
	     *before = last ? memrchr(text, ' ', (size_t)(last - text)) : NULL;

	if (!before)
		return false;
	*registers = (struct registers){ .known = REGISTER_BIT(CPU_SP) | REGISTER_BIT(CPU_IP) };
	registers->value[CPU_SP] = strtoull(before, NULL, 16);
	registers->value[CPU_IP] = strtoull(last, NULL, 16);
	return registers->value[CPU_SP];
}

bool sleeper_capture(struct sampled_process *process, pid_t tid, size_t limit, struct buffer *stack,
		     struct capture *capture)
{
	SCOPED(mem_drop) char *path = mem_printf("task/%d/syscall", tid);
	SCOPED(buffer_deinit) struct buffer before = { 0 };
	SCOPED(buffer_deinit) struct buffer after = { 0 };

	if (!process->target || !target_read_proc(process->target, path, &before) ||
	    !parse_registers(before.data, &capture->registers))
		return false;
	for (stack->size = 0; stack->size < limit;) {
		uint64_t address = capture->registers.value[CPU_SP] + stack->size;
		size_t size = (size_t)(PAGE - address % PAGE);

		if (!process_read(&process->access, address, buffer_reserve(stack, size), size))
			break;
		stack->size += size;
	}
	capture->stack = (const uint8_t *)stack->data;
	capture->stack_size = stack->size;
	return stack->size && target_read_proc(process->target, path, &after) &&
	       !strcmp(before.data, after.data);
}
