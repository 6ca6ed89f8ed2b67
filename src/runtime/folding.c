#include "runtime/folding.h"

#include "base/text.h"

/* Of the meanings that a run has evidence for, the last here is taken. */
enum meaning {
	MEANS_NOTHING,
	MEANS_DOTNET,
	MEANS_JVM,
	MEANS_ALLOCATION,
	MEANS_TYPE_LOADER,
	MEANS_JIT,
	MEANS_GC
};

/* What a frame is to a run, where that is no meaning. */
enum { CLASS_SYSTEM_LIBRARY = MEANS_GC + 1, CLASS_STUB };

static const char *const names[] = {
	[MEANS_DOTNET] = "[.NET runtime]",
	[MEANS_JVM] = "[JVM]",
	[MEANS_ALLOCATION] = "[allocation]",
	[MEANS_TYPE_LOADER] = "[type loader]",
	[MEANS_JIT] = "[JIT]",
	[MEANS_GC] = "[GC]",
};

struct rule {
	const char *prefix;
	uint8_t class;
};

static const struct rule modules[] = {
	{ "libcoreclr.so", MEANS_DOTNET },
	{ "libhostfxr.so", MEANS_DOTNET },
	{ "libhostpolicy.so", MEANS_DOTNET },
	{ "libSystem.Native.so", MEANS_DOTNET },
	{ "libclrjit.so", MEANS_JIT },
	{ "libclrgc", MEANS_GC },
	{ "libjvm.so", MEANS_JVM },
	{ "libc.so", CLASS_SYSTEM_LIBRARY },
	{ "libm.so", CLASS_SYSTEM_LIBRARY },
	{ "libstdc++.so", CLASS_SYSTEM_LIBRARY },
	{ "libgcc_s.so", CLASS_SYSTEM_LIBRARY },
	{ "libpthread", CLASS_SYSTEM_LIBRARY },
	{ "ld-", CLASS_SYSTEM_LIBRARY },
	{ 0 },
};

/* The kernel keeps 15 bytes of a thread's name. */
static const struct rule threads[] = {
	{ ".NET Server GC", MEANS_GC },
	{ ".NET BGC", MEANS_GC },
	{ ".NET Tiered", MEANS_JIT },
	{ "GC Thread#", MEANS_GC },
	{ "G1 ", MEANS_GC },
	{ "ZWorker", MEANS_GC },
	{ "ZDriver", MEANS_GC },
	{ "Shenandoah", MEANS_GC },
	{ "C1 Compiler", MEANS_JIT },
	{ "C2 Compiler", MEANS_JIT },
	{ 0 },
};

#define HELPERS "System.Runtime.CompilerServices."

/* The methods that lead into the runtime. */
static const struct rule callers[] = {
	{ "System.GC.Collect", MEANS_GC },
	{ "System.GC._Collect", MEANS_GC },
	{ "System.GC.Allocate", MEANS_ALLOCATION },
	{ "System.String.FastAllocateString", MEANS_ALLOCATION },
	{ "System.RuntimeTypeHandle.InternalAlloc", MEANS_ALLOCATION },
	{ "System.RuntimeTypeHandle.Instantiate", MEANS_TYPE_LOADER },
	{ "System.ModuleHandle.Resolve", MEANS_TYPE_LOADER },
	{ "System.Reflection.RuntimeAssembly.InternalLoad", MEANS_TYPE_LOADER },
	{ "System.Reflection.RuntimeModule.GetTypes", MEANS_TYPE_LOADER },
	{ "System.Runtime.Loader.AssemblyLoadContext.LoadFrom", MEANS_TYPE_LOADER },
	{ HELPERS "InitHelpers.", MEANS_TYPE_LOADER },
	{ HELPERS "GenericsHelpers.", MEANS_TYPE_LOADER },
	{ HELPERS "RuntimeHelpers.CompileMethod", MEANS_JIT },
	{ 0 },
};

static uint8_t look_up(const struct rule *rule, const char *name)
{
	while (rule->prefix && !text_starts_with(name, rule->prefix))
		rule++;
	return rule->class;
}

static bool is_meaning(uint8_t class)
{
	return class != MEANS_NOTHING && class <= MEANS_GC;
}

static uint8_t class_of_module(const char *module)
{
	return strcmp(module, "dotnet") ? look_up(modules, module) : MEANS_DOTNET;
}

bool folder_takes_module(const char *module)
{
	return is_meaning(class_of_module(module));
}

void folder_deinit(struct folder *folder)
{
	free(folder->classes.items);
	idmap_deinit(&folder->runs);
	id_list_deinit(&folder->run_frames);
}

static uint8_t *class_of(struct folder *folder, uint32_t frame)
{
	const struct profile *profile = folder->profile;

	for (uint32_t next; (next = (uint32_t)folder->classes.count) <= frame;) {
		uint8_t class = MEANS_NOTHING;

		if (profile->frames.items[next].kind == FRAME_UNNAMED)
			class = class_of_module(profile_frame_module(profile, next));
		else if (!strcmp(profile_frame_name(profile, next), "[runtime stub]"))
			class = CLASS_STUB;
		VEC_PUSH(&folder->classes, class);
	}
	return &folder->classes.items[frame];
}

void folder_set_role(struct folder *folder, uint32_t frame, enum frame_role role)
{
	uint8_t meaning = role == ROLE_COLLECTS	   ? MEANS_GC :
			  role == ROLE_ALLOCATES   ? MEANS_ALLOCATION :
			  role == ROLE_LOADS_TYPES ? MEANS_TYPE_LOADER :
						     MEANS_NOTHING;

	if (meaning && is_meaning(*class_of(folder, frame)))
		*class_of(folder, frame) = meaning;
}

static uint32_t folded_frame(struct folder *folder, enum meaning meaning, bool is_jvm, uint32_t run)
{
	struct profile *profile = folder->profile;
	uint32_t index = idmap_intern(&folder->runs, idmap_pair(run, 2 * meaning + is_jvm));

	if (index == folder->run_frames.count) {
		struct frame frame = {
			.name = profile_string(profile, names[meaning]),
			.module = profile_string(profile, is_jvm ? "libjvm.so" : "libcoreclr.so"),
			.kind = FRAME_NATIVE,
			.offset = run,
		};

		VEC_PUSH(&folder->run_frames, profile_intern_frame(profile, frame, IDMAP_NONE));
	}
	return folder->run_frames.items[index];
}

uint32_t folder_push(struct folder *folder, uint32_t stack, const uint32_t *frames, size_t count,
		     const char *thread)
{
	struct profile *profile = folder->profile;
	const char *caller = NULL;

	for (size_t i = 0; i < count;) {
		uint8_t class = profile->raw ? MEANS_NOTHING : *class_of(folder, frames[i]);

		if (!is_meaning(class)) {
			if (frame_kind_is_managed(profile->frames.items[frames[i]].kind))
				caller = profile_frame_name(profile, frames[i]);
			if (class != CLASS_STUB || !i)
				stack = stacks_push(&profile->stacks, stack, frames[i]);
			i++;
			continue;
		}
		bool is_jvm = class == MEANS_JVM;
		uint8_t meaning = caller ? look_up(callers, caller) : look_up(threads, thread);
		uint32_t run = STACK_EMPTY;

		for (; i < count && (class = *class_of(folder, frames[i])) && class != CLASS_STUB;
		     i++) {
			meaning = is_meaning(class) ? MAX(meaning, class) : meaning;
			if (!profile->drops_addresses)
				run = stacks_push(&profile->stacks, run, frames[i]);
		}
		stack = stacks_push(&profile->stacks, stack,
				    folded_frame(folder, meaning, is_jvm, run));
	}
	return stack;
}
