#include "format/perf_script/perf_event.h"

/* The modifiers for user, kernel and hypervisor. With none, all are counted. */
#define LEVEL_LETTERS "ukh"
#define ALL_LEVELS 7

static const struct {
	const char *name;
	enum perf_counter counter;
} counters[] = {
	{ "cpu-clock", PERF_CPU_CLOCK }, { "task-clock", PERF_TASK_CLOCK },
	{ "cycles", PERF_CYCLES },	 { "cpu-cycles", PERF_CYCLES },
	{ "cpu_cycles", PERF_CYCLES },
};

/* Of "cycles:u", "cpu_core/cycles:P/" or "cpu-clock/period=1000/k". */
static struct slice take_part(struct slice *name)
{
	size_t size = 0;

	while (size < name->size && !strchr("/:,", name->text[size]))
		size++;
	struct slice part = slice_to(*name, size);

	*name = slice_from(*name, size + 1);
	return part;
}

static enum perf_counter find_counter(struct slice part)
{
	for (size_t i = 0; i < ARRAY_SIZE(counters); i++)
		if (slice_is(part, counters[i].name))
			return counters[i].counter;
	return PERF_OTHER;
}

static uint8_t parse_levels(struct slice rest)
{
	uint8_t levels = 0;

	while (rest.size) {
		struct slice part = take_part(&rest);

		for (size_t i = 0; LEVEL_LETTERS[i] && !memchr(part.text, '=', part.size); i++)
			if (memchr(part.text, LEVEL_LETTERS[i], part.size))
				levels |= (uint8_t)(1 << i);
	}
	return levels ?: ALL_LEVELS;
}

bool perf_cpu_events_admit(struct perf_cpu_events *events, struct slice name)
{
	struct slice rest = name, pmu = take_part(&rest);
	enum perf_counter counter = name.size ? find_counter(pmu) : PERF_UNNAMED;

	if (counter == PERF_OTHER)
		counter = find_counter(take_part(&rest));
	else
		pmu.size = 0;
	if (counter == PERF_OTHER || (events->counter && events->counter != counter))
		return false;
	uint32_t id = strtab_intern(&events->pmus, pmu.text, pmu.size);
	uint8_t levels = parse_levels(rest);

	while (events->levels.count <= id)
		VEC_PUSH(&events->levels, 0);
	if (events->levels.items[id] & levels)
		return false;
	events->levels.items[id] |= levels;
	events->counter = counter;
	return true;
}

void perf_cpu_events_deinit(struct perf_cpu_events *events)
{
	strtab_deinit(&events->pmus);
	free(events->levels.items);
}
