#include "source/lttng/tracepoints.h"

#include "base/text.h"
#include "runtime/dotnet/events.h"

#include <inttypes.h>

#define BIT(number) ((uint64_t)1 << (number))
#define PRIVATE_PROVIDER DOTNET_RUNTIME_PROVIDER "Private"
#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_*:"

struct group {
	uint64_t keywords; /* any of them; 0 for always */
	uint32_t level;
	const char *patterns;
};

/* By the keywords of ClrEtwAll.man. A runtime has only some of the names. */
static const struct group runtime_groups[] = {
	{ 0, 0, "RuntimeInformationStart" },
	{ BIT(0), LEVEL_INFORMATIONAL,
	  "GCStart*,GCEnd*,GCSuspendEE*,GCRestartEE*,GCHeapStats*,GCCreate*,GCFreeSegment*,"
	  "GCTerminate*,GCFinalizers*,GCMark*,GCTriggered,GCPerHeapHistory*,GCGlobalHeapHistory*,"
	  "GCDynamicEvent,GCLOHCompact" },
	{ BIT(0), LEVEL_VERBOSE,
	  "GCAllocationTick*,FinalizeObject,PinObjectAtGCTime,GCJoin*,GCFitBucketInfo,"
	  "IncreaseMemoryPressure,DecreaseMemoryPressure" },
	{ BIT(1), LEVEL_INFORMATIONAL, "SetGCHandle,DestroyGCHandle" },
	{ BIT(2), LEVEL_INFORMATIONAL,
	  "AssemblyLoadSt*,AssemblyLoadContext*,AssemblyLoadFrom*,AppDomainAssembly*,"
	  "ResolutionAttempted,KnownPathProbed" },
	{ BIT(3), LEVEL_INFORMATIONAL,
	  "ModuleLoad*,ModuleUnload*,DomainModuleLoad*,AssemblyLoad_V*,AssemblyUnload*,"
	  "AppDomainLoad*,AppDomainUnload*" },
	{ BIT(4) | BIT(5), LEVEL_INFORMATIONAL, "MethodLoad*,MethodUnload*,MethodJittingStarted*" },
	{ BIT(4), LEVEL_VERBOSE, "MethodJitMemory*" },
	{ BIT(11), LEVEL_INFORMATIONAL, "AppDomainMem*" },
	{ BIT(11) | BIT(16), LEVEL_INFORMATIONAL, "ThreadCreated,ThreadTerminated" },
	{ BIT(12), LEVEL_VERBOSE, "MethodJitInlining*,MethodJitTailCall*" },
	{ BIT(13), LEVEL_INFORMATIONAL, "ILStub*" },
	{ BIT(14), LEVEL_INFORMATIONAL, "Contention*" },
	{ BIT(15) | BIT(33), 2, "ExceptionThrown_V*" },
	{ BIT(15), LEVEL_INFORMATIONAL,
	  "ExceptionThrownStop,ExceptionCatch*,ExceptionFinally*,ExceptionFilter*" },
	{ BIT(16), LEVEL_INFORMATIONAL,
	  "ThreadPoolWorkerThreadSt*,ThreadPoolWorkerThreadWait,ThreadPoolWorkerThreadAdjustmentSample,"
	  "ThreadPoolWorkerThreadAdjustmentAdjustment,ThreadPoolMinMaxThreads,IOThread*,"
	  "YieldProcessorMeasurement" },
	{ BIT(16), LEVEL_VERBOSE,
	  "ThreadPoolWorkerThreadAdjustmentStats,ThreadPoolWorkingThreadCount" },
	{ BIT(16) | BIT(31), LEVEL_INFORMATIONAL, "ThreadCreating,ThreadRunning" },
	{ BIT(16) | BIT(31), LEVEL_VERBOSE, "ThreadPoolEnqueue,ThreadPoolDequeue,ThreadPoolIO*" },
	{ BIT(17), LEVEL_VERBOSE, "MethodILToNativeMap*" },
	{ BIT(19), LEVEL_INFORMATIONAL, "BulkType" },
	{ BIT(20), LEVEL_INFORMATIONAL, "GCBulkRoot*,GCBulkNode,GCBulkEdge,GCBulkRCW" },
	{ BIT(21), LEVEL_INFORMATIONAL, "GCSampledObjectAllocationHigh" },
	{ BIT(22), LEVEL_INFORMATIONAL, "GCBulkSurviving*,GCBulkMoved*,GCGenerationRange" },
	{ BIT(25), LEVEL_INFORMATIONAL, "GCSampledObjectAllocationLow" },
	{ BIT(32), LEVEL_INFORMATIONAL, "Debug*" },
	{ BIT(34), LEVEL_VERBOSE, "CodeSymbols" },
	{ BIT(36), LEVEL_INFORMATIONAL, "TieredCompilation*" },
	{ BIT(37), LEVEL_INFORMATIONAL, "R2RGetEntryPoint*" },
	{ BIT(38), LEVEL_INFORMATIONAL, "MethodDetails" },
	{ BIT(39), LEVEL_INFORMATIONAL, "TypeLoad*" },
	{ BIT(40), LEVEL_VERBOSE, "JitInstrumentationData*" },
	{ BIT(41), LEVEL_INFORMATIONAL, "ProfilerMessage" },
	{ BIT(42), LEVEL_VERBOSE, "WaitHandleWait*" },
	{ BIT(43), LEVEL_INFORMATIONAL, "AllocationSampled" },
	{ 0 },
};

static const struct group private_groups[] = {
	{ BIT(0), LEVEL_INFORMATIONAL, "GC*,BGC*,PrvGCMark*" },
	{ BIT(0), LEVEL_VERBOSE, "PrvFinalizeObject,PinPlugAtGCTime" },
	{ 0 },
};

void tracepoints_deinit(struct tracepoints *tracepoints)
{
	buffer_deinit(&tracepoints->names);
	buffer_deinit(&tracepoints->sources);
	buffer_deinit(&tracepoints->keywords);
}

/* The lttng command fails at a pattern that it is given twice. */
static void add_pattern(struct tracepoints *t, const char *prefix, const char *pattern)
{
	SCOPED(mem_drop) char *name = mem_printf(",%s%s,", prefix, pattern);
	SCOPED(mem_drop) char *all = mem_printf(",%s,", buffer_text(&t->names));

	if (!strstr(all, name))
		buffer_printf(&t->names, "%s%s%s", t->names.size ? "," : "", prefix, pattern);
}

/* Always verbose: that is where method events have names, and the tracepoints do the choosing. */
static void add_keywords(struct tracepoints *t, const char *provider, uint64_t keywords)
{
	buffer_printf(&t->keywords, "%s%s:0x%" PRIx64 ":%d", t->keywords.size ? "," : "", provider,
		      keywords, LEVEL_VERBOSE);
}

static void add_groups(struct tracepoints *t, const char *prefix, const struct group *groups,
		       const struct provider *provider)
{
	for (const struct group *group = groups; group->patterns; group++) {
		SCOPED(mem_drop) char *patterns = mem_strdup(group->patterns);

		if ((group->keywords && !(group->keywords & provider->keywords)) ||
		    (provider->level && provider->level < group->level))
			continue;
		for (char *rest = patterns, *pattern; (pattern = strsep(&rest, ","));)
			add_pattern(t, prefix, pattern);
	}
}

struct error *tracepoints_add_providers(struct tracepoints *t, const struct providers *providers)
{
	VEC_EACH (provider, &providers->list) {
		if (!strcasecmp(provider->name, DOTNET_RUNTIME_PROVIDER)) {
			add_groups(t, "DotNETRuntime:", runtime_groups, provider);
			add_keywords(t, DOTNET_RUNTIME_PROVIDER, provider->keywords);
		} else if (!strcasecmp(provider->name, PRIVATE_PROVIDER)) {
			add_groups(t, "DotNETRuntimePrivate:", private_groups, provider);
			add_keywords(t, PRIVATE_PROVIDER, provider->keywords);
		} else if (strpbrk(provider->name, "\"\\")) {
			return error_create(ERROR_USAGE,
					    "LTTng cannot filter for a source called %s",
					    provider->name);
		} else if (strcasecmp(provider->name, DOTNET_SAMPLER_PROVIDER) != 0) {
			buffer_printf(&t->sources, "%sEventSourceName == \"%s\"",
				      t->sources.size ? " || " : "", provider->name);
		}
	}
	return NULL;
}

struct error *tracepoints_add_names(struct tracepoints *t, const char *text)
{
	SCOPED(mem_drop) char *copy = mem_strdup(text);

	for (char *rest = copy, *pattern; (pattern = strsep(&rest, ","));) {
		pattern = text_trim(pattern);
		if (!*pattern || pattern[strspn(pattern, NAME_CHARACTERS)])
			return error_create(
				ERROR_USAGE,
				"'%s' is no tracepoint, as GCStart_V2 and Exception* are", pattern);
		add_pattern(t, strchr(pattern, ':') ? "" : "DotNETRuntime:", pattern);
	}
	return NULL;
}
