#include "cli/folder_incidents.h"

#include "base/text.h"
#include "model/metrics.h"
#include "protocol/own_events.h"
#include "runtime/purposes.h"

#define MAX_PEAKS 3
#define PEAK_FACTOR 3
#define MIN_PEAK_EXCESS_NS (500 * NS_PER_MS)

void incident_finder_deinit(struct incident_finder *finder)
{
	idmap_deinit(&finder->pids);
	free(finder->loads.items);
}

/* Takes @text. */
static struct incident *add(struct incident_finder *finder, enum incident_kind kind,
			    const struct folder_file *file, uint64_t unix_ns, char *text)
{
	struct incidents *all = finder->incidents;
	const char *command = kind == INCIDENT_STACKS ? "cat" :
			      kind == INCIDENT_HEAP   ? "sideflame heap" :
							"sideflame report";

	VEC_PUSH(&all->list,
		 (struct incident){ kind, unix_ns, file->pid, mem_strdup(file->service), text,
				    mem_strdup(file->name),
				    mem_printf("%s %s%s%s", command, finder->folder_word,
					       text_ends_with(finder->folder_word, "/") ? "" : "/",
					       file->name) });
	return &all->list.items[all->list.count - 1];
}

static void explain(const struct incident_finder *finder, struct incident *incident,
		    struct profile *profile)
{
	struct analysis *analysis = finder->reader->analysis;
	SCOPED(figures_deinit) struct figures figures = { 0 };

	/* The other reports have no use for explanations. */
	if (!profile->records)
		return;
	owners_assign(profile, &analysis->app);
	figures_init(&figures, profile, runtime_purpose_of, 1);
	incident_explain(incident, &figures, analysis->profile);
}

static struct error *explain_part(const struct incident_finder *finder, struct incident *incident,
				  struct folder_file *file, const struct period *part)
{
	const struct filter_options *options = &finder->reader->analysis->filter;
	SCOPED(profile_drop) struct profile *profile = NULL;

	TRY(folder_reader_read(finder->reader, file, part, &profile));
	if (profile)
		explain(finder, incident, profile);
	if (options->from)
		mem_replace(&incident->next,
			    mem_printf("%s --from %s", incident->next, options->from));
	if (options->to)
		mem_replace(&incident->next, mem_printf("%s --to %s", incident->next, options->to));
	return NULL;
}

static bool is_in_range(const struct incident_finder *finder, struct period period)
{
	return period.from_ns <= finder->range.to_ns && period.to_ns >= finder->range.from_ns;
}

static const struct metric_series *find_firing(const struct profile *profile)
{
	VEC_EACH (series, &profile->metrics->series)
		if (series->points.count &&
		    text_starts_with(series->info.name, OWN_TRIGGER_COUNTER))
			return series;
	return NULL;
}

/* A rate is explained by the time in which it was high, and a level by all that led up to it. */
static struct error *take_firing(struct incident_finder *finder, struct folder_file *file,
				 const struct metric_series *firing)
{
	const char *rule = firing->info.name + strlen(OWN_TRIGGER_COUNTER);
	struct metric_point all = metric_summarize(firing);
	struct period held = { file->period.from_ns + all.start_ns,
			       file->period.from_ns + all.end_ns };
	bool is_below = strchr(rule, '<'), lasts = held.to_ns + NS_PER_S > file->period.to_ns;
	struct buffer text = { 0 };

	if (!is_in_range(finder, held))
		return NULL;
	buffer_printf(&text, "met %.*s", (int)strcspn(rule, "]"), rule);
	if (period_length(held))
		buffer_printf(&text, " for %s%s", units_time(period_length(held)).text,
			      lasts ? " or more" : "");
	buffer_printf(&text, ", %s to %s", is_below ? "down" : "up",
		      metric_format(&firing->info, is_below ? all.min : all.max).text);
	struct incident *incident =
		add(finder, INCIDENT_TRIGGER, file, held.from_ns, buffer_take(&text));

	held.from_ns = firing->info.is_rate ? held.from_ns : file->period.from_ns;
	/* The end has an entry of its own. */
	held.to_ns = MIN(held.to_ns, file->period.to_ns - 2 * NS_PER_MS);
	return explain_part(finder, incident, file, &held);
}

static void take_end(struct incident_finder *finder, const struct folder_file *file,
		     struct profile *profile)
{
	const char *how = profile->info.ended;
	struct incident *incident = add(finder, INCIDENT_END, file, file->period.to_ns,
					text_starts_with(how, "it ended") ?
						mem_strdup(how + strlen("it ")) :
						mem_printf("ended: %s", how));

	incident->is_ordinary = text_ends_with(file->name, RETENTION_ORDINARY_END);
	if (incident->is_ordinary)
		mem_replace(&incident->next, NULL);
	else
		explain(finder, incident, profile);
}

struct error *incident_finder_take_recording(struct incident_finder *finder,
					     struct folder_file *file, struct profile *profile)
{
	const struct metric_series *firing = find_firing(profile);

	if (profile->info.ended &&
	    is_in_range(finder, (struct period){ file->period.to_ns, file->period.to_ns }))
		take_end(finder, file, profile);
	if (firing)
		return take_firing(finder, file, firing);
	if (!profile->info.ended && is_in_range(finder, file->period))
		explain(finder,
			add(finder, INCIDENT_TRIGGER, file, file->period.from_ns,
			    mem_printf("met a trigger, and was recorded for %s",
				       units_time(period_length(file->period)).text)),
			profile);
	return NULL;
}

void incident_finder_take_snapshot(struct incident_finder *finder, const struct folder_file *file)
{
	bool is_heap = file->kind == FOLDER_HEAP;

	if (is_in_range(finder, file->period))
		add(finder, is_heap ? INCIDENT_HEAP : INCIDENT_STACKS, file, file->period.from_ns,
		    mem_printf("met a trigger, which saved its %s", is_heap ? "heap" : "stacks"));
}

void incident_finder_take_profile(struct incident_finder *finder, struct folder_file *file,
				  const struct profile *profile, bool is_recorded)
{
	struct process_load *load = IDMAP_ITEM(&finder->pids, &finder->loads, file->pid);
	uint64_t cpu_ns = profile->series[SAMPLE_CPU].weight;

	load->period = (struct period){ load->period.from_ns ?: file->period.from_ns,
					MAX(load->period.to_ns, file->period.to_ns) };
	load->cpu_ns += cpu_ns;
	if (cpu_ns <= load->peak_cpu_ns)
		return;
	load->peak = file;
	load->peak_cpu_ns = cpu_ns;
	load->is_peak_recorded = is_recorded;
}

/*
 * A period in which a process did not run has no file, so one with a single file was mostly idle.
 */
static bool has_peak(const struct incident_finder *finder, const struct process_load *load)
{
	if (!load->peak || load->is_peak_recorded)
		return false;
	uint64_t length_ns = period_length(load->peak->period);
	uint64_t all_ns = load->cpu_ns == load->peak_cpu_ns ?
				  finder->incidents->to_unix_ns - finder->incidents->from_unix_ns :
				  period_length(load->period);

	if (all_ns <= length_ns + length_ns / 2)
		return false;
	double usual_ns = (double)(load->cpu_ns - load->peak_cpu_ns) * (double)length_ns /
			  (double)(all_ns - length_ns);

	return (double)load->peak_cpu_ns >=
	       MAX(PEAK_FACTOR * usual_ns, usual_ns + MIN_PEAK_EXCESS_NS);
}

static int by_peak(const void *left, const void *right)
{
	return COMPARE(((const struct process_load *)right)->peak_cpu_ns,
		       ((const struct process_load *)left)->peak_cpu_ns);
}

struct error *incident_finder_finish(struct incident_finder *finder)
{
	size_t peaks = 0;

	VEC_SORT(&finder->loads, by_peak);
	VEC_EACH (load, &finder->loads) {
		if (!has_peak(finder, load) || peaks++ >= MAX_PEAKS)
			continue;
		char *text =
			mem_printf("had its busiest period: %s of CPU time in %s, of %s in all",
				   units_time(load->peak_cpu_ns).text,
				   units_time(period_length(load->peak->period)).text,
				   units_time(load->cpu_ns).text);

		TRY(explain_part(
			finder,
			add(finder, INCIDENT_PEAK, load->peak, load->peak->period.from_ns, text),
			load->peak, NULL));
	}
	incidents_sort(finder->incidents);
	return NULL;
}
