#include "runtime/hotspot/threads.h"

#include "base/wait.h"

#define MAX_THREADS 50000

#define FIRST_RETRY_NS (20 * NS_PER_MS)
#define RENAME_NS NS_PER_S
#define RENAME_NS_PER_THREAD (10 * NS_PER_MS) /* so that many threads cost no more than few */

struct java_thread {
	uint64_t address; /* of its JavaThread, when the list was last read */
	char *name;
	uint64_t delay_ns, due_ns; /* of the next reading */
};

static void forget(struct java_threads *threads)
{
	VEC_EACH (thread, &threads->known)
		free(thread->name);
	threads->known.count = 0;
	idmap_deinit(&threads->tids);
}

void java_threads_deinit(struct java_threads *threads)
{
	forget(threads);
	free(threads->known.items);
	java_objects_deinit(&threads->objects);
	buffer_deinit(&threads->name);
}

static struct java_thread *known_thread(struct java_threads *threads, uint32_t tid)
{
	return IDMAP_ITEM(&threads->tids, &threads->known, tid);
}

static bool set_up(struct java_threads *threads, struct jvm *jvm)
{
	struct vmstructs *tables = &jvm->tables;

	/* The heap is laid out before the first thread is listed. */
	threads->living = vmstructs_find(tables, "Threads::_number_of_threads");
	if (!jvm_u32(&jvm->memory, threads->living))
		return false;
	java_objects_init(&threads->objects, jvm);
	threads->first = vmstructs_find(tables, "Threads::_thread_list");
	threads->next_at = vmstructs_find(tables, "JavaThread::_next");
	threads->list = vmstructs_find(tables, "ThreadsSMRSupport::_java_thread_list");
	threads->count_at = vmstructs_find(tables, "ThreadsList::_length");
	threads->items_at = vmstructs_find(tables, "ThreadsList::_threads");
	threads->os_thread_at = vmstructs_find(tables, "Thread::_osthread JavaThread::_osthread");
	threads->tid_at = vmstructs_find(tables, "OSThread::_thread_id");
	threads->object_at = vmstructs_find(tables, "JavaThread::_threadObj");
	threads->object_is_handle = jvm->version >= 16;
	threads->name_field = (struct java_field){ "java/lang/Thread", "name" };
	threads->address_field = (struct java_field){ "java/lang/Thread", "eetop" };
	return threads->is_set_up = true;
}

static uint32_t tid_of(const struct java_threads *threads, struct jvm *jvm, uint64_t thread)
{
	uint64_t os_thread = jvm_word(&jvm->memory, thread + threads->os_thread_at);

	return jvm_u32(&jvm->memory, os_thread + threads->tid_at);
}

uint64_t java_threads_each(struct java_threads *threads, struct jvm *jvm,
			   bool (*visit)(void *context, uint64_t thread, uint32_t tid),
			   void *context)
{
	struct jvm_memory *memory = &jvm->memory;

	if (!threads->is_set_up && !set_up(threads, jvm))
		return 0;
	uint64_t thread = jvm_word(memory, threads->first), list = jvm_word(memory, threads->list);
	uint64_t items = jvm_word(memory, list + threads->items_at);

	for (size_t i = 0; thread && i < MAX_THREADS; i++) {
		if (visit(context, thread, tid_of(threads, jvm, thread)))
			return thread;
		thread = jvm_word(memory, thread + threads->next_at);
	}
	for (size_t i = MIN(jvm_u32(memory, list + threads->count_at), MAX_THREADS); i-- > 0;) {
		thread = jvm_word(memory, items + 8 * i);
		if (visit(context, thread, tid_of(threads, jvm, thread)))
			return thread;
	}
	return 0;
}

struct thread_search {
	struct java_threads *threads;
	uint32_t wanted;
};

static bool note(void *context, uint64_t thread, uint32_t tid)
{
	const struct thread_search *search = context;

	known_thread(search->threads, tid)->address = thread;
	return tid == search->wanted;
}

/* Only while a thread is alive does its object point back at it. */
static uint64_t name_object(struct java_threads *threads, struct jvm *jvm, uint64_t thread)
{
	struct java_objects *objects = &threads->objects;
	uint64_t slot = thread + threads->object_at;
	uint64_t object = java_object_at(
		objects, jvm, threads->object_is_handle ? jvm_word(&jvm->memory, slot) : slot);
	uint64_t back = java_object_field_address(objects, jvm, object, &threads->address_field);

	if (!thread || jvm_word(&jvm->memory, back) != thread)
		return 0;
	return java_object_field(objects, jvm, object, &threads->name_field);
}

/* Replace ->name. Returns the string that it is from, or 0. */
static uint64_t read_text(struct java_threads *threads, struct jvm *jvm, uint64_t thread)
{
	uint64_t string = name_object(threads, jvm, thread);

	threads->name.size = 0;
	return string && java_object_text(&threads->objects, jvm, string, &threads->name) ? string :
											    0;
}

/* The main thread takes another name to wait for the rest, but its time was main's. */
static bool is_news(const struct java_thread *known, const char *name)
{
	return !known->name ||
	       (strcmp(name, known->name) != 0 && strcmp(name, "DestroyJavaVM") != 0);
}

static void read_name(struct java_threads *threads, struct jvm *jvm, uint32_t tid,
		      const char *kernel_name)
{
	uint64_t thread = known_thread(threads, tid)->address;

	if (!thread || tid_of(threads, jvm, thread) != tid)
		thread = java_threads_each(threads, jvm, note,
					   &(struct thread_search){ threads, tid });

	struct java_thread *known = known_thread(threads, tid);

	if (!read_text(threads, jvm, thread) || !is_news(known, buffer_text(&threads->name)))
		return;
	/* That was a glance, through memory of mixed ages. */
	jvm_refresh(jvm);
	uint64_t epoch = java_objects_epoch(&threads->objects, jvm);
	uint64_t string = epoch ? read_text(threads, jvm, thread) : 0;
	const char *name = buffer_text(&threads->name);

	if (!string || !is_news(known, name))
		return;
	/* It may be some other string by now. The kernel was given surrogates as they are. */
	if (threads->objects.has_stale_references &&
	    strncmp(name, kernel_name, strcspn(kernel_name, "\xed")) != 0)
		return;
	/* The thread may have ended, or the collector moved its name, while we read. */
	jvm_refresh(jvm);
	if (name_object(threads, jvm, thread) == string && tid_of(threads, jvm, thread) == tid &&
	    java_objects_epoch(&threads->objects, jvm) == epoch)
		mem_replace(&known->name, mem_strdup(name));
}

const char *java_threads_name(struct java_threads *threads, struct jvm *jvm, uint32_t tid,
			      const char *kernel_name)
{
	uint64_t now_ns = wait_now_ns();

	if (threads->known.count > MAX_THREADS)
		forget(threads);
	if (now_ns < known_thread(threads, tid)->due_ns)
		return known_thread(threads, tid)->name;
	jvm_catch_up(jvm, now_ns - FIRST_RETRY_NS);
	if (!threads->is_set_up && !set_up(threads, jvm))
		return NULL;
	read_name(threads, jvm, tid, kernel_name);

	struct java_thread *known = known_thread(threads, tid);
	uint64_t living = jvm_u32(&jvm->memory, threads->living);

	/* One with no name may be starting, but is more likely the collector's. */
	known->delay_ns = known->name ? MAX(RENAME_NS, living * RENAME_NS_PER_THREAD) :
					MAX(2 * known->delay_ns, FIRST_RETRY_NS);
	known->due_ns = now_ns + known->delay_ns;
	return known->name;
}
