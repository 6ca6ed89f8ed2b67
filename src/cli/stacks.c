#include "base/text.h"
#include "base/wait.h"
#include "cli/live.h"
#include "cli/message.h"
#include "cli/verbs.h"
#include "report/thread_groups.h"
#include "target/cgroup.h"
#include "target/threads.h"

#define LOOK_NS (200 * NS_PER_MS)

/* A runtime that does not answer is one of the things that this verb is for. */
#define TIMEOUT_NS (3 * NS_PER_S)

#define AGENT_THREAD "sideflame"

/* What a thread did for most of the look. */
struct doing {
	uint32_t stack;
	uint64_t weight;
	bool has_run; /* at that stack */
	bool is_sampled; /* running, at any stack */
};

struct stacks_call {
	struct live live;
	bool is_json, shows_all;

	VEC(struct doing) doings; /* by the profile's threads */
	struct thread_groups groups;
	struct buffer scratch;
	size_t threads, stackless;
	bool is_frozen, has_unnamed, has_unseen_runner;
};

static void stacks_call_deinit(struct stacks_call *s)
{
	live_deinit(&s->live);
	free(s->doings.items);
	free(s->groups.threads.items);
	blockage_deinit(&s->groups.blockage);
	buffer_deinit(&s->scratch);
}

static const struct target *target_of(const struct stacks_call *s)
{
	return s->live.port ? NULL : s->live.selection.processes.items->target;
}

static struct doing *doing_of(struct stacks_call *s, uint32_t thread)
{
	while (thread >= s->doings.count)
		VEC_PUSH(&s->doings, (struct doing){ 0 });
	return &s->doings.items[thread];
}

static void find_doings(struct stacks_call *s, const struct profile *profile)
{
	VEC_EACH (sample, &profile->series[SAMPLE_WALL].samples)
		if (sample->weight > doing_of(s, sample->thread)->weight)
			*doing_of(s, sample->thread) =
				(struct doing){ sample->stack, sample->weight };
	VEC_EACH (sample, &profile->series[SAMPLE_CPU].samples) {
		struct doing *doing = doing_of(s, sample->thread);

		doing->is_sampled = true;
		doing->has_run |= sample->stack == doing->stack;
	}
}

/* The kernel's @letter is of a moment after the stack was taken, so the stack has the last word. */
static const char *state_of(const struct stacks_call *s, const struct doing *doing, char letter)
{
	if (s->is_frozen)
		return "frozen";
	if (letter == 'T' || letter == 't')
		return "stopped";
	if (doing->has_run || (letter == 'R' && !doing->is_sampled))
		return "running";
	if (letter == 'Z')
		return "ended";
	return letter == 'D' ? "in uninterruptible sleep" : "sleeping";
}

/* The first line of a file in the thread's /proc folder, as a string of the profile. */
static uint32_t read_line(struct stacks_call *s, pid_t tid, const char *file)
{
	return thread_read_file(target_of(s), tid, file, &s->scratch) ?
		       profile_string(s->groups.profile, text_trim(s->scratch.data)) :
		       0;
}

static void add_thread(struct stacks_call *s, uint32_t index, pid_t outer_tid, char letter)
{
	struct profile *profile = s->groups.profile;
	const struct thread *thread = &profile->threads.items[index];
	const struct doing *doing = doing_of(s, index);
	const struct wait_thread *waiter = blockage_waiter(&s->groups.blockage, thread->tid);
	/* Samples are of other moments, and may be of another wait. A dump's has only gained a
	 * label. */
	bool is_waiting =
		waiter && waiter->stack &&
		!(doing->stack && stacks_parent(&profile->stacks, doing->stack) == waiter->stack);
	const char *state = is_waiting ?
				    state_of(s, &(struct doing){ .is_sampled = true }, letter) :
				    state_of(s, doing, letter);
	uint32_t stack = filter_stack(profile, is_waiting ? waiter->stack : doing->stack);
	uint32_t channel = outer_tid && strstr(state, "sleep") ? read_line(s, outer_tid, "wchan") :
								 0;
	const char *channel_name = strtab_get(&profile->strings, channel);

	s->threads++;
	if (stack == STACK_DROPPED || !filter_keeps_thread(profile, thread))
		return;
	s->stackless += !stack;
	s->has_unseen_runner |= !stack && letter == 'R';
	VEC_PUSH(&s->groups.threads,
		 (struct seen_thread){ thread->tid, (uint64_t)outer_tid,
				       strtab_get(&profile->strings, thread->name), state,
				       strcmp(channel_name, "0") ? channel_name : "", stack,
				       (is_waiting || !doing->has_run) && letter != 'D' &&
					       (stack || letter != 'R'),
				       waiter });
	for (; stack; stack = stacks_parent(&profile->stacks, stack))
		s->has_unnamed |=
			profile->frames.items[stacks_frame(&profile->stacks, stack)].kind ==
			FRAME_UNNAMED;
}

/* The kernel's list is the one to go by: it has the threads that an engine cannot see. */
static void add_listed_thread(void *context, const struct target *target, pid_t tid)
{
	struct stacks_call *s = context;
	struct profile *profile = s->groups.profile;
	uint32_t index = profile_thread(profile, (uint64_t)thread_inner_id(target, tid));
	uint32_t name = read_line(s, tid, "comm");
	char letter = thread_state(target, tid);

	if (letter == 'X' || !strcmp(strtab_get(&profile->strings, name), AGENT_THREAD))
		return;
	profile->threads.items[index].name = profile->threads.items[index].name ?: name;
	add_thread(s, index, tid, letter);
}

static void list_threads(struct stacks_call *s)
{
	const struct target *target = target_of(s);

	if (!target) {
		for (uint32_t i = 0; i < s->doings.count; i++)
			if (s->doings.items[i].stack)
				add_thread(s, i, 0, 'S');
		return;
	}
	s->is_frozen = cgroup_state_of(target).is_frozen;
	threads_each(target, add_listed_thread, s);
}

static void tell_wait_gaps(const struct stacks_call *s, const struct engine *engine)
{
	const struct profile *profile = s->groups.profile;
	uint32_t locks = waits_gap(&profile->waits, WAITS_LOCKS);
	uint32_t awaits = waits_gap(&profile->waits, WAITS_AWAITS);

	if (!profile->waits.count && profile->info.runtime && engine)
		message_note("Lock owners and pending awaits are not recorded by the %s engine.",
			     engine->name);
	if (locks && locks == awaits) {
		message_note("Lock owners and pending awaits are not recorded: %s.",
			     strtab_get(&profile->strings, locks));
		return;
	}
	if (locks)
		message_note("Lock owners are %s: %s.",
			     s->groups.blockage.locks ? "incomplete" : "not recorded",
			     strtab_get(&profile->strings, locks));
	if (awaits)
		message_note(
			"%s are %s: %s.",
			target_of(s) && s->live.selection.processes.items->runtime.has_jvm_attach ?
				"Virtual threads" :
				"Pending awaits",
			s->groups.blockage.awaits ? "incomplete" : "not recorded",
			strtab_get(&profile->strings, awaits));
}

static void tell_gaps(const struct stacks_call *s, const struct trace_info *info)
{
	const struct engine *engine = engine_find(info->engine);

	VEC_EACH (caveat, &info->caveats)
		message_warning("%s", *caveat);
	if (info->damage || info->cut_short)
		message_warning("%s", info->damage ?: info->cut_short);
	if (s->has_unnamed && (info->told_unnamed_reason || info->unnamed_reason))
		message_note("Some frames have no name: %s.",
			     info->told_unnamed_reason ?: info->unnamed_reason);
	tell_wait_gaps(s, engine);
	if (!s->stackless)
		return;
	if (engine && engine->sees_only_managed)
		message_note("The %s engine shows only managed frames, and some threads have none.",
			     engine->name);
	else if (engine && engine->sees_only_sleepers && s->has_unseen_runner)
		message_warning("a thread that keeps running has no stack with the proc engine");
	else
		message_warning("some threads were neither asleep nor sampled; a longer --duration "
				"may catch them");
}

static struct error *conclude(void *context)
{
	struct stacks_call *s = context;
	struct analysis *analysis = &s->live.analysis;
	SCOPED(mem_drop) char *process = live_describe_target(&s->live);
	SCOPED(mem_drop) char *filter = filter_spell(analysis->profile);
	struct buffer text = { 0 };

	owners_assign(analysis->profile, &analysis->app);
	s->groups = (struct thread_groups){ analysis->profile, process,
					    s->shows_all || filter_has_threads(analysis->profile) ||
						    filter_has_frames(analysis->profile) };
	blockage_init(&s->groups.blockage, analysis->profile, analysis->filter.inverts);
	find_doings(s, analysis->profile);
	if (target_of(s) && !target_is_alive(target_of(s)))
		return error_create(ERROR_FAILED, "%s has ended", process);
	list_threads(s);
	if (!s->threads)
		return error_create(ERROR_FAILED, "%s told of no thread", process);
	if (!s->groups.threads.count && !s->groups.blockage.awaiting.count)
		return error_create(ERROR_FAILED, "%s leaves none of its %zu threads", filter,
				    s->threads);
	(s->is_json ? thread_groups_print_json : thread_groups_print_text)(&text, &s->groups);
	struct error *err = message_print_data(&text);

	tell_gaps(s, &analysis->profile->info);
	return err ?: analysis_check_strict(analysis, process);
}

/* Where no engine can see the running threads, the sleeping ones are still worth showing. */
static struct error *look(struct live *live)
{
	SCOPED(diagnosis_deinit) struct diagnosis diagnosis = { 0 };
	struct error *err = live_record(live);

	if (!err || live->session.has_begun || live->port || engine_find(live->engine) ||
	    wait_interrupts() || !target_is_alive(live->selection.processes.items->target))
		return err;
	engine_find("proc")->diagnose(live->selection.processes.items, 0, &diagnosis);
	if (diagnosis.cause)
		return err;
	message_note("Using the proc engine, since no other is possible: %s.", err->message);
	message_block(err->details ?: "");
	error_destroy(err);
	live->engine = "proc";
	return live_record(live);
}

/* It is over before progress would be worth showing. */
static void tick(void *context)
{
	(void)context;
}

static struct error *run(const struct verb *verb, char **argv, int *status_out)
{
	SCOPED(stacks_call_deinit) struct stacks_call s = { LIVE_INIT };
	struct live *live = &s.live;
	struct analysis *analysis = &live->analysis;
	struct recording *recording = &live->recording;
	const struct option options[] = {
		SELECTION_OPTIONS(&live->selection),
		{ "--json", NULL, OPTION_FLAG, &s.is_json, "Print JSON" },
		{ "--all", NULL, OPTION_FLAG, &s.shows_all,
		  "Show the stacks of idle threads, and awaits in library code" },
		{ "--engine", "ENGINE", OPTION_TEXT, &live->engine,
		  "auto (default), jcmd, proc, perf, agent or eventpipe" },
		{ "--no-agent", NULL, OPTION_FLAG, &live->session.forbids_agent,
		  "Load nothing into the process" },
		{ "-d, --duration", "DURATION", OPTION_DURATION, &recording->duration_ns,
		  "How long to sample threads that are running (default 200ms)" },
		{ "--diagnostic-port, --dport", "PATH[,connect]", OPTION_TEXT, &live->port,
		  "Wait for a process at this socket, or connect to it" },
		{ "--timeout", "DURATION", OPTION_DURATION, &recording->timeout_ns,
		  "How long the process may take over each step (default 3s)" },
		ANALYSIS_FILTER_OPTIONS(analysis),
		ANALYSIS_RAW_OPTION(analysis),
		ANALYSIS_STRICT_OPTION(analysis),
		ANALYSIS_SYMBOLS_OPTIONS(analysis),
		ANALYSIS_FETCH_OPTION(analysis),
		{ 0 },
	};

	(void)status_out;
	*recording = (struct recording){ .is_profile = true,
					 .kind = SAMPLE_WALL,
					 .duration_ns = LOOK_NS,
					 .timeout_ns = TIMEOUT_NS,
					 .shows_live = true,
					 .wants_waits = true,
					 .is_snapshot = true };
	TRY(args_parse(&live->args, verb, options, argv));
	if (analysis->filter.from || analysis->filter.to)
		return usage_error("stacks shows one moment, so it takes no --from or --to");
	if (!recording->duration_ns)
		return usage_error("--duration must be above 0");
	analysis->event = "wall,cpu";
	TRY(analysis_start(analysis, true, DETAIL_THREADS));
	TRY(live_choose_target(live));
	live->reads_keys = true;
	live->tick = tick;
	live->conclude = conclude;
	live->tick_context = &s;
	return look(live);
}

const struct verb stacks_verb = {
	.name = "stacks",
	.summary = "Show what every thread of a process is doing now, and why it is stuck",
	.usage = "[PID | -n NAME | --container ID] [OPTION]...",
	.details =
		"Deadlocks come first, then threads that wait for locks or are in the application's "
		"code, then pending awaits. Equal stacks are shown together.",
	.run = run,
};
