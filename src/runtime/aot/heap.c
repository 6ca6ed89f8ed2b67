/* The layouts are those of thread.h and MethodTable.h in dotnet/runtime's nativeaot/Runtime. */
#include "runtime/aot/heap.h"

#include "runtime/aot/fields.h"
#include "runtime/clr/metrics.h"
#include "runtime/clr/peek.h"
#include "runtime/clr/shape.h"

/* The major versions of the debug header, for .NET 8 to 10. */
#define OLDEST_HEADER 3
#define NEWEST_HEADER 5

#define HAS_REFERENCES 0x01000000
#define HAS_REFERENCES_IN_8 0x00200000
#define FREE_TYPE_HEAD 0x1880020001

/* In a Thread: its last frame, from the pointer to the next; its stack's bounds, from its id. */
#define THREAD_FRAME (-24)
#define THREAD_STACK (-16)
#define MAX_THREAD_SIZE KIB

#define MAX_BASE_TYPES 256
#define MAX_STATICS 10000000

struct aot_runtime {
	struct clr_runtime base;
	const struct process_access *memory;
	uint64_t thread_list, next_thread, exceptions, thread_id, allocation;

	struct aot_image image;
	struct aot_method_map map;
	struct aot_live_types types;
	struct aot_fields fields;
	struct idmap holders; /* the types of the objects that statics lie in */
	uint64_t image_end;
};

static struct aot_runtime *self(struct clr_runtime *runtime)
{
	return (struct aot_runtime *)runtime;
}

static bool is_type(struct clr_runtime *runtime, uint64_t type)
{
	struct aot_runtime *r = self(runtime);

	/* One that was made at run time derives from, or is an array of, one in the program. */
	for (size_t depth = 0; depth < MAX_BASE_TYPES; depth++) {
		if (type >= r->types.image->bias && type < r->image_end)
			return true;
		if (!(peek_u32(r->memory, type) & AOT_TYPE_IS_DYNAMIC))
			break;
		type = peek_word(r->memory, type + offsetof(struct aot_method_table, related));
	}
	return false;
}

static const char *static_name(const struct aot_runtime *r, uint64_t place, uint32_t offset)
{
	size_t count;
	const struct aot_field *fields = aot_fields_of(&r->fields, place, &count);
	const struct aot_field *found = NULL;

	/* A struct lies among the statics itself, so a reference may be within it. */
	for (const struct aot_field *f = fields; count--; f++)
		if (f->offset == offset || (f->offset < offset && r->fields.has_debug_file) ||
		    (f->offset == AOT_ANY_OFFSET && !found))
			found = f;
	if (found)
		return strtab_get(&r->fields.names, found->name);
	return place ? "field" : NULL;
}

/* @place is 0 for thread statics. */
static void add_statics(struct aot_runtime *r, uint64_t object, uint64_t place,
			struct clr_roots *roots)
{
	uint64_t type = peek_word(r->memory, object) & ~(uint64_t)7;
	offset_list offsets = { 0 };
	struct shape shape;

	if (is_type(&r->base, type) && shape_read(&r->base, type, &offsets, &shape) &&
	    !shape.component_size && roots->statics.count < MAX_STATICS) {
		idmap_intern(&r->holders, type);
		VEC_EACH (offset, &offsets)
			VEC_PUSH(&roots->statics,
				 (struct clr_static){ object + *offset,
						      static_name(r, place, *offset), !place });
	}
	free(offsets.items);
}

static struct clr_thread read_thread(const struct aot_runtime *r, uint64_t address)
{
	return (struct clr_thread){
		.id = peek_word(r->memory, address + r->thread_id),
		.stack_low = peek_word(r->memory, address + r->thread_id + THREAD_STACK),
		.stack_high = peek_word(r->memory, address + r->thread_id + THREAD_STACK + 8),
		.next_object = peek_word(r->memory, address + r->allocation),
		.allocation_limit = peek_word(r->memory, address + r->allocation + 8),
		.last_frame = peek_word(r->memory, address + r->next_thread + THREAD_FRAME),
	};
}

/*
 * Between a Thread's exceptions and its stack's bounds, in an order that differs by version, lie an
 * object with the statics of types made at run time, and the address of a thread-local variable
 * that points to an object with the others.
 */
static void add_thread_statics(struct aot_runtime *r, uint64_t thread, struct clr_roots *roots)
{
	for (uint64_t at = r->exceptions + 8; at < r->thread_id + THREAD_STACK; at += 8) {
		uint64_t word = peek_word(r->memory, thread + at);

		if (word - (thread - MAX_THREAD_SIZE) < 2 * MAX_THREAD_SIZE) {
			word = peek_word(r->memory, word);
			add_statics(r, word, 0, roots);
		}
		if (word)
			VEC_PUSH(&roots->thread_locals, word);
	}
}

static void read_roots(struct clr_runtime *runtime, struct clr_roots *roots)
{
	struct aot_runtime *r = self(runtime);
	const struct aot_blob *places = &r->image.tables[AOT_STATICS];

	for (struct cursor c = aot_cursor(places, 0); cursor_left(&c);) {
		uint64_t place = aot_pointer(places, &c);

		add_statics(r, peek_word(r->memory, r->types.image->bias + place), place, roots);
	}
	for (uint64_t thread = peek_word(r->memory, r->thread_list);
	     thread && roots->threads.count < CLR_MAX_THREADS;
	     thread = peek_word(r->memory, thread + r->next_thread)) {
		VEC_PUSH(&roots->threads, read_thread(r, thread));
		add_thread_statics(r, thread, roots);
	}
}

static void name_type(struct clr_runtime *runtime, uint64_t type, struct buffer *out)
{
	if (idmap_find(&self(runtime)->holders, type) != IDMAP_NONE)
		buffer_add_text(out, "[static fields]");
	else
		aot_live_name(&self(runtime)->types, type, out);
}

static void each_field(struct clr_runtime *runtime, uint64_t type,
		       void (*visit)(void *context, uint32_t offset, const char *name),
		       void *context)
{
	struct aot_runtime *r = self(runtime);
	uint64_t element = aot_live_element(&r->types, type);

	if (element)
		type = aot_live_is_struct(&r->types, element) ? element : 0;
	for (size_t depth = 0, count; type && depth < MAX_BASE_TYPES; depth++) {
		const struct aot_field *fields =
			aot_fields_of(&r->fields, type - r->types.image->bias, &count);

		for (size_t i = 0; i < count; i++)
			visit(context, fields[i].offset,
			      strtab_get(&r->fields.names, fields[i].name));
		type = peek_word(r->memory, type + offsetof(struct aot_method_table, related));
	}
}

static void close_runtime(struct clr_runtime *runtime)
{
	struct aot_runtime *r = self(runtime);

	aot_fields_deinit(&r->fields);
	aot_method_map_deinit(&r->map);
	aot_image_deinit(&r->image);
	idmap_deinit(&r->holders);
	free(r);
}

static bool read_layout(struct aot_runtime *r, const struct clr_image *image,
			struct clr_descriptor *d)
{
	if (clr_descriptor_read(d, image)) {
		r->base.free_type =
			peek_word(r->memory, clr_descriptor_get(d, "FreeObjectMethodTable"));
		r->thread_list = peek_word(r->memory, clr_descriptor_get(d, "ThreadStore")) +
				 clr_descriptor_get(d, "ThreadStore.FirstThreadLink");
		return gc_init_from_descriptor(&r->base.gc, r->memory, d);
	}
	unsigned version = clr_descriptor_read_header(
		d, r->memory, clr_image_find(image, "DotNetRuntimeDebugHeader", "DNDH"));

	if (version == OLDEST_HEADER)
		r->base.has_references = HAS_REFERENCES_IN_8;
	r->base.free_type = clr_descriptor_get(d, "g_pFreeObjectEEType");
	r->thread_list =
		peek_word(r->memory,
			  clr_descriptor_get(d, "g_pTheRuntimeInstance") +
				  clr_descriptor_get(d, "RuntimeInstance.m_pThreadStore")) +
		clr_descriptor_get(d, "ThreadStore.m_ThreadList");
	return version >= OLDEST_HEADER && version <= NEWEST_HEADER &&
	       gc_init_from_variables(&r->base.gc, r->memory,
				      clr_descriptor_get(d, "g_gcDacGlobals"));
}

/*
 * The stack's bounds lie after the fields that the descriptor leaves out, so they vouch for them.
 */
static bool prove_threads(const struct aot_runtime *r)
{
	uint64_t address = peek_word(r->memory, r->thread_list);

	for (size_t i = 0; address && i < CLR_MAX_THREADS; i++) {
		struct clr_thread thread = read_thread(r, address);

		if (thread.stack_low < thread.last_frame && thread.last_frame < thread.stack_high)
			return true;
		address = peek_word(r->memory, address + r->next_thread);
	}
	return false;
}

/* Returns NULL, or a clause on why not. */
static const char *init(struct aot_runtime *r, const struct clr_image *image)
{
	SCOPED(clr_descriptor_deinit) struct clr_descriptor descriptor = { 0 };
	struct clr_descriptor *d = &descriptor;

	if (!read_layout(r, image, d))
		return "it has no descriptor for debuggers that is like those of .NET 8 to 11";
	r->next_thread = clr_descriptor_get(
		d, "Thread.LinkNext RuntimeThreadLocals.m_pNext ThreadBuffer.m_pNext");
	r->exceptions = clr_descriptor_get(d, "Thread.ExceptionTracker RuntimeThreadLocals."
					      "m_pExInfoStackHead ThreadBuffer.m_pExInfoStackHead");
	r->thread_id = clr_descriptor_get(
		d, "Thread.OSId RuntimeThreadLocals.m_threadId ThreadBuffer.m_threadId");
	r->allocation = clr_descriptor_or(
		d, "EEAllocContext.GCAllocationContext ee_alloc_context.m_rgbAllocContextBuffer",
		0);
	if (peek_word(r->memory, r->base.free_type) != FREE_TYPE_HEAD ||
	    r->thread_id > MAX_THREAD_SIZE || r->thread_id < r->exceptions ||
	    r->thread_id < -THREAD_STACK ||
	    clr_descriptor_get(d, "MethodTable.RelatedType MethodTable.m_pBaseType") !=
		    offsetof(struct aot_method_table, related) ||
	    !prove_threads(r))
		return "it is still starting, or its types or threads have an unknown layout";
	return aot_image_init(&r->image, image->file);
}

struct error *aot_runtime_open(const struct clr_image *image, unsigned major,
			       struct clr_runtime **runtime_out)
{
	struct aot_runtime *r = NEW(struct aot_runtime);

	r->base = (struct clr_runtime){
		.has_references = HAS_REFERENCES,
		.is_type = is_type,
		.read_roots = read_roots,
		.name_type = name_type,
		.each_field = each_field,
		.close = close_runtime,
	};
	r->memory = image->memory;
	const char *problem = major > CLR_NEWEST_VERSION ? "it is newer than .NET 11" :
							   init(r, image);

	if (problem) {
		close_runtime(&r->base);
		return error_create(ERROR_UNSUPPORTED, "the program's memory cannot be read: %s",
				    problem);
	}
	VEC_EACH (segment, &image->file->segments)
		if (segment->p_type == PT_LOAD)
			r->image_end = image->bias + segment->p_vaddr + segment->p_memsz;
	aot_method_map_init(&r->map, &r->image, image->file);
	r->types = (struct aot_live_types){ image, &r->map };
	aot_fields_init(&r->fields, &r->types);
	r->base.knows_all_fields = r->fields.has_debug_file;
	if (!r->fields.has_debug_file)
		r->base.caveat =
			"Most fields have no names: a NativeAOT program keeps them only in its "
			".dbg file. Put that beside the program to see them.";
	*runtime_out = &r->base;
	return NULL;
}

struct metric_reader *aot_metrics_open(const struct metric_input *input)
{
	SCOPED(clr_descriptor_deinit) struct clr_descriptor descriptor = { 0 };
	struct aot_runtime r = { .memory = input->image ? input->image->memory : NULL };

	if (!r.memory || input->major > CLR_NEWEST_VERSION ||
	    !read_layout(&r, input->image, &descriptor))
		return NULL;
	return gc_metrics_open(&r.base.gc, input);
}
