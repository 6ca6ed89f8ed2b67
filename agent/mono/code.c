/* code.c: note each piece of code that Mono compiles or loads, for a profile at any later time. */
#include "code_table.h"
#include "module.h"

#include <mono/metadata/debug-helpers.h>
#include <mono/metadata/image.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define DYNAMIC_PREFIX "(wrapper dynamic-method)"
#define MAX_MODULE_NAME 96

/* Nothing under this lock calls Mono, so its holder never waits for a collection at a safepoint. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct code_table_header *table;
static MonoMethod *slot_owners[CODE_TABLE_SLOTS];
static size_t next_slot, owned_slots;

#ifdef __aarch64__
/* What follows the last "ldp x29, x30, [sp...". Only code that throws follows an epilogue. */
static uint32_t find_return(const uint8_t *code, uint32_t size)
{
	for (uint32_t at = size & ~3U, word; at; at -= sizeof(word)) {
		memcpy(&word, code + at - sizeof(word), sizeof(word));
		if ((word & 0xfe407fff) == 0xa8407bfd)
			return at;
	}
	return 0;
}
#else
/* The last "leave; ret" or "add rsp, N; ret". Only code that throws follows a method's epilogue. */
static uint32_t find_return(const uint8_t *code, uint32_t size)
{
	for (uint32_t at = size; at-- > 1;)
		if (code[at] == 0xc3 && (code[at - 1] == 0xc9 ||
					 (at >= 4 && !memcmp(code + at - 4, "\x48\x83\xc4", 3)) ||
					 (at >= 7 && !memcmp(code + at - 7, "\x48\x81\xc4", 3))))
			return at;
	return 0;
}
#endif

static void fill(struct code_entry *entry, size_t room, const struct code_entry *head,
		 const char *module, const char *name)
{
	char *text = (char *)(entry + 1);
	size_t module_size = strnlen(module, MAX_MODULE_NAME);
	size_t name_size = strnlen(name, room - sizeof(*entry) - module_size - 2);

	*entry = *head;
	entry->entry_size = (uint16_t)roundup(sizeof(*entry) + module_size + name_size + 2, 8);
	memcpy(text, module, module_size);
	text[module_size] = '\0';
	memcpy(text + module_size + 1, name, name_size);
	text[module_size + 1 + name_size] = '\0';
}

static bool add_to_log(const struct code_entry *head, const char *module, const char *name)
{
	struct code_entry *entry = (void *)((char *)table + CODE_TABLE_LOG_AT + table->log_size);

	if (table->log_size > CODE_TABLE_LOG_SIZE - CODE_TABLE_MAX_ENTRY)
		return false;
	fill(entry, CODE_TABLE_MAX_ENTRY, head, module, name);
	__atomic_store_n(&table->log_size, table->log_size + entry->entry_size, __ATOMIC_RELEASE);
	return true;
}

/*
 * Slots are taken in turn, so a method that was freed stays readable for as long as can be. Returns
 * false if it had to take that of a living one.
 */
static bool add_to_slot(MonoMethod *method, const struct code_entry *head, const char *name)
{
	bool has_room = owned_slots < CODE_TABLE_SLOTS;
	size_t slot;

	do
		slot = next_slot++ % CODE_TABLE_SLOTS;
	while (has_room && slot_owners[slot]);
	struct code_entry *entry =
		(void *)((char *)table + CODE_TABLE_SLOTS_AT + slot * CODE_TABLE_SLOT_SIZE);

	owned_slots += has_room;
	slot_owners[slot] = method;
	__atomic_store_n(&entry->serial, 0, __ATOMIC_SEQ_CST);
	fill(entry, CODE_TABLE_SLOT_SIZE, head, "", name);
	__atomic_store_n(&entry->serial, table->slot_writes + 1, __ATOMIC_RELEASE);
	__atomic_store_n(&table->slot_writes, entry->serial, __ATOMIC_RELEASE);
	return has_room;
}

static void add(MonoMethod *method, const uint8_t *code, uint32_t size, const char *module,
		const char *name)
{
	struct code_entry head = { .start = (uintptr_t)code,
				   .time_ns = now_ns(),
				   .size = size,
				   .return_offset = find_return(code, size),
				   .kind = method ? CODE_ENTRY_METHOD : CODE_ENTRY_STUB };
	bool is_dynamic = !strncmp(name, DYNAMIC_PREFIX, strlen(DYNAMIC_PREFIX));

	memcpy(head.prologue, code, MIN(size, sizeof(head.prologue)));
	pthread_mutex_lock(&lock);
	table->dropped += is_dynamic ? !add_to_slot(method, &head, name) :
				       !add_to_log(&head, module, name);
	pthread_mutex_unlock(&lock);
}

/* Precompiled methods come here too, when they are first called. */
static void on_method(MonoProfiler *profiler, MonoMethod *method, MonoJitInfo *info)
{
	KEEP_ERRNO();

	(void)profiler;
	if (!info || !mono_jit_info_get_code_start(info))
		return;
	const char *module =
		mono_image_get_name(mono_class_get_image(mono_method_get_class(method)));
	char *name = mono_method_full_name(method, true);

	add(method, mono_jit_info_get_code_start(info), (uint32_t)mono_jit_info_get_code_size(info),
	    module ?: "", name ?: "");
	mono_free(name);
}

static void on_free(MonoProfiler *profiler, MonoMethod *method)
{
	(void)profiler;
	pthread_mutex_lock(&lock);
	for (size_t slot = 0; slot < MIN(next_slot, CODE_TABLE_SLOTS); slot++) {
		if (slot_owners[slot] == method) {
			slot_owners[slot] = NULL;
			owned_slots--;
		}
	}
	pthread_mutex_unlock(&lock);
}

static void on_stub(MonoProfiler *profiler, const mono_byte *code, uint64_t size,
		    MonoProfilerCodeBufferType type, const void *data)
{
	/*
	 * Not the trampoline that each method has for its first call, which lasts two instructions.
	 */
	static const char *const names[] = {
		[MONO_PROFILER_CODE_BUFFER_UNBOX_TRAMPOLINE] = "unbox trampoline",
		[MONO_PROFILER_CODE_BUFFER_IMT_TRAMPOLINE] = "interface trampoline",
		[MONO_PROFILER_CODE_BUFFER_GENERICS_TRAMPOLINE] = "generics trampoline",
		[MONO_PROFILER_CODE_BUFFER_HELPER] = "trampoline",
		[MONO_PROFILER_CODE_BUFFER_DELEGATE_INVOKE] = "delegate trampoline",
		[MONO_PROFILER_CODE_BUFFER_EXCEPTION_HANDLING] = "exception trampoline",
	};
	KEEP_ERRNO();

	(void)profiler;
	(void)data;
	if (type < sizeof(names) / sizeof(*names) && names[type])
		add(NULL, code, (uint32_t)size, "", names[type]);
}

void code_start(MonoProfilerHandle handle)
{
	const size_t size = CODE_TABLE_LOG_AT + CODE_TABLE_LOG_SIZE; /* pages cost once written */
	struct rlimit limit;

	/* Past this limit, ftruncate() would kill the process with SIGXFSZ. */
	if (getrlimit(RLIMIT_FSIZE, &limit) || limit.rlim_cur < size)
		return;
	int fd = (int)syscall(SYS_memfd_create, CODE_TABLE_NAME, MFD_CLOEXEC);

	if (fd < 0)
		return;
	/* The descriptor is only for sideflame to find: the application may close or reuse it. */
	table = ftruncate(fd, (off_t)size) ?
			MAP_FAILED :
			mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (table == MAP_FAILED) {
		close(fd);
		return;
	}
	table->magic = CODE_TABLE_MAGIC;
	mono_profiler_set_jit_done_callback(handle, on_method);
	mono_profiler_set_method_free_callback(handle, on_free);
	mono_profiler_set_jit_code_buffer_callback(handle, on_stub);
}
