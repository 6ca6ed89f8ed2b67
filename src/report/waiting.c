#include "report/waiting.h"

#include "report/rules.h"
#include "runtime/purposes.h"

#include <ctype.h>

#define KERNEL_NAME_LENGTH 15

/* What a stack does. All but ->is_finalizing is of what the innermost application method calls. */
struct doing {
	enum blocker blocker;
	bool is_resting, is_finalizing, asks_for_gc;
};

struct pass {
	struct figures *figures;
	VEC(struct doing) frames, stacks;
	struct strtab names; /* of the groups */
	struct idmap group_index;
	id_list groups; /* by thread */
};

static void pass_deinit(struct pass *pass)
{
	free(pass->frames.items);
	free(pass->stacks.items);
	strtab_deinit(&pass->names);
	idmap_deinit(&pass->group_index);
	id_list_deinit(&pass->groups);
}

static struct doing doing_of_frame(const struct profile *profile, uint32_t frame)
{
	const char *name = profile_frame_name(profile, frame);
	struct frame_owner of = owners_of(&profile->owners, frame);

	/* A thread that was preempted is in the kernel's scheduler too. */
	if (of.owner == OWNER_KERNEL || !profile->series[SAMPLE_WALL].weight)
		return (struct doing){ 0 };
	enum blocker blocker = runtime_blocker_of(name);

	return (struct doing){ blocker,
			       blocker || of.state == WORK_BLOCKED || of.state == WORK_AWAITED,
			       runtime_is_finalizer(name), runtime_asks_for_gc(name) };
}

/* The outermost call tells most: a connection pool waits on a queue, and a queue on a semaphore. */
static void classify(struct pass *pass)
{
	const struct profile *profile = pass->figures->profile;

	for (uint32_t id = 0; id < profile->frames.count; id++) {
		uint32_t box = profile->frames.items[id].box;
		struct doing doing = box < id ? pass->frames.items[box] :
						doing_of_frame(profile, id);

		VEC_PUSH(&pass->frames, doing);
	}
	VEC_PUSH(&pass->stacks, (struct doing){ 0 });
	for (uint32_t stack = 1; stack < stacks_count(&profile->stacks); stack++) {
		uint32_t frame = stacks_frame(&profile->stacks, stack);
		struct doing outer = pass->stacks.items[stacks_parent(&profile->stacks, stack)];
		struct doing own = pass->frames.items[frame];

		if (owners_is_application(&profile->owners, frame)) {
			own = (struct doing){ .is_finalizing = own.is_finalizing };
			outer = (struct doing){ .is_finalizing = outer.is_finalizing };
		}
		VEC_PUSH(&pass->stacks, (struct doing){ outer.blocker ?: own.blocker,
							outer.is_resting || own.is_resting,
							outer.is_finalizing || own.is_finalizing,
							outer.asks_for_gc || own.asks_for_gc });
	}
}

/* The kernel cuts names short, and a recording may have some of them whole. */
static void group_threads(struct waiting *waiting, struct pass *pass)
{
	VEC_EACH (thread, &pass->figures->profile->threads) {
		const char *name = figures_text(pass->figures, thread->name);
		size_t length = strnlen(name, KERNEL_NAME_LENGTH);

		while (length && isdigit((unsigned char)name[length - 1]))
			length--;
		struct thread_group *group = IDMAP_ITEM(&pass->group_index, &waiting->groups,
							strtab_intern(&pass->names, name, length));

		VEC_PUSH(&pass->groups, (uint32_t)(group - waiting->groups.items));
		VEC_PUSH(&waiting->threads, (struct thread_time){ 0 });
	}
}

static void weigh_stack(struct thread_time *thread, const struct sample *sample,
			enum blocker blocker)
{
	if (sample->weight <= thread->stack_ns)
		return;
	thread->stack = sample->stack;
	thread->stack_ns = sample->weight;
	thread->blocker = blocker;
}

static void add_wall(struct waiting *waiting, struct pass *pass, const struct sample *sample)
{
	struct thread_time *thread = &waiting->threads.items[sample->thread];
	struct thread_group *group = &waiting->groups.items[pass->groups.items[sample->thread]];
	struct doing doing = pass->stacks.items[sample->stack];
	struct site site = sites_find(&pass->figures->sites, sample->stack);

	group->threads += !thread->wall_ns;
	group->wall_ns += sample->weight;
	group->is_pool |= site.is_in_pool;
	thread->wall_ns += sample->weight;
	thread->runs_application |= site.has_application;
	thread->finalizing_ns += doing.is_finalizing ? sample->weight : 0;
	if (doing.is_resting || site_is_in(site, PURPOSE_LOCK) || site_is_in(site, PURPOSE_AWAIT))
		thread->resting_ns += sample->weight;
	weigh_stack(thread, sample, doing.blocker);
	/*
	 * Old runtimes give all threads one name, so a pool may share its group with other threads.
	 */
	if (doing.blocker == BLOCKER_SLEEP && !site.is_in_pool)
		return;
	if (!site.has_application || (!doing.blocker && !doing.asks_for_gc))
		return;
	tally_add(doing.asks_for_gc ? &waiting->collecting : &group->blocked[doing.blocker],
		  rules_frame_of(pass->figures, sample->stack), 0, 0, sample->weight);
}

/* A read or a write that never sleeps is work, not a wait. */
static void add_cpu(struct waiting *waiting, struct pass *pass, const struct sample *sample)
{
	struct thread_group *group = &waiting->groups.items[pass->groups.items[sample->thread]];
	struct thread_time *thread = &waiting->threads.items[sample->thread];
	enum blocker blocker = pass->stacks.items[sample->stack].blocker;

	thread->cpu_ns += sample->weight;
	weigh_stack(thread, sample, blocker);
	if (!blocker || !sites_find(&pass->figures->sites, sample->stack).has_application)
		return;
	struct sum *sum = tally_add(&group->blocked[blocker],
				    rules_frame_of(pass->figures, sample->stack), 0, 0, 0);

	sum->total -= MIN(sum->total, sample->weight);
}

void waiting_init(struct waiting *waiting, struct figures *f)
{
	SCOPED(pass_deinit) struct pass pass = { f };
	const struct series *series = f->profile->series;

	*waiting = (struct waiting){ 0 };
	if (!series[SAMPLE_CPU].by_thread || f->profile->info.lacks_threads)
		return;
	classify(&pass);
	group_threads(waiting, &pass);
	VEC_EACH (sample, &series[SAMPLE_WALL].samples)
		if (sample->thread < waiting->threads.count && sees_waits(f))
			add_wall(waiting, &pass, sample);
	VEC_EACH (sample, &series[SAMPLE_CPU].samples)
		if (sample->thread < waiting->threads.count)
			add_cpu(waiting, &pass, sample);
	VEC_EACH (group, &waiting->groups)
		for (enum blocker blocker = 0; blocker < BLOCKERS; blocker++)
			tally_sort(&group->blocked[blocker]);
	tally_sort(&waiting->collecting);
}

void waiting_deinit(struct waiting *waiting)
{
	VEC_EACH (group, &waiting->groups)
		for (enum blocker blocker = 0; blocker < BLOCKERS; blocker++)
			tally_deinit(&group->blocked[blocker]);
	free(waiting->groups.items);
	free(waiting->threads.items);
	tally_deinit(&waiting->collecting);
}

struct thread_time waiting_of_thread(const struct waiting *waiting, const struct profile *profile,
				     uint64_t tid)
{
	for (size_t i = 0; i < waiting->threads.count; i++)
		if (profile->threads.items[i].tid == tid && waiting->threads.items[i].wall_ns)
			return waiting->threads.items[i];
	return (struct thread_time){ 0 };
}
