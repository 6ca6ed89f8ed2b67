/* CoreCLR, as the heap walker sees it. */
#include "runtime/clr/peek.h"
#include "runtime/clr/stack_roots.h"
#include "runtime/clr/statics.h"
#include "runtime/clr/types.h"

#define MAX_BASE_TYPES 256
#define ALLOCATOR_SEARCHED 2048

struct coreclr_runtime {
	struct clr_runtime base;
	struct coreclr clr;
	struct coreclr_statics statics;
	struct stack_roots stacks;
};

static struct coreclr_runtime *self(struct clr_runtime *runtime)
{
	return (struct coreclr_runtime *)runtime;
}

static bool is_type(struct clr_runtime *runtime, uint64_t address)
{
	struct coreclr_type type;

	return coreclr_type_read(&self(runtime)->clr, address, &type);
}

/* A managed LoaderAllocator starts with its scout, which starts with the native one's address. */
static uint64_t loader_behind(const struct process_access *memory, uint64_t allocator,
			      uint64_t offset)
{
	uint64_t object = peek_word(memory, peek_word(memory, allocator + offset));

	return object && peek_word(memory, peek_word(memory, object + 8) + 8) == allocator ?
		       object :
		       0;
}

static uint64_t loader_of(struct clr_runtime *runtime, uint64_t address)
{
	struct coreclr *clr = &self(runtime)->clr;
	struct coreclr_type type;

	if (!coreclr_type_read(clr, address, &type) || !type.is_collectible)
		return 0;
	uint64_t allocator =
		peek_word(clr->memory, type.loader_module + clr->layout.module_allocator);

	/* Only .NET 11 tells where the handle is. */
	for (uint64_t at = 0; at < ALLOCATOR_SEARCHED && !clr->layout.allocator_handle; at += 8)
		if (loader_behind(clr->memory, allocator, at))
			clr->layout.allocator_handle = at;
	return loader_behind(clr->memory, allocator, clr->layout.allocator_handle);
}

static struct clr_thread read_thread(const struct coreclr_runtime *r, uint64_t address)
{
	const struct coreclr *clr = &r->clr;
	const struct coreclr_layout *l = &clr->layout;
	uint64_t allocation = coreclr_allocation_context(clr, address);
	struct clr_thread thread = {
		.id = peek_u32(clr->memory, address + l->thread_id),
		.stack_high = peek_word(clr->memory, address + l->thread_stack_high),
		.stack_low = peek_word(clr->memory, address + l->thread_stack_high + 8),
		.next_object = peek_word(clr->memory, allocation),
		.allocation_limit = peek_word(clr->memory, allocation + 8),
		.address = address,
		.first_frame = peek_word(clr->memory, address + l->thread_frame),
	};

	if (r->stacks.protected_offset)
		thread.first_protected =
			peek_word(clr->memory, address + r->stacks.protected_offset);
	thread.managed_low = coreclr_managed_low(clr, address, thread.stack_high);
	return thread;
}

static void read_roots(struct clr_runtime *runtime, struct clr_roots *roots)
{
	struct coreclr_runtime *r = self(runtime);
	SCOPED(address_list_deinit) address_list threads = { 0 };

	coreclr_statics_locate(&r->statics, &r->clr, roots);
	coreclr_list_threads(&r->clr, &threads);
	VEC_EACH (address, &threads) {
		struct clr_thread thread = read_thread(r, *address);

		/* One that has ended, or not begun, has no id. */
		if (!thread.id || thread.id > INT32_MAX)
			continue;
		VEC_PUSH(&roots->threads, thread);
		coreclr_statics_locate_thread(&r->statics, &r->clr, *address, roots);
	}
}

static void scan_stack(struct clr_runtime *runtime, const struct clr_stack *stack,
		       clr_root_visitor *visit, void *context)
{
	stack_roots_scan(&self(runtime)->stacks, stack, visit, context);
}

static void name_type(struct clr_runtime *runtime, uint64_t type, struct buffer *out)
{
	coreclr_name_type(&self(runtime)->clr, type, out);
}

struct field_relay {
	void (*visit)(void *context, uint32_t offset, const char *name);
	void *context;
};

static void relay_field(void *context, const struct coreclr_field *field)
{
	const struct field_relay *relay = context;

	if (field->is_static || !(field->is_reference || field->is_struct))
		return;
	SCOPED(mem_drop) char *name = mem_strndup(field->name.text, field->name.size);

	relay->visit(relay->context, field->offset + 8, name);
}

static void each_field(struct clr_runtime *runtime, uint64_t address,
		       void (*visit)(void *context, uint32_t offset, const char *name),
		       void *context)
{
	struct coreclr *clr = &self(runtime)->clr;
	struct coreclr_type type;

	if (!coreclr_type_read(clr, address, &type) ||
	    (type.is_array &&
	     !(coreclr_type_read(clr, type.table.parameters, &type) && type.is_struct)))
		return;
	for (size_t depth = 0; depth < MAX_BASE_TYPES; depth++) {
		coreclr_each_field(clr, &type, relay_field,
				   &(struct field_relay){ visit, context });
		if (!coreclr_type_read(clr, type.table.parent, &type))
			break;
	}
}

static void close_runtime(struct clr_runtime *runtime)
{
	stack_roots_deinit(&self(runtime)->stacks);
	coreclr_statics_deinit(&self(runtime)->statics);
	coreclr_deinit(&self(runtime)->clr);
	free(runtime);
}

struct error *coreclr_runtime_open(const struct clr_image *image, unsigned major,
				   struct clr_runtime **runtime_out)
{
	struct coreclr_runtime *r = NEW(struct coreclr_runtime);
	struct error *err = coreclr_init(&r->clr, image, major);

	if (err) {
		close_runtime(&r->base);
		return err;
	}
	r->base = (struct clr_runtime){
		.gc = r->clr.gc,
		.free_type = r->clr.free_type,
		.has_references = TYPE_HAS_REFERENCES,
		.knows_all_fields = true,
		.is_type = is_type,
		.loader_of = loader_of,
		.read_roots = read_roots,
		.name_type = name_type,
		.each_field = each_field,
		.close = close_runtime,
	};
	if (CPU_MACHINE == EM_X86_64) {
		stack_roots_init(&r->stacks, &r->clr);
		r->base.scan_stack = scan_stack;
	}
	coreclr_statics_find(&r->statics, &r->clr, NULL);
	*runtime_out = &r->base;
	return NULL;
}
