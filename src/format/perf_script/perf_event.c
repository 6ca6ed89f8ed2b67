#include "format/perf_script/perf_event.h"

#include "base/slice.h"

/* The modifiers for user, kernel and hypervisor. With none, all are counted. */
#define LEVEL_LETTERS "ukh"
#define ALL_LEVELS 7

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

static enum sample_kind find_kind(struct slice counter)
{
	SCOPED(mem_drop) char *name = mem_strndup(counter.text, counter.size);
	enum sample_kind kind = sample_kind_find(name);

	if (!strcmp(name, "cpu-clock") || !strcmp(name, "task-clock"))
		return SAMPLE_CPU;
	return sample_kind_is_perf_event(kind) ? kind : SAMPLE_OWN;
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

enum sample_kind perf_events_admit(struct perf_events *events, const char *name)
{
	struct slice rest = slice_of(name), pmu = { "" }, counter = take_part(&rest);

	if (find_kind(counter) == SAMPLE_OWN && name[counter.size] == '/') {
		pmu = counter;
		counter = take_part(&rest);
	}
	enum sample_kind kind = *name ? find_kind(counter) : SAMPLE_CPU;

	if (kind == SAMPLE_OWN)
		counter = slice_of(name);
	else if (kind != SAMPLE_CPU) /* whichever alias it goes by */
		counter = slice_of(sample_kinds[kind].name);
	uint32_t id = strtab_intern(&events->names, counter.text, counter.size) + 1;
	uint8_t levels = parse_levels(rest);
	uint8_t *counted =
		IDMAP_ITEM(&events->places, &events->levels,
			   idmap_pair(kind, strtab_intern(&events->names, pmu.text, pmu.size)));

	if ((events->counters[kind] && events->counters[kind] != id) || *counted & levels)
		return SAMPLE_KINDS;
	*counted |= levels;
	events->counters[kind] = id;
	return kind;
}

void perf_events_deinit(struct perf_events *events)
{
	strtab_deinit(&events->names);
	idmap_deinit(&events->places);
	free(events->levels.items);
}
