/*
 * The JDK keeps its threads in containers, for its own thread dumps: a root, and one for each
 * executor or scope. Each has a set of threads, which is a ConcurrentHashMap.
 */
#include "runtime/hotspot/parked.h"

#include "base/text.h"
#include "base/wait.h"
#include "runtime/clr/descriptor.h"
#include "runtime/hotspot/chunks.h"
#include "symbols/code_space.h"
#include "symbols/frame_table.h"
#include "target/memory_window.h"

#define FIRST_VERSION 21
#define CHUNK_WINDOW (8 * KIB) /* most chunks are copied at once, and so cannot be torn */
#define BUCKET_WINDOW 512
#define MAX_READS_PER_LOOK 20000000 /* of buckets and entries */
#define CLASS_SEARCH_NS NS_PER_S

#define CONTAINERS "jdk/internal/vm/ThreadContainers"
#define ROOT_CONTAINER CONTAINERS "$RootContainer$TrackingRootContainer"
#define MAP "java/util/concurrent/ConcurrentHashMap"

/* The JDK's own virtual threads, which wait for sockets on behalf of the others. */
#define JDK_POLLER "sun.nio.ch.Poller.subPollerLoop"

enum field {
	SET_MAP,
	MAP_TABLE,
	NODE_KEY,
	NODE_NEXT,
	TREE_FIRST,
	REFERENT,
	THREAD_CARRIER,
	THREAD_CONTINUATION,
	CONTAINER_THREADS, /* one for each class of container, from here on */
	FIELDS = CONTAINER_THREADS + 3,
};

static const struct java_field field_names[FIELDS] = {
	{ MAP "$CollectionView", "map" },
	{ MAP, "table" },
	{ MAP "$Node", "key" },
	{ MAP "$Node", "next" },
	{ MAP "$TreeBin", "first" },
	{ "java/lang/ref/Reference", "referent" },
	{ "java/lang/VirtualThread", "carrierThread" },
	{ "java/lang/VirtualThread", "cont" },
	{ "java/util/concurrent/ThreadPerTaskExecutor", "threads" },
	{ "jdk/internal/vm/SharedThreadContainer", "virtualThreads" },
	{ "jdk/internal/misc/ThreadFlock$ThreadContainerImpl", "flock" },
};

/* These only carry out a wait, and the frame beneath them says what it is for. */
static const char *const plumbing[] = {
	"jdk.internal.",
	"java.lang.VirtualThread.",
	"java.lang.System$",
	"java.util.concurrent.locks.LockSupport.",
	"java.util.concurrent.locks.AbstractQueued",
	"sun.nio.ch.Poller.",
};

struct parked {
	struct await_reader base;
	struct code_sites sites;
	struct stack_chunks chunks;
	struct memory_window window;
	struct java_field fields[FIELDS], flock_threads;
	uint64_t search_due_ns;
	struct java_field registry, root_threads;

	/* Of the look that is under way. */
	struct pending_waits *look;
	struct capture capture;
	struct code_space space;
	struct walk walk;
	size_t reads;
};

/* Unlike the JVM's classes and code, these fields change all the time, so no cache is used. */
static uint64_t field_of(struct parked *p, uint64_t object, struct java_field *field)
{
	struct jvm *jvm = &p->sites.jvm;
	uint64_t address =
		object ? java_object_field_address(&p->chunks.objects, jvm, object, field) : 0;

	return address ? java_reference_at(&p->chunks.objects, jvm->memory.process, address) : 0;
}

static void each_key(struct parked *p, uint64_t set, void (*visit)(struct parked *, uint64_t))
{
	const struct java_objects *objects = &p->chunks.objects;
	uint64_t table = field_of(p, field_of(p, set, &p->fields[SET_MAP]), &p->fields[MAP_TABLE]);
	SCOPED(memory_window_deinit) struct memory_window buckets;
	uint32_t count = 0;
	uint64_t first = table ? java_array_elements(objects, &p->sites.jvm, table, &count) : 0;

	memory_window_init(&buckets, p->sites.jvm.memory.process, BUCKET_WINDOW);
	for (uint64_t i = 0; i < count && ++p->reads < MAX_READS_PER_LOOK; i++) {
		uint64_t node =
			java_reference_at(objects, &buckets.access,
					  first + i * (objects->has_narrow_references ? 4 : 8));

		for (node = field_of(p, node, &p->fields[TREE_FIRST]) ?: node;
		     node && ++p->reads < MAX_READS_PER_LOOK;
		     node = field_of(p, node, &p->fields[NODE_NEXT]))
			visit(p, field_of(p, node, &p->fields[NODE_KEY]));
	}
}

static bool frame_starts(const struct walk *walk, size_t index, const char *prefix)
{
	return text_starts_with(frame_table_get(walk->table, walk->frames.items[index])->name,
				prefix);
}

static bool is_plumbing(const struct walk *walk, size_t index)
{
	for (size_t i = 0; i < ARRAY_SIZE(plumbing); i++)
		if (frame_starts(walk, index, plumbing[i]))
			return true;
	return false;
}

static void add_wait(struct parked *p)
{
	struct walk *walk = &p->walk;
	size_t top = 0;

	for (; top + 1 < walk->frames.count && is_plumbing(walk, top); top++)
		if (frame_starts(walk, top, JDK_POLLER))
			return;
	/* Nothing else unmounts a thread without a call. */
	bool is_at_monitor = !top && walk->frames.count > 1 &&
			     !frame_starts(walk, 0, "java.lang.Object.wait");

	VEC_SHIFT(&walk->frames, top);
	uint32_t stack = pending_waits_stack(p->look, &walk->frames);

	if (is_at_monitor)
		stack = stacks_push(
			&p->look->stacks, stack,
			walk_intern(walk, &(struct frame_text){ FRAME_LABEL, "monitor" }));
	VEC_PUSH(&p->look->waits, stack);
}

static void visit_thread(struct parked *p, uint64_t thread)
{
	struct walk *walk = &p->walk;
	uint64_t continuation = field_of(p, thread, &p->fields[THREAD_CONTINUATION]);

	/* One that has not begun, or has ended, has no chunk. */
	if (!field_of(p, continuation, &p->chunks.tail) ||
	    field_of(p, thread, &p->fields[THREAD_CARRIER]))
		return;
	walk->frames.count = 0;
	memory_window_forget(&p->window);
	if (!stack_chunks_learn(&p->chunks, &p->sites.jvm, continuation) ||
	    !stack_chunks_push_all(&p->chunks, &p->sites, walk, &p->window.access, continuation))
		walk_push(walk,
			  walk_intern(walk, &(struct frame_text){ FRAME_CUT, "[broken stack]" }));
	if (!field_of(p, thread, &p->fields[THREAD_CARRIER]))
		add_wait(p);
}

static void visit_container(struct parked *p, uint64_t reference)
{
	uint64_t container = field_of(p, reference, &p->fields[REFERENT]);

	for (enum field field = CONTAINER_THREADS; field < FIELDS; field++) {
		uint64_t threads = field_of(p, container, &p->fields[field]);

		each_key(p, field_of(p, threads, &p->flock_threads) ?: threads, visit_thread);
	}
}

static uint64_t static_of(struct parked *p, struct java_field *field)
{
	return java_static_field(&p->chunks.objects, &p->sites.jvm, field);
}

static bool take_look(struct await_reader *reader, struct pending_waits *look)
{
	struct parked *p = (struct parked *)reader;
	struct jvm *jvm = &p->sites.jvm;

	p->capture.time_ns = wait_now_ns();
	jvm_refresh(jvm);
	code_sites_trim(&p->sites);
	uint64_t epoch = java_objects_epoch(&p->chunks.objects, jvm);

	if (!epoch)
		return false;
	/* The classes are loaded with the first thread that needs them. */
	if (!(p->registry.klass && p->root_threads.klass) &&
	    p->capture.time_ns >= p->search_due_ns) {
		p->registry.klass = java_boot_class(&p->chunks.objects, jvm, CONTAINERS);
		p->root_threads.klass = java_boot_class(&p->chunks.objects, jvm, ROOT_CONTAINER);
		p->search_due_ns = p->capture.time_ns + CLASS_SEARCH_NS;
		if (p->registry.klass && !p->root_threads.klass)
			reader->caveat =
				"with -Djdk.trackAllThreads=false, only the virtual threads of executors are seen";
	}
	p->look = look;
	p->reads = 0;
	each_key(p, static_of(p, &p->root_threads), visit_thread);
	each_key(p, static_of(p, &p->registry), visit_container);
	jvm_refresh(jvm);
	return java_objects_epoch(&p->chunks.objects, jvm) == epoch;
}

static void close_reader(struct await_reader *reader)
{
	struct parked *p = (struct parked *)reader;

	id_list_deinit(&p->walk.frames);
	code_space_deinit(&p->space);
	memory_window_deinit(&p->window);
	stack_chunks_deinit(&p->chunks);
	code_sites_deinit(&p->sites);
	free(p);
}

static struct error *open_jvm(struct parked *p, const struct clr_image *image)
{
	struct jvm *jvm = &p->sites.jvm;
	SCOPED(mem_drop) char *problem = NULL;
	bool is_ready =
		jvm_open_image(jvm, image, &problem) == JVM_READY &&
		blobs_init(&p->sites.blobs, jvm) &&
		jvm_u32(&jvm->memory, vmstructs_find(&jvm->tables, "Threads::_number_of_threads"));

	if (!is_ready)
		return error_create(ERROR_UNSUPPORTED, "the JVM cannot be read: %s",
				    problem ?: "it is still starting");
	if (jvm->version < FIRST_VERSION)
		return error_create(
			ERROR_UNSUPPORTED,
			"JDK %u has no virtual threads; -e wall shows where its threads wait",
			jvm->version);
	if (!stack_chunks_can_read(&p->chunks, jvm))
		return error_create(ERROR_UNSUPPORTED,
				    "ZGC and Shenandoah move virtual threads while they are read; "
				    "`sideflame stacks` shows them once");
	return NULL;
}

struct error *hotspot_parked_open(const struct async_input *input, struct await_reader **reader_out)
{
	struct parked *p = NEW(struct parked);
	struct error *err = open_jvm(p, input->image);

	if (err) {
		close_reader(&p->base);
		return err;
	}
	p->base = (struct await_reader){ take_look, close_reader };
	memory_window_init(&p->window, input->image->memory, CHUNK_WINDOW);
	memcpy(p->fields, field_names, sizeof(p->fields));
	p->flock_threads = (struct java_field){ "jdk/internal/misc/ThreadFlock", "threads" };
	p->registry = (struct java_field){ CONTAINERS, "CONTAINER_REGISTRY" };
	p->root_threads = (struct java_field){ ROOT_CONTAINER, "VTHREADS" };
	/* Only addresses in the code cache get as far as this. */
	code_space_add(&p->space, (struct code_region){ 0, UINT64_MAX });
	p->walk = (struct walk){ &p->capture, input->image->memory, &p->space, input->table };
	*reader_out = &p->base;
	return NULL;
}
