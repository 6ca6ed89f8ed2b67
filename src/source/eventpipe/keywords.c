#include "source/eventpipe/keywords.h"

#include "model/record.h"
#include "runtime/dotnet/events.h"
#include "source/eventpipe/names.h"

#define KEYWORD_CONTENTION 0x4000ULL
#define KEYWORD_EXCEPTION 0x8000ULL
#define KEYWORD_THREADING 0x10000ULL
#define KEYWORD_SAMPLED_OBJECTS 0x2200000ULL /* often, and seldom */
#define KEYWORD_HEAP_COLLECT 0x800000ULL
#define KEYWORD_WAIT_HANDLE 0x40000000000ULL
#define KEYWORD_ALLOCATION_SAMPLING 0x80000000000ULL

#define MONO_PROFILER_PROVIDER "Microsoft-DotNETRuntimeMonoProfiler"

#define FIRST_WITH_WAITS 9
#define FIRST_WITH_ALLOCATION_SAMPLING 10

struct profile_keywords keywords_for_profile(const struct recording *recording,
					     unsigned runtime_major)
{
	struct profile_keywords keywords = { recording->wants_gc_pauses ? KEYWORD_GC : 0 };
	bool wants_summary = recording->wants_summary_events;

	if (recording_wants(recording, SAMPLE_ALLOC)) {
		if (runtime_major >= FIRST_WITH_ALLOCATION_SAMPLING)
			keywords.informational |= KEYWORD_ALLOCATION_SAMPLING;
		else
			keywords.verbose |= KEYWORD_GC;
	}
	if (recording_wants(recording, SAMPLE_LOCK) && runtime_major >= FIRST_WITH_WAITS)
		keywords.verbose |= KEYWORD_WAIT_HANDLE;
	if (wants_summary || recording_wants(recording, SAMPLE_LOCK))
		keywords.informational |= KEYWORD_CONTENTION;
	if (wants_summary || recording_wants(recording, SAMPLE_EXCEPTION))
		keywords.informational |= KEYWORD_EXCEPTION;
	if (wants_summary)
		keywords.informational |= KEYWORD_GC | KEYWORD_THREADING;
	keywords.informational &= ~keywords.verbose;
	return keywords;
}

void keywords_plan_session(struct providers *providers, const struct recording *recording,
			   unsigned runtime_major)
{
	struct profile_keywords keywords = keywords_for_profile(recording, runtime_major);

	providers_deinit(providers);
	*providers = (struct providers){ 0 };
	if (sample_kind_is_timed(recording->kind))
		providers_push(providers, DOTNET_SAMPLER_PROVIDER, 0, LEVEL_INFORMATIONAL);
	/* A session has one level, and at the verbose one the collector tells of allocations. */
	if (keywords.verbose && !recording->wants_summary_events &&
	    !recording_wants(recording, SAMPLE_ALLOC))
		keywords.informational &= ~KEYWORD_GC;
	if (!keywords.verbose && keywords.informational & KEYWORD_GC) {
		providers_push(providers, DOTNET_RUNTIME_PROVIDER, keywords.informational,
			       LEVEL_INFORMATIONAL);
		return;
	}
	names_add_provider(providers);
	providers_find(providers, DOTNET_RUNTIME_PROVIDER)->keywords |= keywords.informational |
									keywords.verbose;
}

void keywords_drop_absent(struct providers *providers, const struct target *target,
			  const struct recording *recording)
{
	struct provider *provider = providers_find(providers, DOTNET_RUNTIME_PROVIDER);

	if (!provider || !target)
		return;
	struct runtime runtime = runtime_identify(target, false);
	uint64_t absent = provider->keywords & runtime.absent_keywords;

	/* A heap dump is asked for with both. */
	if (provider->keywords & KEYWORD_HEAP_COLLECT)
		absent &= ~KEYWORD_GC;
	if (absent & (KEYWORD_GC | KEYWORD_SAMPLED_OBJECTS | KEYWORD_ALLOCATION_SAMPLING))
		recording_notice(
			recording, true,
			"%s has no events for GCs or allocations, so they are not recorded; "
			"'sideflame stats' counts them",
			runtime.name);
	provider->keywords &= ~absent;
}

/* CoreCLR picks its slow, reporting allocator once; see PostRegistrationInit in eventtrace.cpp. */
void keywords_warn_of_late(const struct providers *providers, const struct recording *recording,
			   unsigned runtime_major)
{
	const struct provider *provider = providers_find(providers, DOTNET_RUNTIME_PROVIDER);

	if (provider && provider->keywords & KEYWORD_SAMPLED_OBJECTS)
		recording_notice(
			recording, true,
			"the runtime sends GCSampledObjectAllocationHigh and Low only if they were on "
			"when it started. %s gives the same types and stacks at any time, and "
			"'sideflame profile -e alloc' adds them up",
			runtime_major >= FIRST_WITH_ALLOCATION_SAMPLING ?
				"AllocationSampled (--clrevents allocationsampling)" :
				"GCAllocationTick (--clrevents gc --clreventlevel verbose)");
	if (providers_find(providers, MONO_PROFILER_PROVIDER))
		recording_notice(
			recording, true,
			"only MonoVM has " MONO_PROFILER_PROVIDER
			", and only if it was started with "
			"MONO_DIAGNOSTICS=--diagnostic-mono-profiler=enable. " DOTNET_RUNTIME_PROVIDER
			" tells of loads, compilations, exceptions and contention at any time");
}

unsigned keywords_records(const struct providers *providers)
{
	const struct provider *runtime = providers_find(providers, DOTNET_RUNTIME_PROVIDER);
	uint64_t on = runtime && (!runtime->level || runtime->level >= LEVEL_INFORMATIONAL) ?
			      runtime->keywords :
			      0;

	return (on & KEYWORD_GC ? 1U << RECORD_GC | 1U << RECORD_PAUSE : 0) |
	       (on & KEYWORD_ALLOCATION_SAMPLING ||
				(on & KEYWORD_GC && runtime->level >= LEVEL_VERBOSE) ?
			1U << RECORD_ALLOCATION :
			0) |
	       (on & KEYWORD_CONTENTION ? 1U << RECORD_LOCK : 0) |
	       (on & KEYWORD_EXCEPTION ? 1U << RECORD_EXCEPTION : 0) |
	       (on & KEYWORD_THREADING ? 1U << RECORD_POOL : 0);
}
