/*
 * A real JVM's memory and stacks, with changes. FUZZ_JVM is the pid of a busy JVM, which is sampled
 * and then stopped for good. An input is a list of patches, each to one read of memory or one
 * stack.
 */
#include "awaits.h"
#include "fuzz.h"
#include "patches.h"
#include "runtime/clr/descriptor.h"
#include "runtime/hotspot/parked.h"
#include "runtime/hotspot/walker.h"
#include "source/agent/load.h"
#include "source/sampling/process.h"
#include "symbols/frame_table.h"
#include "target/access.h"

#include <signal.h>

#define CAPTURES 24
#define STACK_SIZE (16 * KIB)

static struct sampled_process *jvm;
static struct capture captures[CAPTURES];

static bool read_patched(void *context, uint64_t address, void *data, size_t size)
{
	(void)context;
	if (!process_read(&jvm->access, address, data, size))
		return false;
	apply_patches(data, size);
	return true;
}

/* Returns how many stacks were whole. */
static size_t walk_all(void)
{
	static const struct process_access patched = { .read = read_patched };
	SCOPED(mem_drop) char *problem = NULL;
	SCOPED(unwinder_deinit) struct unwinder unwinder = { jvm->unwinder.context, &patched };
	struct runtime_walker *walker = hotspot_walker_create(
		&(struct walker_input){ jvm->target, &patched, jvm->runtime_library }, &problem);
	size_t whole = 0;

	if (!walker)
		return 0;
	VEC_PUSH(&unwinder.runtimes, walker);
	VEC_EACH (region, &jvm->unwinder.space.regions)
		code_space_add(&unwinder.space, *region);
	for (size_t i = 0; i < CAPTURES; i++) {
		struct capture capture = captures[i];
		SCOPED(mem_drop) char *stack = mem_alloc(capture.stack_size, 1);

		capture.stack = memcpy(stack, capture.stack, capture.stack_size);
		apply_patches((uint8_t *)stack, capture.stack_size);
		whole += unwinder_run(&unwinder, &capture, false) == UNWIND_WHOLE;
		walker->thread_name(walker, capture.tid, "java");
	}
	free(walker->warning(walker));
	/* There is something to find if the JVM has virtual threads. */
	const struct clr_image image = { &patched, &patched,
					 binary_file(jvm->runtime_library.binary), "libjvm.so",
					 jvm->runtime_library.bias };

	look_at_awaits(
		hotspot_parked_open,
		&(struct async_input){ jvm->target, &image, .table = unwinder.context->table });
	return whole;
}

static void take_captures(struct agent_channel *channel)
{
	static uint8_t stacks[CAPTURES][STACK_SIZE];
	struct agent_record record;

	for (size_t i = 0; i < CAPTURES;) {
		const uint8_t *stack = agent_channel_peek(channel, &record);

		REQUIRE(!channel->is_damaged && !agent_channel_is_closed(channel));
		if (!stack)
			continue;
		if (record.kind == AGENT_RAN && record.stack_size <= STACK_SIZE) {
			agent_record_capture(&record, memcpy(stacks[i], stack, record.stack_size),
					     &captures[i]);
			i++;
		}
		agent_channel_pass(channel, &record);
	}
}

static void ignore_notice(void *context, bool is_warning, const char *text)
{
	(void)context, (void)is_warning, (void)text;
}

static void sample_jvm(void)
{
	static struct recording recording = { .timeout_ns = 60 * NS_PER_S,
					      .notice = ignore_notice };
	static struct frame_table table;
	static struct code_library library = { &recording, .unwinding = { &table } };
	static struct process process;
	SCOPED(agent_channel_deinit) struct agent_channel channel = AGENT_CHANNEL_INIT;
	struct diagnosis diagnosis = { 0 };
	struct target *target;

	fuzz_must(target_open((pid_t)strtol(getenv("FUZZ_JVM") ?: "", NULL, 10), &target));
	process_init(&process, target);
	fuzz_must(agent_reach(&channel, &process, &recording, &diagnosis));
	fuzz_must(agent_channel_start(&channel, target, AGENT_CTIMER, 10 * NS_PER_MS, &diagnosis));
	take_captures(&channel);
	REQUIRE(target_signal(target, SIGSTOP));
	library.home = target;
	jvm = sampled_process_create(&library, target->pid);
	jvm->living = 1;
	REQUIRE(sampled_process_read_maps(jvm) && jvm->runtime_library.binary &&
		walk_all() > CAPTURES / 2);
	unpatched_reads = reads;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!jvm)
		sample_jvm();
	patches = cursor_over(data, size);
	reads = 0;
	walk_all();
	return 0;
}
