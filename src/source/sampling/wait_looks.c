#include "source/sampling/wait_looks.h"

#include "base/wait.h"
#include "protocol/wait_events.h"
#include "runtime/clr/locks.h"
#include "runtime/purposes.h"
#include "runtime/runtime_image.h"
#include "source/sampling/await_look.h"
#include "source/sampling/sampler.h"
#include "source/sampling/sleeper.h"
#include "target/threads.h"

#define SNAPSHOT_PAUSE_NS (450 * NS_PER_MS)
#define RECORDING_PAUSE_NS (200 * NS_PER_MS) /* at each end */
#define AWAITS_TIMEOUT_NS (5 * NS_PER_S)

/* By then the agent has sent the stacks of the sleeping threads. */
#define FIRST_LOOK_NS (300 * NS_PER_MS)
#define BRIEF_LOOK_NS (100 * NS_PER_MS)
#define BRIEF_LOOK_REST 200 /* times as long as one took */
#define MAX_BRIEF_WAITERS 16
#define STACK_COPY (64 * KIB)
#define LOCK_ATTEMPTS 3

/* Its strings are those of ->strings, and the stacks of its awaits those of ->awaits. */
struct look {
	struct wait_snapshot snapshot;
	id_list unproven; /* threads whose waits count only if their stacks bear them out */
};

struct wait_looks {
	struct sampler *sampler;
	const struct process *process;
	VEC(struct look) pending;
	struct strtab strings;
	uint64_t due_ns;
	bool has_first;

	bool has_tried, is_readable;
	uint32_t problem; /* why it is not */
	struct runtime_image runtime;
	struct coreclr clr;
	struct clr_locks locks;
	struct clr_async async;
	struct clr_awaits awaits;
	struct pdb_files pdbs;
	struct async_frames frames;
	struct idmap inner_tids;
	VEC(struct sampled_thread *) threads; /* by ->inner_tids, as of the last listing */
	struct buffer scratch;
};

static bool wants_owners(const struct recording *recording)
{
	return (recording_wants(recording, SAMPLE_LOCK) || recording->wants_summary_events) &&
	       !recording->segments && !recording->shows_live;
}

struct wait_looks *wait_looks_create(struct sampler *sampler, const struct process *process)
{
	if (!process->runtime.is_managed ||
	    !(sampler->recording->wants_waits || wants_owners(sampler->recording)))
		return NULL;
	struct wait_looks *w = NEW(struct wait_looks);

	*w = (struct wait_looks){
		sampler,
		process,
		.locks = { &w->clr, &w->runtime.view.mappings },
		.async = { &w->clr, &w->runtime.view.live },
		.awaits = { &w->async, { &w->async } },
		.pdbs = { &w->runtime.view.live, sampler->recording->symbols },
		.frames = { &w->clr, process->target, &w->pdbs, &sampler->table },
	};
	return w;
}

static void look_deinit(struct look *look)
{
	wait_snapshot_deinit(&look->snapshot);
	id_list_deinit(&look->unproven);
}

void wait_looks_destroy(struct wait_looks *looks)
{
	if (!looks)
		return;
	VEC_EACH (look, &looks->pending)
		look_deinit(look);
	free(looks->pending.items);
	strtab_deinit(&looks->strings);
	async_frames_deinit(&looks->frames);
	pdb_files_deinit(&looks->pdbs);
	clr_awaits_deinit(&looks->awaits);
	clr_async_deinit(&looks->async);
	clr_locks_deinit(&looks->locks);
	coreclr_deinit(&looks->clr);
	runtime_image_deinit(&looks->runtime);
	idmap_deinit(&looks->inner_tids);
	free(looks->threads.items);
	buffer_deinit(&looks->scratch);
	free(looks);
}

static uint32_t string(struct wait_looks *w, const char *text)
{
	return text ? strtab_intern(&w->strings, text, strlen(text)) : 0;
}

static struct error *open_runtime(struct wait_looks *w)
{
	const struct process *process = w->process;
	const struct target *target = process->target;
	struct sampled_process *sampled =
		thread_table_process(&w->sampler->thread_table, target->pid);

	if (process->runtime.has_jvm_attach)
		return error_create(ERROR_UNSUPPORTED,
				    "a JVM tells them only in a thread dump, to the jcmd engine");
	if (!process->runtime.open_clr || !process->runtime.reports_jit_code)
		return error_create(ERROR_UNSUPPORTED, "they cannot be read from %s",
				    process->runtime.name);
	/* The first read opens the memory, in whichever way the engine can. */
	process_read(&sampled->access, 0, &(char){ 0 }, 1);
	if (sampled->memory_fd < 0)
		return error_create(ERROR_UNSUPPORTED, "the process's memory cannot be read");
	TRY(runtime_image_init(&w->runtime, process, sampled->memory_fd));
	return coreclr_init(&w->clr, &w->runtime.image, w->runtime.major);
}

static bool is_readable(struct wait_looks *w)
{
	if (!w->has_tried) {
		struct error *err = open_runtime(w);

		w->has_tried = true;
		w->is_readable = !err;
		w->problem = err ? string(w, err->message) : 0;
		error_destroy(err);
	}
	return w->is_readable;
}

/* Once it has ended, the descriptor of its memory is closed. */
static bool is_alive(const struct wait_looks *w)
{
	return thread_table_process(&w->sampler->thread_table, w->process->target->pid) &&
	       target_is_alive(w->process->target);
}

void wait_looks_read_awaits(struct wait_looks *looks)
{
	const struct recording *recording = looks ? looks->sampler->recording : NULL;

	if (!looks || !recording->wants_waits || !is_alive(looks))
		return;
	struct wait_snapshot snapshot = { 0 };
	struct await_look look = { 0 };

	if (is_readable(looks))
		look = await_look_take(&looks->awaits, looks->process->target,
				       recording->is_snapshot ? SNAPSHOT_PAUSE_NS :
								RECORDING_PAUSE_NS,
				       AWAITS_TIMEOUT_NS);
	if (look.is_read && !look.gap && looks->awaits.scan.runtime_async_tasks)
		look.gap = "methods that were compiled as runtime async, as .NET 11's own are, "
			   "are left out";
	snapshot.time_ns = wait_now_ns();
	snapshot.pause_ns = look.pause_ns;
	snapshot.gaps[WAITS_AWAITS] = looks->problem ?: string(looks, look.gap);
	if (look.is_read) {
		snapshot.parts = 1U << WAITS_AWAITS;
		clr_awaits_group(&looks->awaits, &looks->frames);
		VEC_EACH (group, &looks->awaits.groups)
			VEC_PUSH(&snapshot.awaiting,
				 (struct await_group){ group->stack, string(looks, group->label),
						       group->count, group->lasting });
	}
	VEC_PUSH(&looks->pending, (struct look){ snapshot });
}

static void list_threads(struct wait_looks *w)
{
	idmap_deinit(&w->inner_tids);
	w->threads.count = 0;
	VEC_EACH (thread, &w->sampler->thread_table.threads)
		if (*thread && (*thread)->process->pid == w->process->target->pid)
			*IDMAP_ITEM(&w->inner_tids, &w->threads, (*thread)->file.tid) = *thread;
}

static struct sampled_thread *thread_of(const struct wait_looks *w, uint64_t tid)
{
	struct sampled_thread **thread = IDMAP_LOOKUP(&w->inner_tids, &w->threads, tid);

	return thread ? *thread : NULL;
}

/* 0 unless the thread is asleep. */
static uint64_t sleeping_switches(struct wait_looks *w, uint64_t tid)
{
	const struct sampled_thread *thread = thread_of(w, tid);

	return thread ? thread_sleeping_switches(w->process->target, thread->tid, &w->scratch) : 0;
}

static uint64_t heap_fingerprint(const struct wait_looks *w)
{
	struct gc_regions regions = { 0 };
	bool is_read = gc_read_regions(&w->clr.gc, &regions);

	free(regions.list.items);
	return is_read ? regions.fingerprint : 0;
}

struct lock_reading {
	struct wait_looks *looks;
	struct look *look;
	struct clr_lock_waits waits;
	struct idmap tids; /* of the snapshot's threads */
	id_list lock_names;
};

static struct wait_thread *add_thread(struct lock_reading *r, uint64_t tid)
{
	struct wait_thread *thread = IDMAP_ITEM(&r->tids, &r->look->snapshot.threads, tid);

	if (!thread->tid)
		*thread = (struct wait_thread){ tid, .switches = sleeping_switches(r->looks, tid) };
	return thread;
}

static void add_involved(struct lock_reading *r, size_t max_waits)
{
	r->waits.list.count = MIN(r->waits.list.count, max_waits);
	VEC_EACH (wait, &r->waits.list) {
		add_thread(r, wait->tid);
		for (size_t i = 0; i < wait->owner_count; i++)
			add_thread(r, r->waits.owners.items[wait->first_owner + i]);
	}
}

/* A wall-clock recording has the stacks of sleeping threads anyway. */
static void capture_stack(struct wait_looks *w, uint64_t tid, uint64_t time_ns)
{
	struct sampled_thread *thread = thread_of(w, tid);
	struct capture capture = { .time_ns = time_ns };

	if (!thread || w->sampler->recording->kind == SAMPLE_WALL)
		return;
	if (!sleeper_capture(thread->process, thread->tid, STACK_COPY, &w->scratch, &capture))
		capture = (struct capture){ .time_ns = time_ns };
	sampler_will_wait(w->sampler, thread, &capture);
}

/* Readers and writers of one lock wait for different owners, so each way counts as a lock. */
static void add_wait(struct lock_reading *r, const struct clr_lock_wait *wait, struct idmap *locks)
{
	struct wait_looks *w = r->looks;
	struct wait_thread *thread = add_thread(r, wait->tid);
	const struct sampled_thread *sampled = thread_of(w, wait->tid);
	size_t known = locks->keys.count;
	uint64_t key = wait->object | wait->kind;

	/* One that upgrades its own lock does not wait for itself, as the other writers do. */
	if (wait->kind == CLR_WRITE_LOCK)
		key ^= (uint64_t)wait->owner_count << 48;
	thread->lock = idmap_intern(locks, key) + 1;
	for (size_t i = 0; thread->lock > known && i < wait->owner_count; i++)
		VEC_PUSH(&r->look->snapshot.owners,
			 (struct lock_owner){ thread->lock,
					      r->waits.owners.items[wait->first_owner + i] });
	if (thread->lock > known) {
		w->scratch.size = 0;
		clr_locks_name(&w->locks, wait, &w->scratch);
		VEC_PUSH(&r->lock_names, string(w, buffer_text(&w->scratch)));
	}
	thread->lock_name = r->lock_names.items[thread->lock - 1];
	thread->flags |= wait->is_timed ? WAIT_TIMED : 0;
	if (!clr_lock_is_reader_writer(wait->kind))
		return;
	VEC_PUSH(&r->look->unproven, (uint32_t)wait->tid);
	if (sampled && thread_sleep_is_timed(w->process->target, sampled->tid, &w->scratch))
		thread->flags |= WAIT_TIMED;
}

/*
 * The first reading tells which threads matter. Those that sleep from before the second one until
 * after it cannot have taken or left a lock, so a cycle among them is a real one.
 */
static bool read_locks(struct wait_looks *w, struct look *look, bool is_brief, uint64_t time_ns)
{
	struct lock_reading r = { w, look };
	SCOPED(idmap_deinit) struct idmap locks = { 0 };
	size_t max_waits = is_brief ? MAX_BRIEF_WAITERS : SIZE_MAX;
	uint64_t fingerprint = 0;

	clr_locks_read(&w->locks, !is_brief, &r.waits);
	if (r.waits.list.count) {
		sampler_adopt_threads(w->sampler);
		list_threads(w);
		add_involved(&r, max_waits);
		fingerprint = is_brief ? 0 : heap_fingerprint(w);
		clr_locks_read(&w->locks, !is_brief, &r.waits);
	}
	size_t known = look->snapshot.threads.count;

	add_involved(&r, max_waits);
	VEC_EACH (thread, &look->snapshot.threads) {
		bool is_new = thread >= look->snapshot.threads.items + known;

		if (!is_new && thread->switches)
			capture_stack(w, thread->tid, time_ns);
		if (is_new || !thread->switches ||
		    thread->switches != sleeping_switches(w, thread->tid))
			thread->flags = WAIT_RUNNING;
	}
	VEC_EACH (wait, &r.waits.list)
		if (!(add_thread(&r, wait->tid)->flags & WAIT_RUNNING))
			add_wait(&r, wait, &locks);
	bool is_sound = is_brief || !known || fingerprint == heap_fingerprint(w);

	clr_lock_waits_deinit(&r.waits);
	idmap_deinit(&r.tids);
	id_list_deinit(&r.lock_names);
	return is_sound;
}

/* Whether it is blocked is up to its stack. */
static void add_finalizer(struct wait_looks *w, struct look *look, uint64_t time_ns)
{
	list_threads(w);
	VEC_EACH (each, &w->threads) {
		uint64_t tid = (*each)->file.tid;
		struct wait_thread *listed = NULL;

		if (!runtime_is_finalizer_thread((*each)->name))
			continue;
		look->snapshot.parts |= 1U << WAITS_FINALIZER;
		uint64_t switches = sleeping_switches(w, tid);

		VEC_EACH (thread, &look->snapshot.threads)
			listed = thread->tid == tid ? thread : listed;
		if (listed && switches) {
			listed->flags |= WAIT_FINALIZER;
		} else if (switches) {
			capture_stack(w, tid, time_ns);
			VEC_PUSH(&look->snapshot.threads,
				 (struct wait_thread){ tid, .flags = WAIT_FINALIZER,
						       .switches = switches });
		}
	}
	if (!wait_snapshot_has(&look->snapshot, WAITS_FINALIZER))
		look->snapshot.gaps[WAITS_FINALIZER] =
			string(w, "no thread has the finalizer's name");
	if (w->is_readable)
		look->snapshot.finalizer_queue = gc_count_finalizer_queue(&w->clr.gc);
}

static bool has_names(const struct wait_looks *w)
{
	const struct code_feed *feed =
		thread_table_process(&w->sampler->thread_table, w->process->target->pid)->feed;

	return !feed || !feed->problem;
}

void wait_looks_read_locks(struct wait_looks *looks, uint64_t now_ns, bool is_last)
{
	if (!looks)
		return;
	const struct recording *recording = looks->sampler->recording;
	bool is_first = !looks->has_first && !recording->is_snapshot;
	bool is_brief = !recording->wants_waits || !(is_first || is_last);
	struct look look = { 0 };

	looks->due_ns = looks->due_ns ?: looks->sampler->file.start_ns + FIRST_LOOK_NS;
	if ((!is_last && now_ns < looks->due_ns) ||
	    (is_brief && (is_last || !wants_owners(recording) || looks->problem)) ||
	    !is_alive(looks))
		return;
	bool is_read = false;
	uint64_t cpu_ns = is_readable(looks) ? wait_cpu_ns() : 0;

	for (unsigned i = 0; i < LOCK_ATTEMPTS && looks->is_readable && !is_read; i++) {
		look_deinit(&look);
		look = (struct look){ 0 };
		is_read = read_locks(looks, &look, is_brief, now_ns);
	}
	looks->has_first = true;
	looks->due_ns = now_ns + MAX(BRIEF_LOOK_NS,
				     MIN(BRIEF_LOOK_REST * (wait_cpu_ns() - cpu_ns), NS_PER_S));
	look.snapshot.time_ns = now_ns;
	look.snapshot.parts = is_brief || !looks->is_readable ? 0 : 1U << WAITS_LOCKS;
	look.snapshot.gaps[WAITS_LOCKS] = looks->problem ?:
						  is_read ?
						  0 :
						  string(looks, "a GC moved the locks meanwhile");
	if (!is_brief && has_names(looks)) {
		add_finalizer(looks, &look, now_ns);
	} else if (!is_brief) {
		look.snapshot.gaps[WAITS_FINALIZER] = string(looks, "methods have no names");
		look.snapshot.gaps[WAITS_LOCKS] =
			look.snapshot.gaps[WAITS_LOCKS] ?:
							  string(looks,
								 "without the names of methods, waits for a ReaderWriterLockSlim are not seen");
	}
	if (is_brief && !look.snapshot.owners.count && !looks->problem)
		look_deinit(&look);
	else
		VEC_PUSH(&looks->pending, look);
}

static void write_event(struct wait_looks *w, enum own_event id, struct sampled_thread *thread,
			const id_list *frames)
{
	struct sample_file *file = &w->sampler->file;
	uint32_t type = sample_file_own_type(file, id);

	if (!thread->file.index)
		sample_file_name_thread(file, &thread->file, thread->name);
	if (type)
		sample_file_event(file, &(struct file_event){ type, &thread->file, 0, frames,
							      w->scratch.data, w->scratch.size });
}

static bool has_frame(const struct wait_looks *w, const id_list *frames,
		      bool (*matches)(const char *method))
{
	VEC_EACH (frame, frames)
		if (matches(frame_table_get(&w->sampler->table, *frame)->name))
			return true;
	return false;
}

static void write_thread(struct wait_looks *w, const struct look *look, struct wait_thread thread)
{
	struct sampled_thread *sampled = thread_of(w, thread.tid);

	if (!sampled)
		return;
	const id_list *frames = thread.flags & WAIT_RUNNING ? &(id_list){ 0 } :
							      &sampled->wait_frames;

	VEC_EACH (tid, &look->unproven)
		if (*tid == thread.tid && !has_frame(w, frames, clr_lock_is_reader_writer_method))
			thread.lock = thread.lock_name = 0;
	if (!has_frame(w, frames, runtime_is_finalizer))
		thread.flags &= ~(uint32_t)WAIT_FINALIZER;
	wait_event_thread(&w->scratch, &thread, &w->strings);
	write_event(w, OWN_WAIT_THREAD, sampled, frames);
}

static void write_look(struct wait_looks *w, const struct look *look)
{
	const struct wait_snapshot *snapshot = &look->snapshot;
	SCOPED(id_list_deinit) id_list frames = { 0 };

	list_threads(w);
	if (!w->threads.count)
		return;
	struct sampled_thread *any = w->threads.items[0];

	VEC_EACH (thread, &snapshot->threads)
		write_thread(w, look, *thread);
	VEC_EACH (owner, &snapshot->owners) {
		wait_event_owner(&w->scratch, owner);
		write_event(w, OWN_LOCK_OWNER, any, &frames);
	}
	VEC_EACH (group, &snapshot->awaiting) {
		stacks_unfold(&w->awaits.stacks, group->stack, &frames);
		wait_event_awaiting(&w->scratch, group, &w->strings);
		write_event(w, OWN_AWAITING, any, &frames);
	}
	wait_event_snapshot(&w->scratch, snapshot, w->sampler->file.start_ns, &w->strings);
	write_event(w, OWN_WAIT_SNAPSHOT, any, &(id_list){ 0 });
}

void wait_looks_write(struct wait_looks *looks, uint64_t time_ns)
{
	while (looks && looks->pending.count && looks->pending.items->snapshot.time_ns < time_ns) {
		write_look(looks, looks->pending.items);
		look_deinit(looks->pending.items);
		VEC_SHIFT(&looks->pending, (size_t)1);
	}
}
