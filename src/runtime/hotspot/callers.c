#include "runtime/hotspot/callers.h"

#include "runtime/hotspot/codelet.h"
#include "runtime/hotspot/nmethod.h"

#define MAX_PUSHED (4 * KIB) /* all the vector registers, and then some */
#define PROOF_DEPTH 3
#define MAX_LEFTOVERS 16
#define CONTINUATION_ENTRY_SIZE 48 /* at least */

static bool peek_return(const struct walk *walk, uint64_t slot, uint64_t *ip_out)
{
	if (!walk_peek(walk, slot, ip_out))
		return false;
	*ip_out = cpu_code_address(*ip_out);
	return true;
}

/* The caller whose return address is at @slot, and whose frame pointer was saved below that. */
static bool saved_caller(struct walk *walk, uint64_t slot, struct position *caller_out)
{
	caller_out->sp = slot + 8;
	return walk_read_return(walk, slot, &caller_out->ip) &&
	       walk_read(walk, slot - 8, &caller_out->fp);
}

static bool can_return_to(const struct code_site *site, enum blob_kind kind, enum callee callee)
{
	if (kind == BLOB_COMPILED)
		return site->is_exact || site->is_deopt_handler ||
		       (callee == CALLEE_OTHER && site->follows_call);
	/*
	 * The interpreter calls Java by pushing an address and jumping, so check its frame instead.
	 */
	return kind == BLOB_INTERPRETER || site->follows_call || site->is_barrier;
}

/* Whether the call that returns to @site goes to some other method than that of blob @callee. */
static bool calls_another(struct code_sites *sites, const struct walk *walk,
			  const struct code_site *site, uint32_t callee)
{
	struct jvm *jvm = &sites->jvm;

	if (callee == IDMAP_NONE || !site->is_exact ||
	    blob_has(&sites->blobs.list.items[callee], site->call_target))
		return false;

	/* Calls are patched as code is recompiled. */
	uint64_t target = shape_call_target(&jvm->memory, site->address);
	uint32_t other = blobs_find(&sites->blobs, jvm, target, walk->capture->time_ns);
	const struct blob *blobs = sites->blobs.list.items;

	return other != IDMAP_NONE && blobs[other].kind == BLOB_COMPILED &&
	       nmethod_method(jvm, &blobs[other]) != nmethod_method(jvm, &blobs[callee]);
}

/*
 * Whether the next @depth frames from @at are valid; those beyond the copy count as valid. @method
 * is the blob that @at is thought to have called, or IDMAP_NONE.
 */
static bool frames_are_valid(struct code_sites *sites, struct walk *walk, struct position at,
			     enum callee callee, uint32_t method, int depth)
{
	for (int i = 0; i < depth; i++, callee = CALLEE_JAVA) {
		struct interpreted_frame frame;
		struct code_site site;

		if (!code_site_at(sites, walk, at.ip, false, &site))
			return false;

		struct blob blob = *code_site_blob(sites, &site);

		if (!can_return_to(&site, blob.kind, callee) ||
		    calls_another(sites, walk, &site, method))
			return false;
		method = blob_is_method(&blob) ? site.blob : IDMAP_NONE;
		if (blob.kind == BLOB_INTERPRETER) {
			if (!interpreter_frame(sites, walk, &at, &frame))
				return walk->ran_out;
			at = frame.caller;
		} else if (!blob_is_method(&blob) || !blob.frame_size ||
			   !saved_caller(walk, at.sp + site.pushed + blob.frame_size - 8, &at)) {
			break;
		}
	}
	return true;
}

bool callers_accept(struct code_sites *sites, struct walk *walk, const struct position *at)
{
	return frames_are_valid(sites, walk, *at, CALLEE_JAVA, IDMAP_NONE, 1);
}

/* A search for the caller of one frame. */
struct search {
	struct code_sites *sites;
	struct walk *walk;
	const struct position *at;
	enum callee callee;
	uint32_t method; /* the frame's blob if it is a method; else IDMAP_NONE */
	int depth; /* how many frames must be valid */
	struct position *found;
};

static bool try_position(const struct search *s, struct position caller)
{
	struct walk scratch = *s->walk;

	scratch.ran_out = false;
	if (caller.sp < s->at->sp ||
	    !frames_are_valid(s->sites, &scratch, caller, s->callee, s->method, s->depth))
		return false;
	*s->found = caller;
	return true;
}

/*
 * The caller if the stack pointer was @sp just after its call, and the frame pointer is still its.
 */
static bool bare_caller(const struct search *s, uint64_t sp, struct position *caller_out)
{
	*caller_out = (struct position){ .sp = sp + CPU_CALL_PUSHES, .fp = s->at->fp };
	return walk_bare_return(s->walk, sp, &caller_out->ip);
}

/* As saved_caller(), but only a peek. */
static bool linked_caller(const struct search *s, uint64_t slot, struct position *caller_out)
{
	caller_out->sp = slot + 8;
	return peek_return(s->walk, slot, &caller_out->ip) &&
	       walk_peek(s->walk, slot - 8, &caller_out->fp);
}

static bool try_bare(const struct search *s, uint64_t sp)
{
	struct position caller;

	return bare_caller(s, sp, &caller) && try_position(s, caller);
}

static bool try_saved(const struct search *s, uint64_t slot)
{
	struct position caller;

	return linked_caller(s, slot, &caller) && try_position(s, caller);
}

static bool try_shape(const struct search *s, enum shape shape, uint32_t frame_size)
{
	uint64_t sp = s->at->sp;

	if (shape == SHAPE_BARE)
		return try_bare(s, sp);
	if (shape == SHAPE_PUSHED)
		return try_saved(s, sp + 8);
	return frame_size && (shape == SHAPE_FULL ? try_saved(s, sp + frame_size - 8) :
						    try_bare(s, sp + frame_size - CPU_CALL_PUSHES));
}

/* The slot of the return address if the frame pointer may be this frame's own; or 0. */
static uint64_t slot_by_frame_pointer(const struct search *s)
{
	struct walk scratch = *s->walk;
	struct interpreted_frame frame;
	uint64_t fp = s->at->fp;

	if (fp % 8 || fp - s->at->sp >= MAX_PUSHED ||
	    interpreter_frame(s->sites, &scratch, s->at, &frame))
		return 0;
	return fp + 8;
}

bool caller_of_method(struct code_sites *sites, struct walk *walk, const struct code_site *site,
		      const struct position *at, enum callee callee, struct position *caller_out)
{
	struct search s = { sites, walk, at, CALLEE_JAVA, site->blob, PROOF_DEPTH, caller_out };
	uint32_t size = code_site_blob(sites, site)->frame_size;
	bool is_native = code_site_blob(sites, site)->kind == BLOB_NATIVE;
	uint64_t slot = at->sp + size - 8, word;

	if (!size) /* it links a method handle, and only jumps on */
		return try_bare(&s, at->sp);
	if (callee == CALLEE_JAVA)
		return saved_caller(walk, slot, caller_out) &&
		       callers_accept(sites, walk, caller_out);
	if (try_shape(&s, site->shape, size + site->pushed))
		return true;
	/* As in the code that a check for a safepoint jumps to, once the frame is gone. */
	if (!CPU_CALL_PUSHES && try_bare(&s, at->sp))
		return true;
	if (!walk_read_return(walk, slot, &word))
		return false;
	if (is_native && try_saved(&s, slot_by_frame_pointer(&s)))
		return true;

	/*
	 * Barriers and intrinsics push more for a while. But an address in the code cache may be
	 * the true one, into code that has been freed: to search past it would skip frames.
	 */
	for (uint64_t end = slot + MAX_PUSHED; slot < end && !blobs_cover(&sites->blobs, word);)
		if (!peek_return(walk, slot += 8, &word))
			return false;
	return try_saved(&s, slot);
}

static bool try_call(const struct search *s, struct position caller, const struct blob *blob)
{
	struct code_site site;

	return code_site_at(s->sites, s->walk, caller.ip, false, &site) &&
	       blob_has(blob, site.call_target) && try_position(s, caller);
}

/* A call to @blob that returns to one of the slots up to @last. */
static bool try_calls(const struct search *s, const struct blob *blob, uint64_t last)
{
	struct position caller;

	for (uint64_t slot = s->at->sp; slot <= last; slot += 8)
		if ((bare_caller(s, slot, &caller) && try_call(s, caller, blob)) ||
		    (linked_caller(s, slot, &caller) && try_call(s, caller, blob)))
			return true;
	return false;
}

static bool try_adapter(const struct search *s)
{
	struct position callers[MAX_ADAPTER_CALLERS];
	size_t count = adapter_callers(&s->sites->jvm, s->walk, s->at, callers);

	for (size_t i = 0; i < count; i++)
		if (try_position(s, callers[i]))
			return true;
	return false;
}

/* The JVM calls some stubs itself, and native code calls Java through others. */
static bool try_native(const struct search *s, uint64_t slot, bool is_saved)
{
	struct position caller;

	if (!(is_saved ? linked_caller : bare_caller)(s, slot, &caller) ||
	    blobs_cover(&s->sites->blobs, caller.ip) || !walk_follows_call(s->walk, caller.ip))
		return false;
	*s->found = caller;
	return true;
}

bool caller_of_stub(struct code_sites *sites, struct walk *walk, const struct code_site *site,
		    const struct position *at, struct position *caller_out)
{
	struct search s = { sites, walk, at, CALLEE_OTHER, IDMAP_NONE, PROOF_DEPTH, caller_out };
	struct blob blob = *code_site_blob(sites, site);
	struct position caller;
	uint64_t linked = slot_by_frame_pointer(&s);
	/* The barrier at a method's entry pushes a word before it links its frame. */
	uint64_t last = linked ? linked + 8 : at->sp + MAX_PUSHED;

	if (site->is_interrupted && blob.kind == BLOB_DISPATCH)
		return try_bare(&s, at->sp) || try_saved(&s, at->sp + 8) ||
		       try_bare(&s, at->sp + 8);
	if (blob.kind == BLOB_ADAPTER && try_adapter(&s))
		return true;
	if (try_shape(&s, site->shape, blob.frame_size))
		return true;
	if (site->shape != SHAPE_FULL &&
	    try_native(&s, at->sp + (site->shape == SHAPE_PUSHED ? 8 : 0),
		       !CPU_CALL_PUSHES && site->shape == SHAPE_PUSHED))
		return true;

	/* A frameless stub keeps the caller's frame pointer, so a call to it is better evidence. */
	if (linked_caller(&s, linked, &caller) && try_call(&s, caller, &blob))
		return true;
	if (try_calls(&s, &blob, last))
		return true;
	s.depth = 1; /* the caller may have pushed arguments or registers */
	if (try_calls(&s, &blob, last))
		return true;

	/* It was jumped to, or called through a register. It may have aligned the stack since. */
	s.depth = PROOF_DEPTH;
	return try_bare(&s, at->sp) || try_bare(&s, at->sp + 8) || try_saved(&s, linked) ||
	       try_native(&s, linked, true) ||
	       (site->is_interrupted && try_native(&s, at->sp, false));
}

bool caller_of_barrier(struct code_sites *sites, struct walk *walk, const struct position *at,
		       struct position *caller_out)
{
	struct search s = { sites, walk, at, CALLEE_JAVA, IDMAP_NONE, PROOF_DEPTH, caller_out };

	/* The frame's arguments come first, and then the ContinuationEntry. */
	for (uint64_t offset = CONTINUATION_ENTRY_SIZE;
	     offset < MAX_PUSHED && walk_read(walk, at->sp + offset, &(uint64_t){ 0 }); offset += 8)
		if (try_saved(&s, at->sp + offset))
			return true;
	return false;
}

bool callers_find_frame_pointer(struct code_sites *sites, struct walk *walk, struct position *at)
{
	struct search s = { sites, walk, at, CALLEE_OTHER, IDMAP_NONE, PROOF_DEPTH, at };

	for (uint64_t fp = at->sp;
	     fp - at->sp < MAX_PUSHED && walk_read(walk, fp + 8, &(uint64_t){ 0 }); fp += 8)
		if (try_position(&s, (struct position){ at->ip, at->sp, fp }))
			return true;
	return false;
}

static bool is_native_method(struct code_sites *sites, struct walk *walk, struct position *at)
{
	struct walk scratch = *walk;
	struct interpreted_frame frame;
	struct code_site site;

	if (!code_site_at(sites, walk, at->ip, false, &site) || !site.follows_call)
		return false;

	enum blob_kind kind = code_site_blob(sites, &site)->kind;

	if (kind != BLOB_INTERPRETER)
		return kind == BLOB_NATIVE;
	return callers_find_frame_pointer(sites, &scratch, at) &&
	       interpreter_frame(sites, &scratch, at, &frame) && frame.bci == BCI_NONE;
}

bool callers_find_native_method(struct code_sites *sites, struct walk *walk, uint64_t start,
				uint64_t end, struct position *found_out)
{
	struct position at = { .sp = start + 8 };

	/*
	 * Native frames hold stale return addresses, so the whole rest of the stack must be valid.
	 */
	for (int tries = 0;
	     tries < MAX_LEFTOVERS && at.sp <= end && peek_return(walk, at.sp - 8, &at.ip);
	     at.sp += 8) {
		struct walk scratch = *walk;

		scratch.ran_out = false;
		at.fp = 0;
		if (!is_native_method(sites, walk, &at))
			continue;
		if (frames_are_valid(sites, &scratch, at, CALLEE_OTHER, IDMAP_NONE,
				     STACK_MAX_DEPTH)) {
			*found_out = at;
			return true;
		}
		tries++;
	}
	return false;
}
