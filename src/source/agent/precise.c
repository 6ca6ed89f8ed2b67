/*
 * A JVM discards a class's compiled code when the class is retransformed. But a method that is
 * running then stays the old one until it returns, and an old method is never compiled again. So
 * a class with a hot loop that may never return is left alone; the loop's code is also discarded
 * with the class of any method that is inlined into it.
 *
 * Unless the JVM has prepared for it, its first retransformation discards all code, whatever the
 * class. That leaves no old method behind, so it is tried first, on a class that does nothing.
 */
#include "source/agent/precise.h"

#include "base/wait.h"
#include "runtime/hotspot/precision.h"

#define IDLE_CLASS "Ljava/lang/Void;"
#define INTERVAL_NS (4 * NS_PER_MS)
#define LOOK_NS NS_PER_S
#define TICK_NS (20 * NS_PER_MS)
#define RECOMPILE_NS (2 * NS_PER_S)
#define HOT_PERCENT 2

struct vague_class {
	uint64_t samples;
	bool has_loop;
};

struct survey {
	struct agent_channel *channel;
	const struct target *target;
	struct diagnosis *diagnosis;
	struct jvm jvm;
	struct blobs blobs;

	uint64_t samples;
	struct strtab names;
	VEC(struct vague_class) classes; /* by name */
	struct compiled_code code;
};

static void survey_deinit(struct survey *s)
{
	blobs_clear(&s->blobs);
	jvm_deinit(&s->jvm);
	strtab_deinit(&s->names);
	free(s->classes.items);
	compiled_code_deinit(&s->code);
}

static struct vague_class *class_named(struct survey *s, const struct buffer *name)
{
	uint32_t id = strtab_intern(&s->names, name->data, name->size);

	while (s->classes.count <= id)
		VEC_PUSH(&s->classes, (struct vague_class){ 0 });
	return &s->classes.items[id];
}

static void count(struct survey *s, const struct agent_record *record)
{
	struct compiled_code *code = &s->code;

	s->samples++;
	if (!precision_at(&s->jvm, &s->blobs, record->registers[AGENT_IP], record->time_ns, code))
		return;
	class_named(s, &code->class_name)->has_loop |= code->is_loop;
	class_named(s, code->callee.size ? &code->callee : &code->class_name)->samples +=
		code->is_vague;
}

static struct error *pause_for(uint64_t time_ns)
{
	wait_for(-1, 0, wait_now_ns() + time_ns);
	return wait_interrupts() ?
		       error_create(ERROR_INTERRUPTED, "interrupted before the first sample") :
		       NULL;
}

static struct error *look(struct survey *s)
{
	struct agent_record record;

	s->samples = 0;
	VEC_EACH (class, &s->classes)
		class->samples = 0;
	TRY(agent_channel_start(s->channel, s->target, AGENT_CTIMER, INTERVAL_NS, s->diagnosis));
	for (uint64_t end_ns = wait_now_ns() + LOOK_NS; wait_now_ns() < end_ns;) {
		TRY(pause_for(TICK_NS));
		while (wait_now_ns() < end_ns && agent_channel_peek(s->channel, &record)) {
			if (record.kind == AGENT_RAN)
				count(s, &record);
			agent_channel_pass(s->channel, &record);
		}
	}
	return agent_channel_call(s->channel, &(struct agent_request){ AGENT_STOP }, s->diagnosis);
}

static bool is_hot(const struct survey *s, const struct vague_class *class)
{
	return class->samples && 100 * class->samples >= HOT_PERCENT * s->samples;
}

static bool has_vague_code(const struct survey *s)
{
	VEC_EACH (class, &s->classes)
		if (is_hot(s, class))
			return true;
	return false;
}

static void list_classes(const struct survey *s, const struct recording *recording,
			 struct agent_request *request)
{
	SCOPED(buffer_deinit) struct buffer list = { 0 };

	for (uint32_t id = 0; id < s->classes.count; id++) {
		const char *name = strtab_get(&s->names, id);

		if (!is_hot(s, &s->classes.items[id]))
			continue;
		if (s->classes.items[id].has_loop)
			recording_notice(
				recording, true,
				"%s is not recompiled: it has a hot loop that may never return, and that "
				"would then be interpreted for good",
				name);
		/* Retransforming what the JVM has made for lambdas crashes some versions. */
		else if (!strstr(name, "$$Lambda") && !strstr(name, "LambdaForm$") &&
			 list.size + strlen(name) + sizeof("L;") <= sizeof(request->classes))
			buffer_printf(&list, "L%s;", name);
	}
	memcpy(request->classes, buffer_text(&list), list.size + 1);
}

static struct error *recompile(struct survey *s, const struct agent_request *request)
{
	TRY(agent_channel_call(s->channel, request, s->diagnosis));
	return *request->classes ? pause_for(RECOMPILE_NS) : NULL;
}

struct error *agent_make_precise(struct agent_channel *channel, struct sampled_process *process,
				 struct diagnosis *diagnosis)
{
	const struct recording *recording = process->library->recording;
	SCOPED(survey_deinit)
	struct survey s = { channel, process->target, diagnosis,
			    .jvm.memory.process = &process->access };
	const struct loaded_binary *libjvm = &process->runtime_library;
	struct agent_request request = { AGENT_RECOMPILE };
	SCOPED(mem_drop) char *problem = NULL;

	if (libjvm->binary && jvm_open(&s.jvm, libjvm, &problem) == JVM_READY &&
	    blobs_init(&s.blobs, &s.jvm))
		request.flag_address = precision_flag(&s.jvm);
	if (!request.flag_address)
		return error_create(ERROR_FAILED, "--precise cannot find the JVM's flags%s%s",
				    problem ? ": " : "", problem ?: "");
	recording->progress(recording->context, "Having the hot methods recompiled");
	TRY(recompile(&s, &request));
	TRY(look(&s));
	if (!has_vague_code(&s))
		return NULL;
	memcpy(request.classes, IDLE_CLASS, sizeof(IDLE_CLASS));
	TRY(recompile(&s, &request));
	TRY(look(&s));
	list_classes(&s, recording, &request);
	return recompile(&s, &request);
}
