/*
 * The layouts are those of stackChunkOop.hpp and stackChunkFrameStream.inline.hpp in openjdk/jdk.
 */
#include "runtime/hotspot/chunks.h"

#include "runtime/clr/peek.h"
#include "runtime/heap_copies.h"
#include "runtime/hotspot/codelet.h"
#include "runtime/hotspot/nmethod.h"
#include "symbols/frame_table.h"

#define CONTINUATION "jdk/internal/vm/Continuation"
#define CHUNK "jdk/internal/vm/StackChunk"
#define MAX_CHUNKS 64
#define ENTRY_WORDS 32 /* above the barrier: a frame's arguments, then the ContinuationEntry */
#define MAX_HEADER 512

/* Below the frame pointer of an interpreted frame, in bytes. */
#define SENDER_SP_SLOT 8
#define METHOD_SLOT 24

void stack_chunks_deinit(struct stack_chunks *chunks)
{
	java_objects_deinit(&chunks->objects);
}

static void set_up(struct stack_chunks *c, struct jvm *jvm)
{
	java_objects_init(&c->objects, jvm);
	c->is_set_up = true;
	c->is_unreadable = c->objects.moves_concurrently || !c->objects.is_paused;
	c->tail = (struct java_field){ CONTINUATION, "tail" };
	c->parent = (struct java_field){ CHUNK, "parent" };
	c->size = (struct java_field){ CHUNK, "size" };
	c->sp = (struct java_field){ CHUNK, "sp" };
	c->bottom = (struct java_field){ CHUNK, "bottom" }; /* from JDK 23; until then argsize */
	c->argsize = (struct java_field){ CHUNK, "argsize" };
}

bool stack_chunks_can_read(struct stack_chunks *chunks, struct jvm *jvm)
{
	if (!chunks->is_set_up)
		set_up(chunks, jvm);
	return !chunks->is_unreadable;
}

static uint64_t link_at(const struct stack_chunks *c, const struct java_field *field)
{
	uint32_t index = field->offset / (c->objects.has_narrow_references ? 4 : 8);

	return index < 64 ? 1ULL << index : 0;
}

/* The JVM's tables do not list these classes. */
bool stack_chunks_learn(struct stack_chunks *chunks, struct jvm *jvm, uint64_t continuation)
{
	struct java_objects *objects = &chunks->objects;

	if (chunks->chunk_class)
		return true;
	uint64_t chunk = java_object_field(objects, jvm, continuation, &chunks->tail);

	if (!java_object_field_address(objects, jvm, chunk, &chunks->parent) ||
	    !java_object_field_address(objects, jvm, chunk, &chunks->size) ||
	    !java_object_field_address(objects, jvm, chunk, &chunks->sp) ||
	    !(java_object_field_address(objects, jvm, chunk, &chunks->bottom) ||
	      java_object_field_address(objects, jvm, chunk, &chunks->argsize)))
		return false;
	uint64_t size_at = vmstructs_find(&jvm->tables, "Klass::_layout_helper");

	chunks->stack_at = jvm_u32(&jvm->memory, chunks->parent.klass + size_at) & ~7U;
	if (chunks->stack_at > MAX_HEADER)
		return false;
	chunks->continuation_class = java_object_type(objects, jvm->memory.process, continuation);
	chunks->chunk_class = java_object_type(objects, jvm->memory.process, chunk);
	return chunks->chunk_class;
}

static void plan(struct stack_chunks *c, struct jvm *jvm, const struct walk *walk,
		 const struct position *at)
{
	uint64_t word;

	for (size_t i = 0; i < ENTRY_WORDS && !c->chunk_class; i++)
		if (walk_peek(walk, at->sp + 8 * i, &word))
			stack_chunks_learn(c, jvm, word);
	if (!c->chunk_class)
		return;
	java_objects_plan(&c->objects, jvm, c->plan);
	c->plan->marker = at->ip;
	heap_plan_add(c->plan,
		      (struct heap_rule){ c->continuation_class, link_at(c, &c->tail),
					  (uint16_t)(c->tail.offset + 16), .is_start = true });
	heap_plan_add(c->plan,
		      (struct heap_rule){ c->chunk_class, link_at(c, &c->parent),
					  (uint16_t)c->stack_at, (uint16_t)c->size.offset });
	heap_plan_start(c->plan, HEAP_MAX_COPIES);
}

/* A walk through the copy of one chunk. Frame pointers in it count words from where they lie. */
struct chunk_walk {
	struct code_sites *sites;
	struct walk *walk;
	const struct process_access *copies;
	uint64_t sp, unextended_sp, end;
};

static uint64_t relative(const struct chunk_walk *w, uint64_t base, uint64_t slot)
{
	return base + 8 * peek_number(w->copies, slot, 8);
}

static bool step_interpreted(struct chunk_walk *w)
{
	struct code_sites *sites = w->sites;
	uint64_t fp = relative(w, w->sp - 16, w->sp - 16), slot = bytecode_slot(&sites->jvm);
	uint64_t bytecode = peek_number(w->copies, fp - slot, 8);
	const struct java_method *method = java_method_at(
		&sites->methods, &sites->jvm, peek_number(w->copies, fp - METHOD_SLOT, 8),
		w->walk->capture->time_ns);

	/* From JDK 24, Object.wait() unmounts a thread inside a native method. */
	if (fp < w->sp || !method ||
	    (method->code_size && bytecode - method->bytecodes >= method->code_size))
		return false;
	code_sites_push_method(sites, w->walk, method,
			       method->code_size ? (int32_t)(bytecode - method->bytecodes) :
						   BCI_NONE,
			       RUNS_INTERPRETED);
	/* The locals of the last frame reach to the end. */
	w->sp = relative(w, fp, fp - slot + 8) + 8 >= w->end ? w->end : fp + 16;
	w->unextended_sp = relative(w, fp, fp - SENDER_SP_SLOT);
	return true;
}

static bool step_compiled(struct chunk_walk *w, struct code_site *site)
{
	struct code_sites *sites = w->sites;
	struct blob blob = *code_site_blob(sites, site);
	uint32_t index = site->blob;

	if (!blob.frame_size)
		return false;
	if (site->is_deopt_handler) {
		uint64_t slot = w->unextended_sp + nmethod_original_pc_offset(&sites->jvm, &blob);

		if (!code_site_at(sites, w->walk, peek_number(w->copies, slot, 8), false, site))
			return false;
	}
	if ((blob.kind == BLOB_COMPILED && !site->is_exact) || site->blob != index)
		return false;
	/* Else it is the stub in which a thread waits for a monitor. */
	if (blob_is_method(&blob))
		code_site_push_frames(sites, w->walk, site);
	w->sp = w->unextended_sp += blob.frame_size;
	w->sp = w->sp + 16 >= w->end ? w->end : w->sp;
	return true;
}

static bool push_chunk(const struct stack_chunks *c, struct chunk_walk *w, uint64_t chunk)
{
	uint64_t stack = chunk + c->stack_at;
	uint64_t bottom = c->bottom.offset ?
				  peek_number(w->copies, chunk + c->bottom.offset, 4) :
				  peek_number(w->copies, chunk + c->size.offset, 4) -
					  peek_number(w->copies, chunk + c->argsize.offset, 4);
	struct code_site site;

	w->sp = w->unextended_sp = stack + 8 * peek_number(w->copies, chunk + c->sp.offset, 4);
	w->end = stack + 8 * bottom;
	while (w->sp < w->end) {
		uint64_t sp = w->sp, ip = cpu_code_address(peek_number(w->copies, sp - 8, 8));

		if (w->walk->frames.count >= STACK_MAX_DEPTH / 2 ||
		    !code_site_at(w->sites, w->walk, ip, false, &site) ||
		    !(code_site_blob(w->sites, &site)->kind == BLOB_INTERPRETER ?
			      step_interpreted(w) :
			      step_compiled(w, &site)) ||
		    w->sp <= sp)
			return false;
	}
	return true;
}

static bool frame_has(const struct walk *walk, size_t index, const char *text)
{
	return strstr(frame_table_get(walk->table, walk->frames.items[index])->name, text);
}

/* While the JVM moves frames, some are in both places. */
static bool is_moving_frames(const struct walk *walk)
{
	for (size_t i = 0; i < walk->frames.count; i++)
		if (frame_has(walk, i, "Continuation.doYield") ||
		    frame_has(walk, i, "FreezeBase") || frame_has(walk, i, "ThawBase"))
			return true;
	return false;
}

bool stack_chunks_push_all(const struct stack_chunks *chunks, struct code_sites *sites,
			   struct walk *walk, const struct process_access *memory,
			   uint64_t continuation)
{
	struct chunk_walk w = { sites, walk, memory };
	uint64_t link = continuation + chunks->tail.offset;
	size_t first = walk->frames.count;

	for (size_t i = 0; i < MAX_CHUNKS; i++) {
		uint64_t chunk = java_reference_at(&chunks->objects, memory, link);

		if (!chunk ||
		    java_object_type(&chunks->objects, memory, chunk) != chunks->chunk_class ||
		    !push_chunk(chunks, &w, chunk))
			break;
		link = chunk + chunks->parent.offset;
	}
	return walk->frames.count > first &&
	       frame_has(walk, walk->frames.count - 1, "jdk.internal.vm.Continuation.enter");
}

bool stack_chunks_push(struct stack_chunks *chunks, struct code_sites *sites, struct walk *walk,
		       const struct position *at)
{
	struct process_access copies = heap_copies_access(walk->capture);
	uint64_t word;

	if (!stack_chunks_can_read(chunks, &sites->jvm) || !chunks->plan)
		return false;
	if (!chunks->chunk_class)
		plan(chunks, &sites->jvm, walk, at);
	for (size_t i = 0; chunks->chunk_class && i < ENTRY_WORDS; i++)
		if (walk_peek(walk, at->sp + 8 * i, &word) &&
		    java_object_type(&chunks->objects, &copies, word) == chunks->continuation_class)
			return !is_moving_frames(walk) &&
			       stack_chunks_push_all(chunks, sites, walk, &copies, word);
	return false;
}
