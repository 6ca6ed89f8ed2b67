/* events.c: Mono's profiler callbacks as tracepoints. Each first asks whether anyone listens. */
#include "module.h"
#include "provider.h"

#include <mono/metadata/assembly.h>
#include <mono/metadata/debug-helpers.h>
#include <mono/metadata/image.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ALLOCATION_TICK_BYTES 102400 /* as CoreCLR's */
#define LARGE_OBJECT_BYTES 8000 /* SGen's limit */
#define MAX_TEXT 2048

/* Values of ClrEtwAll.man. */
enum { SUSPEND_FOR_GC = 1, GC_BLOCKING = 0, GC_BACKGROUND = 1, DEPTH_FULL = 2 };
enum { EXCEPTION_HAS_INNER = 0x1, EXCEPTION_CLS_COMPLIANT = 0x10 };
enum { METHOD_DYNAMIC = 0x1, METHOD_JITTED = 0x8 };
enum { MODULE_DYNAMIC = 0x4, MODULE_MANIFEST = 0x8, ASSEMBLY_DYNAMIC = 0x2 };

#define UNUSED __attribute__((unused))

static MonoProfilerHandle own_handle;

static void drop_text(char **text)
{
	mono_free(*text);
}

#define MONO_TEXT __attribute__((cleanup(drop_text))) char *

static char *class_name(MonoClass *class)
{
	return mono_type_get_name(mono_class_get_type(class));
}

static void on_allocation(UNUSED MonoProfiler *profiler, MonoObject *object)
{
	static __thread uint64_t amounts[2];
	uint64_t size = mono_object_get_size(object);
	bool is_large = size > LARGE_OBJECT_BYTES;

	amounts[is_large] += size;
	if (amounts[is_large] < ALLOCATION_TICK_BYTES)
		return;
	KEEP_ERRNO();
	MonoClass *class = mono_object_get_class(object);
	MONO_TEXT name = class_name(class);

	FIRE(GCAllocationTick_V3, amounts[is_large], is_large, class, name, object);
	amounts[is_large] = 0;
}

/*
 * A call for each object makes allocation several times slower, so it is there only while a session
 * wants it. LTTng does not tell when that changes; a program that allocates soon collects.
 */
static void follow_allocation_tracepoint(void)
{
	mono_profiler_set_gc_allocation_callback(own_handle,
						 IS_ON(GCAllocationTick_V3) ? on_allocation : NULL);
}

/*
 * Mono holds its collector's lock. Stopped threads may hold any other, so nothing here takes one.
 * Mono's header calls the last parameter is_serial, but SGen passes the opposite.
 */
static void on_gc(UNUSED MonoProfiler *profiler, MonoProfilerGCEvent event, uint32_t generation,
		  mono_bool is_concurrent)
{
	static uint32_t count, running[2];
	bool is_full = generation;
	KEEP_ERRNO();

	switch (event) {
	case MONO_GC_EVENT_PRE_STOP_WORLD:
		provider_prepare_thread();
		follow_allocation_tracepoint();
		FIRE(GCSuspendEEBegin_V1, SUSPEND_FOR_GC, count);
		break;
	case MONO_GC_EVENT_POST_STOP_WORLD:
		FIRE(GCSuspendEEEnd_V1);
		break;
	case MONO_GC_EVENT_START:
		running[is_full] = ++count;
		FIRE(GCStart_V2, count, is_full ? DEPTH_FULL : 0,
		     is_concurrent ? GC_BACKGROUND : GC_BLOCKING);
		break;
	case MONO_GC_EVENT_END:
		FIRE(GCEnd_V1, running[is_full], is_full ? DEPTH_FULL : 0);
		break;
	case MONO_GC_EVENT_PRE_START_WORLD:
		FIRE(GCRestartEEBegin_V1);
		break;
	case MONO_GC_EVENT_POST_START_WORLD:
		FIRE(GCRestartEEEnd_V1);
		break;
	default:
		break;
	}
}

static __thread uint32_t finalized;

static void on_finalizers_begin(UNUSED MonoProfiler *profiler)
{
	finalized = 0;
	FIRE(GCFinalizersBegin_V1);
}

static void on_finalized(UNUSED MonoProfiler *profiler, UNUSED MonoObject *object)
{
	finalized++;
}

static void on_finalizers_end(UNUSED MonoProfiler *profiler)
{
	FIRE(GCFinalizersEnd_V1, finalized);
}

/* Both run in the thread itself. */
static void on_thread_start(UNUSED MonoProfiler *profiler, uintptr_t id)
{
	KEEP_ERRNO();

	FIRE(ThreadCreated, id, mono_domain_get(), (uint32_t)syscall(SYS_gettid));
}

static void on_thread_stop(UNUSED MonoProfiler *profiler, uintptr_t id)
{
	KEEP_ERRNO();

	FIRE(ThreadTerminated, id, mono_domain_get());
}

/* Read in place, since a property's getter would run the application's code. */
static void read_exception_field(MonoObject *exception, const char *name, void *value, size_t size)
{
	MonoClassField *field = mono_class_get_field_from_name(mono_get_exception_class(), name);

	if (field)
		memcpy(value, (char *)exception + mono_field_get_offset(field), size);
}

/* mono_string_to_utf8() fails on a lone surrogate, and has no limit. */
static void copy_string(char out[MAX_TEXT], MonoString *string)
{
	const mono_unichar2 *units = string ? mono_string_chars(string) : NULL;
	int length = string ? mono_string_length(string) : 0;
	size_t size = 0;

	for (int i = 0; i < length && size + 4 < MAX_TEXT; i++) {
		uint32_t c = units[i];

		if (c >> 10 == 0x36 && i + 1 < length && units[i + 1] >> 10 == 0x37)
			c = 0x10000 + ((c & 0x3ff) << 10) + (units[++i] & 0x3ff);
		else if (!c || c >> 11 == 0x1b)
			c = 0xfffd;
		int more = (c >= 0x80) + (c >= 0x800) + (c >= 0x10000);

		out[size++] = (char)(more ? 0xff80 >> more | c >> 6 * more : c);
		while (more--)
			out[size++] = (char)(0x80 | (c >> 6 * more & 0x3f));
	}
	out[size] = '\0';
}

static void on_throw(UNUSED MonoProfiler *profiler, MonoObject *exception)
{
	if (!IS_ON(ExceptionThrown_V1) || !exception)
		return;
	KEEP_ERRNO();
	MonoClass *class = mono_object_get_class(exception);
	MONO_TEXT type = class_name(class);
	bool is_exception = mono_class_is_subclass_of(class, mono_get_exception_class(), false);
	void *string = NULL, *inner = NULL;
	uint32_t result = 0;
	char message[MAX_TEXT];

	/* IL can throw any object. */
	if (is_exception) {
		read_exception_field(exception, "_message", &string, sizeof(string));
		read_exception_field(exception, "_innerException", &inner, sizeof(inner));
		read_exception_field(exception, "_HResult", &result, sizeof(result));
	}
	copy_string(message, string);
	FIRE(ExceptionThrown_V1, type, message, result,
	     (inner ? EXCEPTION_HAS_INNER : 0) | (is_exception ? EXCEPTION_CLS_COMPLIANT : 0));
}

static uint32_t il_size(MonoMethod *method)
{
	/* The body's header, ECMA-335 II.25.4. mono_method_get_header() would load its locals'
	 * types. */
	MonoImage *image = mono_class_get_image(mono_method_get_class(method));
	uint32_t token = mono_method_get_token(method), size = 0;

	if (mono_metadata_token_table(token) != MONO_TABLE_METHOD || mono_image_is_dynamic(image))
		return 0;
	uint32_t rva = mono_metadata_decode_row_col(
		mono_image_get_table_info(image, MONO_TABLE_METHOD),
		(int)mono_metadata_token_index(token) - 1, MONO_METHOD_RVA);
	const uint8_t *body = rva ? (const uint8_t *)mono_image_rva_map(image, rva) : NULL;

	if (body && (body[0] & 3) == 2)
		return body[0] >> 2;
	if (body)
		memcpy(&size, body + 4, sizeof(size));
	return size;
}

/* @info is NULL when the compiling starts. */
static void fire_method(MonoMethod *method, MonoJitInfo *info)
{
	KEEP_ERRNO();
	MonoClass *class = mono_method_get_class(method);
	MonoMethodSignature *signature = mono_method_signature(method);
	MONO_TEXT type = class_name(class);
	MONO_TEXT result =
		signature ? mono_type_get_name(mono_signature_get_return_type(signature)) : NULL;
	MONO_TEXT parameters = signature ? mono_signature_get_desc(signature, true) : NULL;
	char text[MAX_TEXT];
	struct method_facts facts = { .id = method,
				      .module = mono_class_get_image(class),
				      .token = mono_method_get_token(method),
				      .type = type,
				      .name = mono_method_get_name(method),
				      .signature = text };

	snprintf(text, sizeof(text), "%s  (%s)", result ?: "", parameters ?: "");
	if (!info) {
		facts.size = il_size(method);
		FIRE(MethodJittingStarted_V1, &facts);
		return;
	}
	facts.start = mono_jit_info_get_code_start(info);
	facts.size = (uint32_t)mono_jit_info_get_code_size(info);
	facts.flags = METHOD_JITTED | (facts.token ? 0 : METHOD_DYNAMIC);
	FIRE(MethodLoadVerbose_V1, &facts);
}

static void on_jit_begin(UNUSED MonoProfiler *profiler, MonoMethod *method)
{
	if (IS_ON(MethodJittingStarted_V1))
		fire_method(method, NULL);
}

static void on_jit_done(UNUSED MonoProfiler *profiler, MonoMethod *method, MonoJitInfo *info)
{
	if (IS_ON(MethodLoadVerbose_V1) && info)
		fire_method(method, info);
}

/* An image is loaded before it has an assembly, so a module is told of with its assembly. */
static void fire_assembly(MonoAssembly *assembly, bool is_load)
{
	KEEP_ERRNO();
	MonoImage *image = mono_assembly_get_image(assembly);

	if (!image)
		return;
	MONO_TEXT name = mono_stringify_assembly_name(mono_assembly_get_name(assembly));
	const char *path = mono_image_get_filename(image) ?: "";
	bool is_dynamic = mono_image_is_dynamic(image);
	uint32_t flags = is_dynamic ? ASSEMBLY_DYNAMIC : 0;
	uint32_t module_flags = MODULE_MANIFEST | (is_dynamic ? MODULE_DYNAMIC : 0);

	if (is_load) {
		FIRE(AssemblyLoad_V1, assembly, mono_domain_get(), flags, name);
		FIRE(ModuleLoad_V2, image, assembly, module_flags, path);
	} else {
		FIRE(ModuleUnload_V2, image, assembly, module_flags, path);
		FIRE(AssemblyUnload_V1, assembly, mono_domain_get(), flags, name);
	}
}

static void on_assembly_load(UNUSED MonoProfiler *profiler, MonoAssembly *assembly)
{
	if (IS_ON(AssemblyLoad_V1) || IS_ON(ModuleLoad_V2))
		fire_assembly(assembly, true);
}

static void on_assembly_unload(UNUSED MonoProfiler *profiler, MonoAssembly *assembly)
{
	if (IS_ON(AssemblyUnload_V1) || IS_ON(ModuleUnload_V2))
		fire_assembly(assembly, false);
}

static __thread uint64_t contended_ns;

static void on_contention(UNUSED MonoProfiler *profiler, MonoObject *object)
{
	KEEP_ERRNO();

	contended_ns = IS_ON(ContentionStop_V1) ? now_ns() : 0;
	FIRE(ContentionStart_V2, object);
}

static void on_contention_end(UNUSED MonoProfiler *profiler, UNUSED MonoObject *object)
{
	KEEP_ERRNO();

	if (contended_ns)
		FIRE(ContentionStop_V1, (double)(now_ns() - contended_ns));
	contended_ns = 0;
}

/* By now a sideflame that held us at start-up has begun its session. */
static void on_runtime_start(UNUSED MonoProfiler *profiler)
{
	follow_allocation_tracepoint();
}

void events_start(MonoProfilerHandle handle)
{
	if (!provider_is_loaded())
		return;
	own_handle = handle;
	mono_profiler_enable_allocations(); /* possible only now */
	mono_profiler_set_runtime_initialized_callback(handle, on_runtime_start);
	mono_profiler_set_gc_event_callback(handle, on_gc);
	mono_profiler_set_gc_finalizing_callback(handle, on_finalizers_begin);
	mono_profiler_set_gc_finalized_object_callback(handle, on_finalized);
	mono_profiler_set_gc_finalized_callback(handle, on_finalizers_end);
	mono_profiler_set_thread_started_callback(handle, on_thread_start);
	mono_profiler_set_thread_stopped_callback(handle, on_thread_stop);
	mono_profiler_set_exception_throw_callback(handle, on_throw);
	mono_profiler_set_jit_begin_callback(handle, on_jit_begin);
	mono_profiler_set_jit_done_callback(handle, on_jit_done);
	mono_profiler_set_assembly_loaded_callback(handle, on_assembly_load);
	mono_profiler_set_assembly_unloading_callback(handle, on_assembly_unload);
	mono_profiler_set_monitor_contention_callback(handle, on_contention);
	mono_profiler_set_monitor_acquired_callback(handle, on_contention_end);
	mono_profiler_set_monitor_failed_callback(handle, on_contention_end);
}
