/* resources.h: the resources that a process is allowed, and how it fared under them. */
#pragma once

#include "base/json.h"

/** Recordings store this as it is: add members at the end. */
struct resource_limits {
	uint64_t cpu_quota_milli; /* in thousandths of a processor; 0 for none */
	uint64_t periods, throttled_periods, throttled_ns;
	uint64_t memory_limit; /* in bytes; 0 for none */
	uint64_t memory_used; /* less the file cache that the kernel would drop first */
};

/** The bytes that may still be used; UINT64_MAX without a limit. */
uint64_t limits_memory_room(const struct resource_limits *limits);

/** Whether so much time was lost to the quota that the profile does not explain the slowness. */
bool limits_are_throttling(const struct resource_limits *limits);
bool limits_memory_is_short(const struct resource_limits *limits);

/** For people; NULL if there is no such limit. The caller frees it. */
char *limits_describe_cpu(const struct resource_limits *limits);
char *limits_describe_memory(const struct resource_limits *limits);

void limits_json(struct json *json, const char *key, const struct resource_limits *limits);
