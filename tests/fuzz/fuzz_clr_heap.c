/*
 * A real .NET process's memory, with changes. FUZZ_DOTNET is the pid of an idle one, CoreCLR or
 * NativeAOT. The input is also given to the readers of EventPipe's heap events and of GC info.
 */
#include "awaits.h"
#include "base/wait.h"
#include "fuzz.h"
#include "patches.h"
#include "runtime/clr/awaits.h"
#include "runtime/clr/gc_info.h"
#include "runtime/clr/locks.h"
#include "runtime/clr/walker.h"
#include "runtime/dotnet/walker.h"
#include "runtime/metric_reader.h"
#include "runtime/runtime_file.h"
#include "source/clr_heap/events.h"
#include "target/memory.h"
#include "target/memory_view.h"

static struct process process;
static struct memory_view view;
static struct runtime_file file;
static unsigned major;

static bool read_patched(void *access, uint64_t address, void *data, size_t size)
{
	if (!process_read(access, address, data, size))
		return false;
	apply_patches(data, size);
	return true;
}

static void read_metrics(struct clr_image image)
{
	image.wants_only_types = true;
	const struct metric_input input = { process.target, &view.mappings, &image, major };
	struct metric_reader *reader = process.runtime.open_metrics(&input);
	double totals[METRICS];

	if (!reader)
		return;
	reader->read(reader, totals);
	reader->walk(reader, totals);
	reader->close(reader);
}

/* There is something to find if the process is tests/workloads/Knot. */
static void read_waits(const struct clr_image *image)
{
	SCOPED(coreclr_deinit) struct coreclr clr = { 0 };

	if (!process.runtime.reports_jit_code || error_ignore(coreclr_init(&clr, image, major)))
		return;
	SCOPED(clr_locks_deinit) struct clr_locks locks = { &clr, &view.mappings };
	SCOPED(clr_lock_waits_deinit) struct clr_lock_waits waits = { 0 };
	SCOPED(clr_async_deinit) struct clr_async async = { &clr, image->memory };
	SCOPED(clr_awaits_deinit) struct clr_awaits awaits = { &async, { &async } };
	SCOPED(pdb_files_deinit) struct pdb_files pdbs = { &view.live };
	SCOPED(frame_table_deinit) struct frame_table table = { 0 };
	SCOPED(async_frames_deinit)
	struct async_frames frames = { &clr, process.target, &pdbs, &table };
	SCOPED(buffer_deinit) struct buffer names = { 0 };

	clr_locks_read(&locks, true, &waits);
	VEC_EACH (wait, &waits.list)
		clr_locks_name(&locks, wait, &names);
	if (clr_awaits_scan_old(&awaits, WAIT_FOREVER) && clr_awaits_read(&awaits, WAIT_FOREVER))
		clr_awaits_group(&awaits, &frames);
}

/* The input also stands for a resumed method's stack, and for the agent's copies of objects. */
static void read_awaiters(const struct async_input *input)
{
	const struct capture capture = { .stack = patches.data,
					 .stack_size = patches.size,
					 .objects = patches.data,
					 .objects_size = patches.size };
	const uint64_t stack_pointers[] = { 0, patches.size };
	struct walk walk = { &capture, .table = input->table };
	struct runtime_walker *walker;

	if (error_ignore(process.runtime.create_async_walker(input, &walker)))
		return;
	walk_push(&walk, walk_intern(&walk, &(struct frame_text){ .role = ROLE_STATE_MACHINE }));
	walk_push(
		&walk,
		walk_intern(&walk, &(struct frame_text){
					   .raw_name = "!System.Threading.ExecutionContext.Run" }));
	walker->finish(walker, &walk, stack_pointers, ARRAY_SIZE(stack_pointers));
	walker->destroy(walker);
	id_list_deinit(&walk.frames);
}

static void read_async(const struct clr_image *image)
{
	SCOPED(frame_table_deinit) struct frame_table table = { 0 };
	SCOPED(dotnet_code_deinit) struct dotnet_code code = { 0 };
	const struct async_input input = { process.target, image, major, &table, .code = &code };

	if (!process.runtime.open_awaits)
		return;
	look_at_awaits(process.runtime.open_awaits, &input);
	read_awaiters(&input);
}

/* Returns how many objects it found. */
static size_t walk(void)
{
	struct process_access live = { .read = read_patched, .context = &view.live };
	struct process_access constants = { .read = read_patched, .context = &view.constants };
	struct clr_image image = { &live, &constants, file.file, file.path, file.bias };
	SCOPED(heap_drop) struct heap_graph *graph = heap_create(0);
	SCOPED(clr_runtime_drop) struct clr_runtime *runtime = NULL;

	read_metrics(image);
	read_waits(&image);
	read_async(&image);
	if (error_ignore(process.runtime.open_clr(&image, major, &runtime)))
		return 0;
	SCOPED(heap_walker_deinit) struct heap_walker walker = { runtime, graph };

	if (!heap_walker_begin(&walker) || !heap_walker_add_roots(&walker, NULL, 0))
		return 0;
	VEC_EACH (region, &walker.regions.list)
		if (!heap_walker_add_region(&walker, region, NULL))
			return 0;
	heap_walker_finish(&walker); /* which decodes the stacks */
	return error_ignore(heap_seal(graph)) ? 0 : graph->count;
}

static void read_events(struct cursor c)
{
	SCOPED(heap_drop) struct heap_graph *graph = heap_create(0);
	SCOPED(heap_events_deinit) struct heap_events events = { graph };

	while (cursor_left(&c)) {
		uint8_t id = cursor_u8(&c);

		heap_events_add(&events, id % 40, c.pos, cursor_sub(&c, cursor_u8(&c)));
	}
	if (heap_events_are_whole(&events))
		error_destroy(heap_seal(graph));
}

/* The input lies at address 0, and zeroes follow it. */
static bool read_input(void *context, uint64_t address, void *data, size_t size)
{
	const struct cursor *input = context;

	memset(data, 0, size);
	if (address < input->size)
		memcpy(data, input->data + address, MIN(size, input->size - address));
	return address < input->size;
}

static void read_gc_info(struct cursor input)
{
	const struct process_access memory = { .read = read_input, .context = &input };
	gc_slot_list live = { 0 };

	for (unsigned version = CLR_OLDEST_VERSION; version <= CLR_NEWEST_VERSION; version++)
		for (uint32_t offset = 0; offset < 256; offset += 65)
			gc_info_live_slots(&(struct gc_info){ &memory, 0, version }, offset,
					   offset % 2, &live);
	free(live.items);
}

static void attach(void)
{
	struct target *target;

	fuzz_must(target_open((pid_t)strtol(getenv("FUZZ_DOTNET") ?: "", NULL, 10), &target));
	process_init(&process, target);
	major = (unsigned)strtoul(runtime_identify(target, true).version, NULL, 10);
	memory_view_init(&view, target, target_memory_open(target));
	REQUIRE(process.runtime.open_clr && runtime_file_init(&file, &process) && walk());
	unpatched_reads = reads;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!unpatched_reads)
		attach();
	patches = cursor_over(data, size);
	reads = 0;
	walk();
	read_events(patches);
	read_gc_info(patches);
	return 0;
}
