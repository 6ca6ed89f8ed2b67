#include "runtime/hotspot/jvm.h"

#include "base/wait.h"
#include "runtime/clr/descriptor.h"

#include <unistd.h>

#define MAX_COUNTERS 4096
#define MAX_LOADING_NS NS_PER_S /* from mapping the library to running its initializers */

void jvm_deinit(struct jvm *jvm)
{
	jvm_memory_deinit(&jvm->memory);
	vmstructs_deinit(&jvm->tables);
}

/* The address of one of the counters that jstat shows, or 0. */
static uint64_t find_counter(struct jvm *jvm, const char *wanted)
{
	struct jvm_memory *memory = &jvm->memory;
	struct vmstructs *tables = &jvm->tables;
	uint64_t start = jvm_word(memory, vmstructs_find(tables, "PerfMemory::_prologue"));
	uint64_t first_at = vmstructs_find(tables, "PerfDataPrologue::entry_offset");
	uint64_t size_at = vmstructs_find(tables, "PerfDataEntry::entry_length");
	uint64_t name_at = vmstructs_find(tables, "PerfDataEntry::name_offset");
	uint64_t data_at = vmstructs_find(tables, "PerfDataEntry::data_offset");
	uint64_t entry = start + jvm_u32(memory, start + first_at);

	for (int i = 0; start && i < MAX_COUNTERS && jvm_u32(memory, entry + size_at); i++) {
		char name[64];

		jvm_read_text(memory, entry + jvm_u32(memory, entry + name_at), name, sizeof(name));
		if (!strcmp(name, wanted))
			return entry + jvm_u32(memory, entry + data_at);
		entry += jvm_u32(memory, entry + size_at);
	}
	return 0;
}

static enum jvm_state refuse(char **problem_out, char *problem)
{
	*problem_out = problem;
	return JVM_UNREADABLE;
}

enum jvm_state jvm_open(struct jvm *jvm, const struct loaded_binary *libjvm, char **problem_out)
{
	struct jvm_memory *memory = &jvm->memory;
	const struct jvm_layout *layout = &jvm->layout;
	uint8_t byte;

	if (!loaded_binary_symbol(libjvm, "gHotSpotVMStructs"))
		return refuse(problem_out,
			      mem_strdup("it is not HotSpot (OpenJ9, perhaps): its libjvm.so "
					 "has no VMStructs tables"));
	/* Its code is mapped before its data is. */
	if (!process_read(memory->process, loaded_binary_symbol(libjvm, "JNI_CreateJavaVM"), &byte,
			  1))
		return refuse(
			problem_out,
			mem_strdup(
				jvm->first_try_ns ?
					"it ended too soon" :
					"it has ended, or reading its memory takes CAP_SYS_PTRACE"));

	/* The first stub is made long after the tables are whole, and before any Java code runs. */
	vmstructs_read(&jvm->tables, memory, libjvm);
	jvm->first_try_ns = jvm->first_try_ns ?: memory->since_ns;

	uint64_t first_stub =
		vmstructs_find(&jvm->tables, "StubRoutines::_call_stub_return_address");

	if (first_stub == VM_ABSENT ? memory->since_ns - jvm->first_try_ns < MAX_LOADING_NS :
				      !jvm_word(memory, first_stub))
		return JVM_STARTING;
	vmstructs_read(&jvm->tables, memory, libjvm);

	const char *missing = jvm_layout_init(&jvm->layout, &jvm->tables);

	if (missing)
		return refuse(problem_out,
			      mem_printf("its layout is unknown: its VMStructs tables lack %.*s",
					 (int)strcspn(missing, " "), missing));
	/* Until JDK 9, HotSpot had version numbers of its own. */
	jvm->version =
		layout->security_version == VM_ABSENT ? 8 : jvm_u32(memory, layout->major_version);
	jvm->unload_counter = find_counter(jvm, "java.cls.unloadedClasses");
	jvm_check_unloads(jvm);
	for (int i = 0; jvm->version >= 20 && i < JVM_COLLECTORS; i++) {
		SCOPED(mem_drop) char *name = mem_printf("sun.gc.collector.%d.lastEntryTime", i);

		jvm->gc_start_counters[i] = find_counter(jvm, name);
	}
	return JVM_READY;
}

enum jvm_state jvm_open_image(struct jvm *jvm, const struct clr_image *image, char **problem_out)
{
	struct loaded_binary libjvm = { binary_open(dup(image->file->fd), image->path, NULL, NULL),
					image->bias };

	jvm->memory.process = image->memory;
	enum jvm_state state = libjvm.binary ? jvm_open(jvm, &libjvm, problem_out) : JVM_UNREADABLE;

	binary_close(libjvm.binary);
	return state;
}

bool jvm_has_freed_nothing_since(struct jvm *jvm, uint64_t time_ns)
{
	uint64_t last_ns = 0; /* on the JVM's clock, which runs as ours does */

	for (size_t i = 0; i < JVM_COLLECTORS; i++) {
		uint64_t start_ns = 0;

		if (jvm->gc_start_counters[i] &&
		    !process_read(jvm->memory.process, jvm->gc_start_counters[i], &start_ns,
				  sizeof(start_ns)))
			return false;
		last_ns = MAX(last_ns, start_ns);
	}
	uint64_t now_ns = wait_now_ns();

	if (!last_ns || last_ns >= now_ns)
		return false;
	/* That GC has begun by now. The sooner one is seen, the closer this bound gets. */
	jvm->started_ns = MIN(jvm->started_ns ?: UINT64_MAX, now_ns - last_ns);
	return jvm->started_ns + last_ns <= time_ns;
}

void jvm_check_unloads(struct jvm *jvm)
{
	uint64_t counter = jvm->unload_counter ?: jvm->collection_counter;
	uint32_t unloads;

	if (!counter || !process_read(jvm->memory.process, counter, &unloads, sizeof(unloads)) ||
	    unloads == jvm->unloads)
		return;
	jvm->unloads = unloads;
	jvm->unload_seen_ns = wait_now_ns();
}

uint64_t jvm_heap_field(struct jvm *jvm, const char *names)
{
	uint64_t heap =
		jvm_word(&jvm->memory, vmstructs_find(&jvm->tables, "Universe::_collectedHeap"));
	uint64_t offset = vmstructs_find(&jvm->tables, names);

	return heap && offset != VM_ABSENT ? heap + offset : 0;
}

void jvm_note_unload(struct jvm *jvm)
{
	if (jvm->unload_counter)
		return;

	/* This JVM does unload classes, so from now on assume that every GC may have. */
	uint64_t counter = jvm_heap_field(jvm, "CollectedHeap::_total_collections");

	if (counter)
		jvm->collection_counter = counter;
	jvm->unload_seen_ns = wait_now_ns();
}

void jvm_refresh(struct jvm *jvm)
{
	jvm_memory_refresh(&jvm->memory);
	jvm_check_unloads(jvm);
}

bool jvm_is_class(struct jvm *jvm, uint64_t address)
{
	uint64_t pool = jvm_word(&jvm->memory, address + jvm->layout.klass.pool);

	return address && jvm_word(&jvm->memory, pool + jvm->layout.pool.holder) == address;
}

uint64_t jvm_method_class(struct jvm *jvm, uint64_t address)
{
	uint64_t constant = jvm_word(&jvm->memory, address + jvm->layout.method.constant);
	uint64_t pool = jvm_word(&jvm->memory, constant + jvm->layout.method.pool);
	uint64_t klass = jvm_word(&jvm->memory, pool + jvm->layout.pool.holder);

	return jvm_is_class(jvm, klass) ? klass : 0;
}

bool jvm_symbol(struct jvm *jvm, uint64_t address, struct buffer *out)
{
	size_t size = jvm_u16(&jvm->memory, address + jvm->layout.symbol.length);

	/* Modified UTF-8 has no zero byte, and memory that was freed nearly always does. */
	return size &&
	       jvm_read_buffer(&jvm->memory, address + jvm->layout.symbol.body, size, out) &&
	       !memchr(out->data, 0, size);
}

bool jvm_pool_symbol(struct jvm *jvm, uint64_t pool, uint32_t index, struct buffer *out)
{
	if (!index || index >= jvm_u32(&jvm->memory, pool + jvm->layout.pool.length))
		return false;

	uint64_t slot = pool + jvm->layout.pool.header_size + 8 * (uint64_t)index;

	return jvm_symbol(jvm, jvm_word(&jvm->memory, slot), out);
}

uint32_t jvm_unsigned5(const struct jvm *jvm, struct cursor *c)
{
	uint32_t excluded = jvm->version >= 20; /* since then no byte is zero */
	uint32_t value = 0;

	for (unsigned i = 0; i < 5; i++) {
		uint32_t byte = cursor_u8(c);

		if (byte < excluded)
			cursor_fail(c, "a zero byte in a compressed stream");
		value += (byte - excluded) << 6 * i;
		if (byte < 192)
			break;
	}
	return c->problem ? 0 : value;
}
