#include "base/resources.h"

#include "base/mem.h"
#include "base/units.h"

#define THROTTLED_WARNING_PERCENT 5
#define MEMORY_WARNING_PERCENT 90

uint64_t limits_memory_room(const struct resource_limits *limits)
{
	if (!limits->memory_limit)
		return UINT64_MAX;
	return limits->memory_limit - MIN(limits->memory_used, limits->memory_limit);
}

bool limits_are_throttling(const struct resource_limits *limits)
{
	return units_percent(limits->throttled_periods, limits->periods) >=
	       THROTTLED_WARNING_PERCENT;
}

bool limits_memory_is_short(const struct resource_limits *limits)
{
	return units_percent(limits->memory_used, limits->memory_limit) >= MEMORY_WARNING_PERCENT;
}

char *limits_describe_cpu(const struct resource_limits *limits)
{
	double quota = (double)limits->cpu_quota_milli / 1000;

	if (!limits->cpu_quota_milli)
		return NULL;
	if (!limits->throttled_periods)
		return mem_printf("a quota of %g CPU, never throttled", quota);
	return mem_printf("a quota of %g CPU, throttled for %s, in %.0f%% of its periods%s", quota,
			  units_time(limits->throttled_ns).text,
			  units_percent(limits->throttled_periods, limits->periods),
			  limits_are_throttling(limits) ? "; that time is lost in no method" : "");
}

char *limits_describe_memory(const struct resource_limits *limits)
{
	if (!limits->memory_limit)
		return NULL;
	return mem_printf("%s in use under a memory limit of %s, leaving %s",
			  units_size(limits->memory_used).text,
			  units_size(limits->memory_limit).text,
			  units_size(limits_memory_room(limits)).text);
}

void limits_json(struct json *json, const char *key, const struct resource_limits *limits)
{
	json_open(json, key, '{');
	if (limits->cpu_quota_milli)
		json_real(json, "cpu_quota", (double)limits->cpu_quota_milli / 1000);
	else
		json_null(json, "cpu_quota");
	json_number(json, "periods", limits->periods);
	json_number(json, "throttled_periods", limits->throttled_periods);
	json_number(json, "throttled_ns", limits->throttled_ns);
	if (limits->memory_limit) {
		json_number(json, "memory_limit", limits->memory_limit);
		json_number(json, "memory_used", limits->memory_used);
	} else {
		json_null(json, "memory_limit");
		json_null(json, "memory_used");
	}
	json_close(json, '}');
}
