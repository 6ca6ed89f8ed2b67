#include "watch/readings.h"

#include "base/mem.h"

#include <sys/mman.h>

/* The oldest are about to be overwritten, and so are not read. */
#define MARGIN 16

struct readings {
	uint64_t count, capacity;
	struct metric_reading items[];
};

static size_t size_for(uint64_t capacity)
{
	return sizeof(struct readings) + capacity * sizeof(struct metric_reading);
}

struct readings *readings_create(uint64_t span_ns)
{
	uint64_t capacity = span_ns / READING_PERIOD_NS + MARGIN;
	struct readings *readings = mmap(NULL, size_for(capacity), PROT_READ | PROT_WRITE,
					 MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (readings == MAP_FAILED)
		return NULL;
	readings->capacity = capacity;
	return readings;
}

void readings_destroy(struct readings *readings)
{
	munmap(readings, size_for(readings->capacity));
}

void readings_add(struct readings *readings, const struct metric_reading *reading)
{
	uint64_t count = readings->count;

	readings->items[count % readings->capacity] = *reading;
	__atomic_store_n(&readings->count, count + 1, __ATOMIC_RELEASE);
}

struct reading_range readings_range(const struct readings *readings)
{
	uint64_t count = __atomic_load_n(&readings->count, __ATOMIC_ACQUIRE);

	return (struct reading_range){ count - MIN(count, readings->capacity - MARGIN), count };
}

const struct metric_reading *readings_get(const struct readings *readings, uint64_t number)
{
	return &readings->items[number % readings->capacity];
}

double readings_recent(const struct readings *readings, enum metric metric, uint64_t since_ns)
{
	struct reading_range range = readings_range(readings);
	double sum = 0, weight = 0;

	while (range.end > range.first) {
		const struct metric_reading *reading = readings_get(readings, --range.end);
		double value = reading->values[metric], share = (double)reading->window_ns;

		if (reading->time_ns <= since_ns)
			break;
		if (isnan(value))
			continue;
		if (!metric_table[metric].is_rate)
			return value;
		sum += value * share;
		weight += share;
	}
	return weight > 0 ? sum / weight : NAN;
}
