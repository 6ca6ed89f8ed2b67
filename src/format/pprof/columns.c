#include "format/pprof/columns.h"

static const struct {
	const char *name;
	enum weight_unit unit;
	uint64_t scale;
} units[] = {
	{ "nanoseconds", UNIT_NANOSECONDS, 1 },
	{ "ns", UNIT_NANOSECONDS, 1 },
	{ "microseconds", UNIT_NANOSECONDS, 1000 },
	{ "us", UNIT_NANOSECONDS, 1000 },
	{ "milliseconds", UNIT_NANOSECONDS, NS_PER_MS },
	{ "ms", UNIT_NANOSECONDS, NS_PER_MS },
	{ "seconds", UNIT_NANOSECONDS, NS_PER_S },
	{ "bytes", UNIT_BYTES, 1 },
	{ "kilobytes", UNIT_BYTES, KIB },
	{ "megabytes", UNIT_BYTES, MIB },
};

/* Sets the column's ->scale too. */
static enum weight_unit find_unit(struct pprof_column *column)
{
	for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
		if (strcasecmp(column->unit, units[i].name) != 0)
			continue;
		column->scale = units[i].scale;
		return units[i].unit;
	}
	column->scale = 1;
	return UNIT_COUNT;
}

static enum sample_kind find_kind(struct pprof_column *column)
{
	return sample_kind_guess(column->name, find_unit(column));
}

/* Counts of a timer's samples are time. Any other column is a kind of its own. */
static void take_unknown(struct pprof_columns *columns, struct pprof_column *column,
			 struct profile *profile)
{
	enum weight_unit unit = find_unit(column);
	enum sample_kind timer = find_kind(&columns->period);
	uint64_t period_ns = MIN(columns->period.period, UINT32_MAX) * columns->period.scale;

	if (unit == UNIT_COUNT && sample_kind_is_timed(timer) && period_ns &&
	    (strcasestr(column->name, "sample") || strcasestr(column->name, "event"))) {
		column->kind = timer;
		column->scale = period_ns;
	} else {
		profile_own_series(profile, column->name, unit);
	}
}

/* Numbers of objects are scaled up from the samples, and so do not count them. */
static void find_counter(struct pprof_columns *columns, int index, enum weight_unit unit)
{
	struct pprof_column *column = &columns->list[index];
	struct pprof_column period = columns->period, probe = *column;

	if (find_unit(&period) == unit)
		column->period = MIN(period.period, UINT32_MAX) * period.scale;
	column->counter = find_unit(&probe) == UNIT_COUNT ? index : -1;
	for (int i = index + 1; i >= index - 1 && i >= 0; i -= 2) {
		if (i == (int)columns->count)
			continue;
		probe = columns->list[i];
		if (find_unit(&probe) == UNIT_COUNT &&
		    !(column->period > 1 && strstr(probe.name, "objects")) &&
		    (i < index ? column->counter != index || strstr(probe.name, "sample") :
				 columns->count == 2 && column->counter != index))
			column->counter = i;
	}
}

static struct pprof_column *find_column(struct pprof_columns *columns, const char *name)
{
	for (size_t i = 0; i < columns->count; i++)
		if (!strcmp(columns->list[i].name, name))
			return &columns->list[i];
	return NULL;
}

/* Returns whether there is any. Of two for one kind the later wins, but for the halves of a sum. */
static bool choose_known(struct pprof_columns *columns)
{
	const struct pprof_column *taken[SAMPLE_KINDS] = { 0 };
	bool has_any = false;

	for (size_t i = columns->count; i--;) {
		struct pprof_column *column = &columns->list[i];
		enum sample_kind kind = find_kind(column);

		if (kind == SAMPLE_OWN || (taken[kind] && !(strstr(taken[kind]->name, "tlab") &&
							    strstr(column->name, "tlab"))))
			continue;
		column->kind = kind;
		taken[kind] = column;
		has_any = true;
	}
	return has_any;
}

static char *list_names(const struct pprof_columns *columns)
{
	SCOPED(buffer_deinit) struct buffer names = { 0 };

	for (size_t i = 0; i < columns->count; i++)
		buffer_printf(&names, "%s%.60s", i ? ", " : "", columns->list[i].name);
	return buffer_take(&names);
}

struct error *pprof_columns_choose(struct pprof_columns *columns, struct profile *profile)
{
	SCOPED(mem_drop) char *names = list_names(columns);
	struct pprof_column *only = NULL;

	for (size_t i = 0; i < columns->count; i++)
		columns->list[i].kind = SAMPLE_KINDS;
	if (profile->sample_index && !(only = find_column(columns, profile->sample_index)))
		return error_create(ERROR_FAILED, "it has no column '%s', only %s",
				    profile->sample_index, names);
	if (!only && !choose_known(columns))
		only = find_column(columns, columns->preferred) ?:
								  &columns->list[columns->count - 1];
	if (only && (only->kind = find_kind(only)) == SAMPLE_OWN)
		take_unknown(columns, only, profile);
	SCOPED(mem_drop)
	char *absent = profile->sample_index ? mem_printf("its column '%s' is read", only->name) :
					       mem_printf("its columns are %s", names);

	for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++)
		profile->series[kind].why_empty = profile_keep(profile, absent);
	for (size_t i = 0; i < columns->count; i++) {
		const struct pprof_column *column = &columns->list[i];

		if (column->kind == SAMPLE_KINDS)
			continue;
		struct series *series = &profile->series[column->kind];
		SCOPED(mem_drop) char *empty = mem_printf("its column '%s' is empty", column->name);

		find_counter(columns, (int)i, series_kind(series)->unit);
		series->estimate = column->estimate;
		if (!series->estimate && column->kind == SAMPLE_ALLOC && column->counter < 0)
			series->estimate = "from a sample of the allocations";
		series->why_empty = profile_keep(profile, empty);
	}
	return NULL;
}
