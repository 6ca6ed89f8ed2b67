#include "source/sampling/gaps.h"

#include "base/text.h"
#include "runtime/folding.h"
#include "symbols/module.h"

#define MAX_REASONS 2
#define MAX_CAVEATS 8

struct reason {
	uint64_t leaves, callers;
	const struct module *module; /* or */
	const char *text;
};

void gaps_deinit(struct gaps *gaps)
{
	strtab_deinit(&gaps->caveats);
	free(gaps->unnamed);
	free(gaps->runtime_problem);
}

void gaps_caveat(struct gaps *gaps, struct sample_file *file, const char *text)
{
	size_t known = strtab_count(&gaps->caveats);

	if (known <= MAX_CAVEATS && strtab_intern(&gaps->caveats, text, strlen(text)) == known)
		sample_file_property(file, OWN_KEY_CAVEAT, text);
}

void gaps_repeat(const struct gaps *gaps, struct sample_file *file)
{
	for (uint32_t i = 1; i < strtab_count(&gaps->caveats); i++)
		sample_file_property(file, OWN_KEY_CAVEAT, strtab_get(&gaps->caveats, i));
	if (gaps->unnamed)
		sample_file_property(file, OWN_KEY_UNNAMED, gaps->unnamed);
}

void gaps_ask_process(struct gaps *gaps, struct sample_file *file,
		      const struct sampled_process *process)
{
	if (process->feed && process->feed->problem && !gaps->runtime_problem)
		gaps->runtime_problem = mem_printf(".NET did not tell its methods' names: %s",
						   process->feed->problem);
	if (process->walker_problem)
		gaps_caveat(gaps, file, process->walker_problem);
	VEC_EACH (runtime, &process->unwinder.runtimes) {
		SCOPED(mem_drop)
		char *text = (*runtime)->warning ? (*runtime)->warning(*runtime) : NULL;

		if (text)
			gaps_caveat(gaps, file, text);
	}
}

static int by_weight(const void *left, const void *right)
{
	const struct reason *a = left, *b = right;

	return COMPARE(b->leaves, a->leaves) ?: COMPARE(b->callers, a->callers);
}

void gaps_explain_unnamed(struct gaps *gaps, struct sample_file *file,
			  const struct code_library *library)
{
	const struct unwind_context *context = &library->unwinding;
	struct reason generated = {
		context->generated_leaves, context->generated_callers, NULL,
		gaps->runtime_problem ?:
			"[anon] is code that was made at run time, which no runtime or perf map names"
	};
	VEC(struct reason) reasons = { 0 };
	SCOPED(buffer_deinit) struct buffer text = { 0 };

	VEC_EACH (module, &library->modules) {
		struct reason reason = { (*module)->unnamed_leaves, (*module)->unnamed_callers,
					 *module };

		if (gaps->runtime_problem && text_ends_with((*module)->path, ".dll"))
			generated.leaves += reason.leaves + 1;
		else if (!folder_takes_module(text_basename((*module)->path)))
			VEC_PUSH(&reasons, reason);
	}
	VEC_PUSH(&reasons, generated);
	VEC_PUSH(&reasons, (struct reason){ context->kernel_leaves, 0, NULL,
					    "the kernel hides its symbols (kernel.kptr_restrict); "
					    "CAP_SYSLOG shows them" });
	VEC_SORT(&reasons, by_weight);
	for (const struct reason *r = reasons.items;
	     r < reasons.items + MAX_REASONS && (r->leaves || r->callers); r++) {
		SCOPED(mem_drop) char *own = r->module ? module_unnamed_reason(r->module) : NULL;

		buffer_printf(&text, "%s%s", text.size ? "; " : "", own ?: r->text);
	}
	free(reasons.items);
	if (!text.size || !strcmp(buffer_text(&text), gaps->unnamed ?: ""))
		return;
	mem_replace(&gaps->unnamed, buffer_take(&text));
	sample_file_property(file, OWN_KEY_UNNAMED, gaps->unnamed);
}
