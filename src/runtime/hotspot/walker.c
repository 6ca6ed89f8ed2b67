#include "runtime/hotspot/walker.h"

#include "runtime/hotspot/callers.h"
#include "runtime/hotspot/chunks.h"
#include "runtime/hotspot/codelet.h"
#include "runtime/hotspot/nmethod.h"
#include "runtime/hotspot/stubs.h"
#include "runtime/hotspot/threads.h"

/* Below these, vague or missing frames are lost in the noise of sampling. */
#define MIN_VAGUE_SAMPLES 10
#define MIN_VAGUE_PERCENT 5

struct hotspot_walker {
	struct runtime_walker base;
	struct loaded_binary libjvm;
	enum jvm_state state;
	char *problem;

	struct code_sites sites;
	struct interpreter interpreter;
	struct stub_names stubs;
	struct java_threads threads;
	struct stack_chunks chunks;
	uint64_t call_return; /* where Java returns to the JVM */
	uint64_t java_caller_sp; /* in this walk, of the last frame that was seen to call Java */
	uint64_t samples, vague_samples, heap_samples;
};

static void open_jvm(struct hotspot_walker *w)
{
	struct jvm *jvm = &w->sites.jvm;

	w->state = jvm_open(jvm, &w->libjvm, &w->problem);
	if (w->state != JVM_READY)
		return;
	w->call_return = jvm_word(&jvm->memory, jvm->layout.stub.call_return);
	if (!blobs_init(&w->sites.blobs, jvm) || !blobs_cover(&w->sites.blobs, w->call_return)) {
		w->problem = mem_strdup("its layout is unknown: the code cache is not where its "
					"VMStructs tables say");
		w->state = JVM_UNREADABLE;
	}
}

/* Whether the JVM can be read as it was at @time_ns or later. */
static bool catch_up(struct hotspot_walker *w, uint64_t time_ns)
{
	if (w->state == JVM_STARTING && time_ns > w->sites.jvm.memory.since_ns)
		open_jvm(w);
	if (w->state == JVM_READY)
		jvm_catch_up(&w->sites.jvm, time_ns);
	return w->state == JVM_READY;
}

static enum step go_to(struct walk *walk, const struct position *caller)
{
	walk_return(walk, caller->ip, caller->sp, caller->fp);
	return STEP_CALLER;
}

static enum step leave_java(struct hotspot_walker *w, struct walk *walk,
			    const struct position *caller)
{
	w->java_caller_sp = caller->sp;
	return go_to(walk, caller);
}

static enum step step_interpreted(struct hotspot_walker *w, struct walk *walk, struct position *at)
{
	struct code_sites *sites = &w->sites;
	struct interpreted_frame frame;

	if (walk->is_interrupted ? !interpreter_top_frame(&w->interpreter, sites, walk, &frame) :
				   (!at->fp && !callers_find_frame_pointer(sites, walk, at)) ||
					   !interpreter_frame(sites, walk, at, &frame))
		return STEP_LOST;
	if (frame.method)
		code_sites_push_method(sites, walk,
				       java_method_at(&sites->methods, &sites->jvm, frame.method,
						      walk->capture->time_ns),
				       frame.bci, RUNS_INTERPRETED);
	return frame.caller.sp >= at->sp && callers_accept(sites, walk, &frame.caller) ?
		       leave_java(w, walk, &frame.caller) :
		       STEP_LOST;
}

/* Replace @site with the place that the frame had reached when its code was thrown away. */
static bool undo_deoptimization(struct code_sites *sites, struct walk *walk, uint64_t sp,
				struct code_site *site)
{
	uint32_t blob = site->blob;
	uint64_t ip;

	return walk_read(walk,
			 sp + nmethod_original_pc_offset(&sites->jvm, code_site_blob(sites, site)),
			 &ip) &&
	       code_site_at(sites, walk, ip, false, site) && site->blob == blob;
}

static enum step step_method(struct hotspot_walker *w, struct walk *walk, struct code_site *site,
			     const struct position *at)
{
	struct code_sites *sites = &w->sites;
	struct position caller;

	if (site->is_deopt_handler && !undo_deoptimization(sites, walk, at->sp, site))
		return STEP_LOST;
	if (!site->is_interrupted && !site->is_exact && !site->follows_call)
		return STEP_LOST;

	enum callee callee = at->sp == w->java_caller_sp ? CALLEE_JAVA : CALLEE_OTHER;
	bool has_caller = caller_of_method(sites, walk, site, at, callee, &caller);

	/* Code that we see only now, and that does not fit, may have replaced other code. */
	if (!has_caller && !walk->ran_out &&
	    code_site_blob(sites, site)->found_ns > walk->capture->time_ns)
		return STEP_LOST;
	code_site_push_frames(sites, walk, site);
	w->vague_samples += site->is_vague;
	return has_caller ? leave_java(w, walk, &caller) : STEP_LOST;
}

/* The first Java frame of a thread is its root: only the JVM's start-up code lies beyond. */
static enum step step_java_call(struct hotspot_walker *w, struct walk *walk,
				const struct position *at)
{
	__auto_type layout = &w->sites.jvm.layout.stub;
	struct position caller = { .sp = at->fp + 16 };
	uint64_t wrapper, earlier_java_frame;

	if (at->fp < at->sp || !walk_read(walk, at->fp - hotspot_abi.call_wrapper_slot, &wrapper) ||
	    wrapper < caller.sp ||
	    !walk_read(walk, wrapper + layout->wrapper_anchor + layout->anchor_sp,
		       &earlier_java_frame))
		return STEP_LOST;
	if (!earlier_java_frame)
		return STEP_ROOT;
	return walk_read(walk, at->fp, &caller.fp) &&
			       walk_read_return(walk, at->fp + 8, &caller.ip) ?
		       go_to(walk, &caller) :
		       STEP_LOST;
}

static enum step step_barrier(struct hotspot_walker *w, struct walk *walk,
			      const struct position *at)
{
	static const struct frame_text gap = { .kind = FRAME_LABEL,
					       .name = "[frames on the heap]" };
	struct position caller;

	if (!stack_chunks_push(&w->chunks, &w->sites, walk, at)) {
		walk_push(walk, walk_intern(walk, &gap));
		w->heap_samples++;
	}
	return caller_of_barrier(&w->sites, walk, at, &caller) ? go_to(walk, &caller) : STEP_LOST;
}

static enum step step_stub(struct hotspot_walker *w, struct walk *walk,
			   const struct code_site *site, const struct position *at)
{
	struct position caller;

	stub_names_push(&w->stubs, &w->sites, walk, site);
	return caller_of_stub(&w->sites, walk, site, at, &caller) ? go_to(walk, &caller) :
								    STEP_LOST;
}

static enum step step(struct runtime_walker *self, struct walk *walk)
{
	struct hotspot_walker *w = (struct hotspot_walker *)self;
	const struct registers *r = &walk->registers;
	struct position at = { r->value[CPU_IP], r->value[CPU_SP],
			       r->known & REGISTER_BIT(CPU_FP) ? r->value[CPU_FP] : 0 };
	struct code_site site;

	if (!catch_up(w, walk->capture->time_ns))
		return STEP_NOT_MINE;
	if (walk->is_interrupted && at.sp == walk->capture->registers.value[CPU_SP]) {
		w->samples++;
		w->java_caller_sp = 0;
		code_sites_trim(&w->sites);
	}
	if (!blobs_cover(&w->sites.blobs, at.ip))
		return STEP_NOT_MINE;
	if (at.ip == w->call_return)
		return step_java_call(w, walk, &at);
	if (!code_site_at(&w->sites, walk, at.ip, walk->is_interrupted, &site))
		return STEP_LOST;
	switch (code_site_blob(&w->sites, &site)->kind) {
	case BLOB_INTERPRETER:
		return step_interpreted(w, walk, &at);
	case BLOB_COMPILED:
	case BLOB_NATIVE:
		return step_method(w, walk, &site, &at);
	default:
		return site.is_barrier ? step_barrier(w, walk, &at) :
					 step_stub(w, walk, &site, &at);
	}
}

static bool resume(struct runtime_walker *self, struct walk *walk, uint64_t start, uint64_t end)
{
	struct hotspot_walker *w = (struct hotspot_walker *)self;
	struct position found;

	return w->state == JVM_READY &&
	       callers_find_native_method(&w->sites, walk, start, end, &found) &&
	       go_to(walk, &found) == STEP_CALLER;
}

static void plan_copies(struct runtime_walker *self, struct heap_plan *plan)
{
	((struct hotspot_walker *)self)->chunks.plan = plan;
}

static const char *thread_name(struct runtime_walker *self, uint32_t tid, const char *kernel_name)
{
	struct hotspot_walker *w = (struct hotspot_walker *)self;

	if (w->state != JVM_READY)
		return NULL;
	return java_threads_name(&w->threads, &w->sites.jvm, tid, kernel_name);
}

static char *describe_unreadable(const char *reason)
{
	return mem_printf(
		"Java frames have no names but a perf map's, since the JVM cannot be read: %s",
		reason);
}

static bool is_notable(const struct hotspot_walker *w, uint64_t samples)
{
	return samples >= MIN_VAGUE_SAMPLES && 100 * samples >= MIN_VAGUE_PERCENT * w->samples;
}

static char *warning(struct runtime_walker *self)
{
	const struct hotspot_walker *w = (struct hotspot_walker *)self;

	if (w->state == JVM_UNREADABLE)
		return describe_unreadable(w->problem);
	if ((!w->chunks.plan || w->chunks.is_unreadable) && is_notable(w, w->heap_samples))
		return mem_printf("[frames on the heap] stands for the outer callers of virtual "
				  "threads; %s has them",
				  w->chunks.is_unreadable ?
					  "with this collector, only --engine jfr" :
					  "--async");
	if (!is_notable(w, w->vague_samples))
		return NULL;
	return mem_strdup(
		"frames such as [A or B] list the inlined methods that a sample may be in, since the "
		"JVM did not record which; to tell them apart, use --precise, or start the JVM "
		"with -XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints");
}

static void destroy(struct runtime_walker *self)
{
	struct hotspot_walker *w = (struct hotspot_walker *)self;

	stack_chunks_deinit(&w->chunks);
	java_threads_deinit(&w->threads);
	stub_names_deinit(&w->stubs);
	interpreter_deinit(&w->interpreter);
	code_sites_deinit(&w->sites);
	free(w->problem);
	free(w);
}

struct runtime_walker *hotspot_walker_create(const struct walker_input *input, char **problem_out)
{
	if (!input->library.binary) {
		*problem_out = describe_unreadable("its libjvm.so cannot be opened");
		return NULL;
	}
	struct hotspot_walker *w = NEW(struct hotspot_walker);

	w->base = (struct runtime_walker){ .step = step,
					   .resume = resume,
					   .plan_copies = plan_copies,
					   .thread_name = thread_name,
					   .warning = warning,
					   .destroy = destroy };
	w->libjvm = input->library;
	w->stubs.libjvm = &w->libjvm;
	w->sites.jvm.memory.process = input->process;
	open_jvm(w);
	if (w->state != JVM_UNREADABLE)
		return &w->base;
	*problem_out = describe_unreadable(w->problem);
	destroy(&w->base);
	return NULL;
}
