/*
 * readings.h: a process's last metrics, in a ring that its worker fills and the supervisor reads.
 *
 * It is memory that both share, so that a reading a second from each worker wakes nobody.
 */
#pragma once

#include "model/metric.h"

#define READING_PERIOD_NS NS_PER_S

struct readings;

/** With room for those of @span_ns. Children that are forked from now on share it. May be NULL. */
struct readings *readings_create(uint64_t span_ns);
void readings_destroy(struct readings *readings);

void readings_add(struct readings *readings, const struct metric_reading *reading);

/** Readings are numbered from 0. Those from ->first to before ->end can be had. */
struct reading_range {
	uint64_t first, end;
};

struct reading_range readings_range(const struct readings *readings);
const struct metric_reading *readings_get(const struct readings *readings, uint64_t number);

/** Of the readings after @since_ns, a level's last value or a rate's mean; NAN if none has it. */
double readings_recent(const struct readings *readings, enum metric metric, uint64_t since_ns);
