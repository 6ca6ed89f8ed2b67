#include "runtime/dotnet_trace/internal_frames.h"

#include "base/text.h"

static const char *const runtime_parts[] = {
	"System.Runtime.EH.",
	"System.Runtime.StackFrameIterator.",
	"System.Runtime.ExceptionServices.InternalCalls.",
	"System.Runtime.InternalCalls.",
	"System.Runtime.RuntimeImports.",
	"System.Diagnostics.Tracing.NativeRuntimeEventSource.",
	"System.Exception.AppendExceptionStackFrame(",
	"Rhp", /* NativeAOT's helpers */
	"RhThrow",
	"RhRethrow",
};

#define DISPATCH "System.Runtime.ExceptionServices.ExceptionDispatchInfo.Throw("

static const char *const await_parts[] = {
	DISPATCH,
	"System.Runtime.CompilerServices.TaskAwaiter",
	"System.Runtime.CompilerServices.ConfiguredTaskAwaitable",
	"System.Runtime.CompilerServices.ValueTaskAwaiter",
	"System.Runtime.CompilerServices.ConfiguredValueTaskAwaitable",
	"System.Runtime.CompilerServices.AsyncHelpers.",
};

/* What locks are built of. */
static const char *const wait_parts[] = {
	"System.Threading.Monitor.",	  "System.Threading.Lock.",
	"System.Threading.ObjectHeader.", "System.Threading.Condition.",
	"System.Threading.WaitHandle.",	  "System.Threading.WaitSubsystem.",
};

static const struct lock_class {
	const char *name;
	bool tells_of_contention;
} lock_classes[] = {
	{ "System.Threading.Monitor", true },
	{ "System.Threading.Lock", true },
	{ "System.Threading.SemaphoreSlim", false },
	{ "System.Threading.ReaderWriterLockSlim", false },
	{ "System.Threading.ReaderWriterLock", false },
};

/* With no module before it, as a raw name has. */
static const char *top_name(const struct profile *profile, uint32_t stack)
{
	const char *name = profile_frame_name(profile, stacks_frame(&profile->stacks, stack));
	const char *mark = profile->raw ? strchr(name, '!') : NULL;

	return mark ? mark + 1 : name;
}

static bool starts_with_any(const char *name, const char *const *prefixes, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (text_starts_with(name, prefixes[i]))
			return true;
	return false;
}

static enum frame_kind top_kind(const struct profile *profile, uint32_t stack)
{
	return profile->frames.items[stacks_frame(&profile->stacks, stack)].kind;
}

/* An unnamed frame is dropped only if one of the runtime's frames lies beneath it. */
uint32_t internal_frames_drop(const struct profile *profile, uint32_t stack)
{
	uint32_t parent;

	for (uint32_t at = stack; at && (parent = stacks_parent(&profile->stacks, at));
	     at = parent) {
		enum frame_kind kind = top_kind(profile, at);

		if (kind == FRAME_NATIVE || kind == FRAME_KERNEL ||
		    starts_with_any(top_name(profile, at), runtime_parts,
				    ARRAY_SIZE(runtime_parts)))
			stack = parent;
		else if (kind != FRAME_UNNAMED)
			break;
	}
	return stack;
}

enum thrower internal_frames_thrower(const struct profile *profile, uint32_t stack)
{
	uint32_t top = internal_frames_drop(profile, stack);
	const char *name = top ? top_name(profile, top) : "";

	if (text_starts_with(name, "System.Reflection.MethodBaseInvoker.InterpretedInvoke"))
		return THROWER_REFLECTION;
	return text_starts_with(name, DISPATCH) ? THROWER_DISPATCH : THROWER_CODE;
}

uint32_t internal_frames_drop_throw(const struct profile *profile, uint32_t stack)
{
	stack = internal_frames_drop(profile, stack);
	while (stack && stacks_parent(&profile->stacks, stack) &&
	       starts_with_any(top_name(profile, stack), await_parts, ARRAY_SIZE(await_parts)))
		stack = stacks_parent(&profile->stacks, stack);
	return stack;
}

static const struct lock_class *class_of(const char *method)
{
	for (size_t i = 0; i < ARRAY_SIZE(lock_classes); i++)
		if (text_starts_with(method, lock_classes[i].name) &&
		    method[strlen(lock_classes[i].name)] == '.')
			return &lock_classes[i];
	return NULL;
}

/* The runtime does not name the precompiled stubs through which a wait calls it. */
static bool is_stub(const struct profile *profile, uint32_t stack)
{
	return (top_kind(profile, stack) == FRAME_UNNAMED ||
		!strcmp(top_name(profile, stack), "[native call]")) &&
	       starts_with_any(top_name(profile, stacks_parent(&profile->stacks, stack)),
			       wait_parts, ARRAY_SIZE(wait_parts));
}

const char *internal_frames_drop_lock(const struct profile *profile, uint32_t *stack,
				      bool may_be_idle)
{
	const struct lock_class *lock = &lock_classes[0];
	uint32_t at = internal_frames_drop(profile, *stack);

	for (; at && stacks_parent(&profile->stacks, at);
	     at = stacks_parent(&profile->stacks, at)) {
		const char *name = top_name(profile, at);

		if (class_of(name))
			lock = class_of(name);
		else if (!starts_with_any(name, wait_parts, ARRAY_SIZE(wait_parts)) &&
			 !is_stub(profile, at))
			break;
	}
	*stack = at;
	/* A queue's consumer waits on a semaphore for work. */
	if (may_be_idle && (lock->tells_of_contention ||
			    text_starts_with(top_name(profile, at), "System.Collections.")))
		return NULL;
	return lock->name;
}
