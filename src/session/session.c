#include "session/session.h"

#include "base/wait.h"
#include "format/reader.h"
#include "source/feed.h"
#include "source/sampling/walk_check.h"
#include "target/cost.h"

#define DIAGNOSIS_TIMEOUT_NS NS_PER_S
#define WITHOUT_AGENT "Without it, -e page-faults shows where memory grows"

const struct engine *const engines[] = { &jcmd_engine,	    &proc_engine,  &procmem_engine,
					 &perf_engine,	    &agent_engine, &jfr_engine,
					 &eventpipe_engine, &lttng_engine };
const size_t engine_count = ARRAY_SIZE(engines);

const struct engine *engine_find(const char *name)
{
	for (size_t i = 0; name && i < engine_count; i++)
		if (!strcasecmp(name, engines[i]->name))
			return engines[i];
	return NULL;
}

struct error *engine_check_name(const char *name)
{
	SCOPED(buffer_deinit) struct buffer names = { 0 };

	if (!name || !strcasecmp(name, "auto") || engine_find(name))
		return NULL;
	for (size_t i = 0; i < engine_count; i++)
		buffer_printf(&names, "%s%s", i + 1 < engine_count ? ", " : " or ",
			      engines[i]->name);
	return error_create(ERROR_USAGE, "there is no engine '%s'; use auto%s", name,
			    buffer_text(&names));
}

void session_deinit(struct session *session)
{
	launch_end(&session->subject.launch);
	endpoint_deinit(&session->subject.endpoint);
	target_close(session->subject.found);
	process_deinit(&session->subject.launched);
	diagnosis_deinit(&session->diagnosis);
}

static void *options_of(const struct session *session, const struct engine *engine)
{
	for (const struct engine_options *o = session->options; o && o->engine; o++)
		if (!strcmp(o->engine, engine->name))
			return o->options;
	return NULL;
}

static bool needs_agent(const struct session *session)
{
	return sample_kinds[session->recording->kind].origin == ORIGIN_HOOKS;
}

static bool may_use(const struct session *session, const struct engine *engine)
{
	const char *format = session->recording->format;

	if ((session->named && engine != session->named) ||
	    (sample_kind_is_perf_event(session->recording->kind) && !engine->counts_perf_events) ||
	    (session->recording->kind == SAMPLE_AWAIT && !engine->sees_awaits) ||
	    (engine->loads_agent ? session->forbids_agent : needs_agent(session)) ||
	    (engine->needs_options && !options_of(session, engine)) ||
	    (format && (!engine->format || strcmp(format, engine->format->name ?: "") != 0)))
		return false;
	return engine->fit(&session->subject, session->recording) >=
	       (session->named ? ENGINE_ON_REQUEST : ENGINE_FIT);
}

/* The next engine to try, or NULL. *@tried counts the preferred one, and then the table's. */
static const struct engine *next_engine(const struct session *session, size_t *tried)
{
	const struct engine *preferred = session->subject.command ? NULL : session->preferred;

	while (*tried <= engine_count) {
		size_t place = (*tried)++;
		const struct engine *engine = place ? engines[place - 1] : preferred;

		if (engine && (!place || engine != preferred) && may_use(session, engine))
			return engine;
	}
	return NULL;
}

/* Name the kind of file that the job could go into. */
static void add_format_advice(char **job, const struct session *session)
{
	struct recording recording = *session->recording;
	struct session any_format = *session;
	size_t tried = 0;

	recording.format = NULL;
	any_format.recording = &recording;
	const struct engine *engine = next_engine(&any_format, &tried);

	mem_replace(job, mem_printf("%s into a .%s file", *job, session->recording->format));
	if (engine && engine->format && engine->format->name)
		mem_replace(job, mem_printf("%s; name the file .%s, or write .html or .pb.gz", *job,
					    engine->format->name));
}

static struct error *no_engine_fits(const struct session *session)
{
	const struct process *process = session->subject.process;
	const struct recording *recording = session->recording;
	SCOPED(buffer_deinit) struct buffer kinds = { 0 };

	for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++)
		if (recording_wants(recording, kind))
			buffer_printf(&kinds, "%s%s", kinds.size ? "," : "",
				      sample_kinds[kind].name);
	SCOPED(mem_drop)
	char *job = mem_printf("%s%s%s%s%s",
			       recording->is_profile ? "profile -e " : "collect events",
			       buffer_text(&kinds),
			       process		     ? " of a " :
			       session->subject.port ? " through a diagnostic port" :
						       "",
			       process ? process->runtime.name : "", process ? " process" : "");

	if (recording->format)
		add_format_advice(&job, session);
	if (needs_agent(session) && !session->named)
		mem_replace(
			&job,
			mem_printf(
				"%s: that needs the agent, in a running CoreCLR or JVM. " WITHOUT_AGENT,
				job));
	return session->named ? error_create(ERROR_USAGE, "the %s engine cannot %s",
					     session->named->name, job) :
				error_create(ERROR_FAILED, "no engine can %s", job);
}

static bool diagnose_engine_cost(struct diagnosis *diagnosis, const struct engine *engine,
				 const struct process *process)
{
	return process && engine->diagnose_cost &&
	       engine->diagnose_cost(diagnosis, process->target);
}

void session_diagnose(const struct engine *engine, const struct process *process,
		      uint64_t timeout_ns, struct diagnosis *diagnosis)
{
	if (!diagnose_own_cost(diagnosis, process->target) &&
	    !diagnose_engine_cost(diagnosis, engine, process))
		engine->diagnose(process, timeout_ns, diagnosis);
}

/* A JVM whose stacks we cannot walk is left to Flight Recorder, if that can do the job. */
static bool diagnose_needs_jfr(struct session *session)
{
	const struct process *process = session->subject.process;
	SCOPED(diagnosis_deinit) struct diagnosis obstacle = { 0 };

	if (!process || (session->engine != &perf_engine && session->engine != &agent_engine) ||
	    !may_use(session, &jfr_engine) || !diagnose_unwalkable(&session->diagnosis, process))
		return false;
	session_diagnose(&jfr_engine, process, DIAGNOSIS_TIMEOUT_NS, &obstacle);
	if (obstacle.cause)
		diagnosis_deinit(&session->diagnosis);
	return !obstacle.cause;
}

struct error *session_run_engine(struct session *session)
{
	const struct engine *engine = session->engine;

	if (diagnose_engine_cost(&session->diagnosis, engine, session->subject.process) ||
	    diagnose_needs_jfr(session))
		return error_create(ERROR_REFUSED, "%s", session->diagnosis.detail);
	return feed_record(&(struct request){ engine, &session->subject, session->recording,
					      options_of(session, engine), &session->diagnosis },
			   &session->has_ended);
}

/* A runtime that is about to exit refuses in many ways. Wait for that if no other engine would. */
static bool has_ended(struct session *session)
{
	struct subject *subject = &session->subject;

	if (subject->launch.pid && session->named)
		launch_wait(&subject->launch, wait_now_ns() + NS_PER_S);
	return !target_is_alive(subject->process->target);
}

static struct error *explain_end(struct subject *subject)
{
	if (subject->launch.pid && launch_wait(&subject->launch, 0))
		return launch_too_short(&subject->launch, subject->process->runtime.has_jvm_attach ?
								  "a JVM" :
								  "its runtime");
	return error_create(ERROR_FAILED, "process %d has ended", subject->process->target->pid);
}

struct error *session_record(struct session *session)
{
	const struct process *process = session->subject.process;
	struct diagnosis *diagnosis = &session->diagnosis;
	void *context = session->recording->context;
	size_t tried = 0;

	diagnosis_deinit(diagnosis);
	if (process && diagnose_own_cost(diagnosis, process->target))
		return error_create(ERROR_FAILED, "process %d cannot afford to be recorded",
				    process->target->pid);
	if (process)
		cost_take_oom_kills(process->target);
	for (const struct engine *next = next_engine(session, &tried); next;) {
		diagnosis_deinit(diagnosis);
		session->engine = next;
		struct error *err = session->run ? session->run(context) :
						   session_run_engine(session);

		if (!err || session->has_begun || err->kind == ERROR_USAGE)
			return err;
		/* The engine may have launched the command. */
		process = session->subject.process;
		if (process && has_ended(session)) {
			error_destroy(err);
			diagnosis_deinit(diagnosis);
			return explain_end(&session->subject);
		}
		bool is_final = wait_interrupts() || (session->subject.launch.pid && !process);

		if (process && !diagnosis->cause && !is_final)
			next->diagnose(process, DIAGNOSIS_TIMEOUT_NS, diagnosis);
		/* Both engines that see awaits would read the same memory. */
		is_final |= session->recording->kind == SAMPLE_AWAIT &&
			    err->kind == ERROR_UNSUPPORTED;
		next = is_final ? NULL : next_engine(session, &tried);
		session->refused(context, next,
				 diagnosis->cause ? diagnosis->detail : err->message);
		if (!next && !is_final && needs_agent(session))
			recording_notice(session->recording, false,
					 "-e nativemem needs the agent. " WITHOUT_AGENT ".");
		if (!next)
			return process ? error_wrap(err, "process %d", process->target->pid) : err;
		error_destroy(err);
	}
	return no_engine_fits(session);
}
