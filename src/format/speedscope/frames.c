/*
 * dotnet-trace writes methods as "Module!Type.Method(parameters)". Below them it puts frames for
 * the process, with its arguments, and the thread; on top, one for where the thread was stopped.
 */
#include "format/speedscope/frames.h"

#include "base/text.h"
#include "runtime/dotnet/symbol_name.h"

#define IN_MANAGED_CODE "CPU_TIME"
#define IN_NATIVE_CODE "UNMANAGED_CODE_TIME"
#define NO_FRAME UINT32_MAX

static const char *text_at(const struct speedscope_frames *f, uint32_t id)
{
	return strtab_get(&f->document->strings, id);
}

static struct dotnet_frame make_plain_frame(struct speedscope_frames *f,
					    const struct speedscope_frame *frame)
{
	const char *file = text_at(f, frame->file), *name = text_at(f, frame->name);
	struct frame_text text = {
		.kind = f->is_ours && frame->kind < FRAME_KINDS ? frame->kind : FRAME_MANAGED,
		.name = *name ? name : "[unknown]",
		.module = frame->module		    ? text_at(f, frame->module) :
			  f->is_ours && frame->line ? NULL :
						      text_basename(file),
		.file = frame->line ? file : NULL,
		.line = frame->line,
	};

	return (struct dotnet_frame){ profile_add_frame(f->profile, &text) };
}

static struct dotnet_frame make_dotnet_frame(struct speedscope_frames *f, const char *name)
{
	SCOPED(dotnet_symbol_deinit) struct dotnet_symbol symbol = { 0 };
	const char *mark = strchr(name, '!');

	if (!mark || strstr(name, ") Args: "))
		return (struct dotnet_frame){ NO_FRAME };
	SCOPED(mem_drop) char *module = mem_strndup(name, (size_t)(mark - name));
	struct slice stem = slice_to(slice_of(mark + 1), strcspn(mark + 1, "("));
	size_t end = stem.size - slice_after_last(stem, '.').size;

	end -= end > 1 && stem.text[end - 2] == '.'; /* "Type..ctor" */
	SCOPED(mem_drop) char *file = mem_printf("%s.dll", module);
	SCOPED(mem_drop)
	char *spelled = mem_printf("%.*s::%s", (int)MAX(end, 1) - 1, stem.text, stem.text + end);

	if (!end || !dotnet_symbol_parse(&symbol, spelled, file, false))
		return (struct dotnet_frame){ profile_frame(
			f->profile, name, "", mark[1] == '?' ? FRAME_UNNAMED : FRAME_NATIVE) };
	if (f->profile->raw)
		return (struct dotnet_frame){ profile_frame(f->profile, name, module,
							    FRAME_MANAGED),
					      .activity = dotnet_activity_of(&symbol.method) };
	return dotnet_methods_frame(
		&f->methods, dotnet_methods_add(&f->methods, module, &symbol.method), f->profile);
}

void speedscope_frames_init(struct speedscope_frames *f, const struct speedscope_document *document,
			    struct profile *profile)
{
	*f = (struct speedscope_frames){ document, profile };
	f->is_ours = text_starts_with(text_at(f, document->exporter), "sideflame@");
	VEC_EACH (frame, &document->frames)
		f->is_of_dotnet_trace |= !strcmp(text_at(f, frame->name), IN_MANAGED_CODE) ||
					 !strcmp(text_at(f, frame->name), IN_NATIVE_CODE);
	f->is_of_dotnet_trace &= !f->is_ours;
	f->frames = mem_alloc(document->frames.count, sizeof(*f->frames));
	f->stacks = mem_alloc(stacks_count(&document->tree), sizeof(*f->stacks));
	for (size_t i = 0; i < document->frames.count; i++) {
		const struct speedscope_frame *frame = &document->frames.items[i];

		f->frames[i] = f->is_of_dotnet_trace ?
				       make_dotnet_frame(f, text_at(f, frame->name)) :
				       make_plain_frame(f, frame);
	}
}

void speedscope_frames_deinit(struct speedscope_frames *f)
{
	dotnet_methods_deinit(&f->methods);
	free(f->frames);
	free(f->stacks);
	id_list_deinit(&f->unfolded);
	free(f->folded.items);
}

static struct dotnet_frame frame_at(struct speedscope_frames *f, uint32_t index)
{
	if (index < f->document->frames.count)
		return f->frames[index];
	f->has_missing = true;
	return (struct dotnet_frame){ profile_frame(f->profile, "[unknown]", "", FRAME_UNNAMED) };
}

static bool is_named(const struct speedscope_frames *f, uint32_t index, const char *name)
{
	return index < f->document->frames.count &&
	       !strcmp(text_at(f, f->document->frames.items[index].name), name);
}

struct speedscope_stack speedscope_frames_name(struct speedscope_frames *f, uint32_t node)
{
	struct speedscope_stack *named = &f->stacks[node];
	enum dotnet_activity activity = ACTIVITY_APPLICATION;

	if (named->is_named || node == STACK_EMPTY)
		return *named;
	stacks_unfold(&f->document->tree, node, &f->unfolded);
	f->work += f->unfolded.count;
	f->folded.count = 0;
	for (size_t i = f->unfolded.count; i--;) {
		struct dotnet_frame frame = frame_at(f, f->unfolded.items[i]);

		if (frame.frame == NO_FRAME)
			continue;
		activity = frame.activity;
		if (f->profile->raw)
			VEC_PUSH(&f->folded, frame);
		else
			dotnet_fold_frame(&f->folded, frame);
	}
	VEC_EACH (frame, &f->folded)
		named->stack = stacks_push(&f->profile->stacks, named->stack, frame->frame);
	/* Outside managed code, only the framework's methods are known to work rather than wait. */
	named->is_running = is_named(f, f->unfolded.items[0], IN_MANAGED_CODE) ?
				    activity != ACTIVITY_WAIT :
				    activity == ACTIVITY_LIBRARY ||
					    activity == ACTIVITY_COMPUTATION ||
					    activity == ACTIVITY_SAFEPOINT;
	named->is_named = true;
	return *named;
}
