#include "model/metric.h"

#include <stdio.h>
#include <string.h>

#define LEVEL(name, label, unit) \
	{ \
		name, label, METRIC_IN_##unit, false \
	}
#define RATE(name, label, unit) \
	{ \
		name, label, METRIC_IN_##unit, true \
	}

const struct metric_info metric_table[METRICS] = {
	[METRIC_CPU] = RATE("cpu_percent", "CPU", PERCENT),
	[METRIC_CPU_LIMIT] = LEVEL("cpu_limit_percent", "CPU limit", PERCENT),
	[METRIC_THROTTLED] = RATE("throttled_percent", "Throttled periods", PERCENT),
	[METRIC_THROTTLED_TIME] = RATE("throttled_time_percent", "Throttled time", PERCENT),
	[METRIC_CPU_PERIODS] = RATE("cpu_periods_per_second", "Quota periods", COUNT),

	[METRIC_RSS] = LEVEL("rss_bytes", "RSS", BYTES),
	[METRIC_RSS_ANON] = LEVEL("rss_anon_bytes", "Anonymous RSS", BYTES),
	[METRIC_SWAP] = LEVEL("swap_bytes", "Swap", BYTES),
	[METRIC_MEMORY] = LEVEL("memory_bytes", "Container memory", BYTES),
	[METRIC_MEMORY_LIMIT] = LEVEL("memory_limit_bytes", "Memory limit", BYTES),
	[METRIC_MEMORY_PERCENT] = LEVEL("memory_percent", "Memory limit used", PERCENT),
	[METRIC_OOM_KILLS] = LEVEL("oom_kills", "OOM kills", COUNT),
	[METRIC_MAJOR_FAULTS] = RATE("major_faults_per_second", "Major faults", COUNT),

	[METRIC_HEAP] = LEVEL("heap_bytes", "Heap", BYTES),
	[METRIC_HEAP_AFTER_GC] = LEVEL("heap_after_gc_bytes", "Heap after GC", BYTES),
	[METRIC_HEAP_COMMITTED] = LEVEL("heap_committed_bytes", "Heap committed", BYTES),
	[METRIC_HEAP_LIMIT] = LEVEL("heap_limit_bytes", "Heap limit", BYTES),
	[METRIC_HEAP_YOUNG] = LEVEL("heap_young_bytes", "Young generation", BYTES),
	[METRIC_HEAP_MIDDLE] = LEVEL("heap_middle_bytes", "Middle generation", BYTES),
	[METRIC_HEAP_OLD] = LEVEL("heap_old_bytes", "Old generation", BYTES),
	[METRIC_HEAP_LARGE] = LEVEL("heap_large_bytes", "Large objects", BYTES),
	[METRIC_HEAP_PINNED] = LEVEL("heap_pinned_bytes", "Pinned objects", BYTES),
	[METRIC_METASPACE] = LEVEL("metaspace_bytes", "Metaspace", BYTES),
	[METRIC_ALLOC] = RATE("alloc_bytes_per_second", "Allocation", BYTES),

	[METRIC_GC_PAUSE] = RATE("gc_pause_percent", "GC pauses", PERCENT),
	[METRIC_GC_YOUNG] = RATE("gc_young_per_second", "Young GCs", COUNT),
	[METRIC_GC_MIDDLE] = RATE("gc_middle_per_second", "Middle GCs", COUNT),
	[METRIC_GC_OLD] = RATE("gc_old_per_second", "Old GCs", COUNT),

	[METRIC_THREADS] = LEVEL("threads", "Threads", COUNT),
	[METRIC_THREAD_LIMIT] = LEVEL("thread_limit", "Thread limit", COUNT),
	[METRIC_POOL_THREADS] = LEVEL("threadpool_threads", "Pool threads", COUNT),
	[METRIC_POOL_QUEUE] = LEVEL("threadpool_queue", "Pool queue", COUNT),
	[METRIC_POOL_COMPLETED] = RATE("threadpool_items_per_second", "Pool work items", COUNT),
	[METRIC_CONTENTIONS] = RATE("lock_contentions_per_second", "Lock contention", COUNT),
	[METRIC_EXCEPTIONS] = RATE("exceptions_per_second", "Exceptions", COUNT),

	[METRIC_JIT_METHODS] = RATE("jit_methods_per_second", "Methods compiled", COUNT),
	[METRIC_JIT_TIME] = RATE("jit_percent", "JIT time", PERCENT),
	[METRIC_CLASSES] = LEVEL("classes", "Classes", COUNT),

	[METRIC_DESCRIPTORS] = LEVEL("descriptors", "Descriptors", COUNT),
	[METRIC_DESCRIPTOR_LIMIT] = LEVEL("descriptor_limit", "Descriptor limit", COUNT),
	[METRIC_SOCKETS] = LEVEL("sockets", "Sockets", COUNT),

	[METRIC_CPU_WAIT] = RATE("cpu_wait_percent", "Waiting for CPU", PERCENT),
	[METRIC_PROCESSORS] = LEVEL("processors", "Processors", COUNT),
};

enum metric metric_find(const char *name)
{
	enum metric metric = 0;

	while (metric < METRICS && strcmp(metric_table[metric].name, name) != 0)
		metric++;
	return metric;
}

struct label metric_format(const struct metric_info *info, double value)
{
	bool is_plain = value >= 0 && value <= METRIC_MAX_VALUE;
	struct label label = { "-" };

	if (isnan(value))
		return label;
	if (info->unit == METRIC_IN_PERCENT) {
		snprintf(label.text, sizeof(label.text), is_plain ? "%.1f%%" : "%.3g%%", value);
		return label;
	}
	if (is_plain && info->unit == METRIC_IN_BYTES)
		label = units_size((uint64_t)(value + 0.5));
	else if (is_plain && value >= 100)
		label = units_count((uint64_t)(value + 0.5));
	else
		snprintf(label.text, sizeof(label.text), "%.3g", value);
	size_t length = strlen(label.text);

	snprintf(label.text + length, sizeof(label.text) - length, "%s", info->is_rate ? "/s" : "");
	return label;
}

void metric_values_clear(double *values)
{
	for (enum metric metric = 0; metric < METRICS; metric++)
		values[metric] = NAN;
}
