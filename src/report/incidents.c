#include "report/incidents.h"

#include "model/charges.h"
#include "report/rules.h"

#include <inttypes.h>
#include <time.h>

#define MAX_SHOWN 20

/* Fewer samples than this rank nothing. */
#define MIN_SAMPLES 5

static const char *const kind_names[] = { "trigger", "end", "peak", "stacks", "heap" };

void incidents_deinit(struct incidents *incidents)
{
	VEC_EACH (incident, &incidents->list) {
		free(incident->service);
		free(incident->text);
		free(incident->file);
		free(incident->next);
		problems_deinit(&incident->problems);
		text_list_deinit(&incident->evidence);
	}
	free(incidents->list.items);
}

struct label incident_time(uint64_t unix_ns)
{
	struct label label = { "" };
	struct tm parts;

	if (localtime_r(&(time_t){ (time_t)(unix_ns / NS_PER_S) }, &parts))
		strftime(label.text, sizeof(label.text), "%F %T", &parts);
	return label;
}

static void add_heaviest(struct incident *incident, const struct figures *f, enum sample_kind kind)
{
	const struct series *series = &f->profile->series[kind];
	SCOPED(charges_deinit) struct charges charges = { 0 };
	struct finding finding = { 0 };

	charges_add_series(&charges, f->profile, series);
	SCOPED(charged_method_list_deinit)
	charged_method_list methods = charges_by_method(&charges, f->profile);
	SCOPED(mem_drop) char *total = series_describe(series, series->weight);

	if (!methods.count || series->count < MIN_SAMPLES)
		return;
	SAY(&finding, "%.0f%% of %s%s is in ", units_percent(methods.items->weight, charges.weight),
	    series->estimate ? "about " : "", total);
	finding_name_frame(&finding, f, methods.items->frame);
	VEC_PUSH(&incident->evidence, buffer_take(&finding.text));
}

static void add_course(struct incident *incident, const struct figures *f, enum metric metric)
{
	const struct metric_series *series = metrics_get(f->profile->metrics, metric);

	if (series->points.count < 2)
		return;
	const struct metric_point *first = series->points.items;
	const struct metric_point *last = first + series->points.count - 1;

	VEC_PUSH(&incident->evidence, mem_printf("%s went from %s to %s in %s", series->info.label,
						 metric_format(&series->info, first->last).text,
						 metric_format(&series->info, last->last).text,
						 units_time(last->end_ns - first->end_ns).text));
}

static struct problem *find_kind(const problem_list *problems, const char *kind)
{
	VEC_EACH (problem, problems)
		if (!strcmp(problem->kind, kind))
			return problem;
	return NULL;
}

static bool is_short_of_memory(const problem_list *problems)
{
	return find_kind(problems, "heap_growing") || find_kind(problems, "oom_kill") ||
	       find_kind(problems, "memory_near_limit");
}

void incident_explain(struct incident *incident, struct figures *figures, struct profile *whole)
{
	incident->problems = problems_find(figures);
	VEC_EACH (problem, &incident->problems) {
		uint32_t *strings[] = { &problem->method, &problem->type, &problem->file };

		for (size_t i = 0; i < ARRAY_SIZE(strings); i++)
			*strings[i] = profile_string(whole, figures_text(figures, *strings[i]));
		problem->verb = NULL; /* the incident has the command */
	}
	if (incident->kind == INCIDENT_END) {
		add_course(incident, figures, METRIC_RSS);
		add_course(incident, figures, METRIC_HEAP);
	}
	for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++)
		if ((kind == SAMPLE_CPU || sample_kind_is_from_runtime(kind)) &&
		    !(kind == SAMPLE_ALLOC && is_short_of_memory(&incident->problems) &&
		      rules_is_mostly_garbage(figures)))
			add_heaviest(incident, figures, kind);
}

static int by_time(const void *left, const void *right)
{
	const struct incident *a = left, *b = right;

	return COMPARE(a->unix_ns, b->unix_ns) ?: COMPARE(a->kind, b->kind);
}

void incidents_sort(struct incidents *incidents)
{
	VEC_SORT(&incidents->list, by_time);
}

static void print_json(struct json *json, const struct incident *incident)
{
	json_open(json, NULL, '{');
	json_string(json, "kind", kind_names[incident->kind]);
	json_number(json, "unix_ns", incident->unix_ns);
	json_string(json, "service", incident->service);
	json_number(json, "pid", incident->pid);
	json_string(json, "text", incident->text);
	json_open(json, "problems", '[');
	VEC_EACH (problem, &incident->problems) {
		json_open(json, NULL, '{');
		json_string(json, "kind", problem->kind);
		json_string(json, "text", problem->text);
		json_close(json, '}');
	}
	json_close(json, ']');
	json_open(json, "evidence", '[');
	VEC_EACH (text, &incident->evidence)
		json_string(json, NULL, *text);
	json_close(json, ']');
	json_string(json, "file", incident->file);
	json_string(json, "next", incident->next);
	json_close(json, '}');
}

static void print_text(struct sheet *s, const struct incident *incident)
{
	struct sheet unwrapped = { s->out };

	buffer_printf(s->out, "\n%s  %s (pid %" PRIu64 ") %s\n",
		      incident_time(incident->unix_ns).text, incident->service, incident->pid,
		      incident->text);
	/* Its first line says how it ended. */
	VEC_EACH (problem, &incident->problems)
		if (strcmp(problem->kind, "process_ended") != 0)
			sheet_line(s, "  Problem", "%s: %s", problem->title, problem->text);
	VEC_EACH (text, &incident->evidence)
		sheet_line(s, text == incident->evidence.items ? "  Evidence" : "", "%s", *text);
	if (incident->next)
		sheet_line(&unwrapped, "  Next", "%s", incident->next);
}

static const char *plural(uint64_t count, const char *ending)
{
	return count == 1 ? "" : ending;
}

static void print_list(struct sheet *s, const struct incidents *all)
{
	size_t excess = all->list.count - MIN(MAX_SHOWN, all->list.count), ordinary = 0;

	VEC_EACH (incident, &all->list)
		ordinary += incident->is_ordinary;
	ordinary = MIN(ordinary, excess);
	size_t left_out[2] = { excess - ordinary, ordinary };

	if (excess)
		sheet_line(s, "Left out", "%s earlier event%s; --from and --to choose others",
			   units_count(excess).text, plural(excess, "s"));
	if (!all->list.count)
		sheet_line(s, "Events", "none in these files");
	VEC_EACH (incident, &all->list) {
		if (left_out[incident->is_ordinary])
			left_out[incident->is_ordinary]--;
		else
			print_text(s, incident);
	}
}

void incidents_print(struct sheet *s, const struct incidents *all)
{
	if (s->json) {
		json_number(s->json, "from_unix_ns", all->from_unix_ns);
		json_number(s->json, "to_unix_ns", all->to_unix_ns);
		json_open(s->json, "events", '[');
		VEC_EACH (incident, &all->list)
			print_json(s->json, incident);
		json_close(s->json, ']');
		return;
	}
	sheet_line(s, "Watched", "%s to %s: %s process%s, in %s profile%s and %s recording%s",
		   incident_time(all->from_unix_ns).text, incident_time(all->to_unix_ns).text,
		   units_count(all->processes).text, plural(all->processes, "es"),
		   units_count(all->profiles).text, plural(all->profiles, "s"),
		   units_count(all->recordings).text, plural(all->recordings, "s"));
	print_list(s, all);
	buffer_add_byte(s->out, '\n');
}

void incidents_join_problems(const struct incidents *all, bool is_json, problem_list *problems)
{
	for (size_t i = all->list.count; i--;) {
		VEC_EACH (problem, &all->list.items[i].problems) {
			struct problem *known = find_kind(problems, problem->kind), copy = *problem;

			if (known && !is_json) {
				free(known->text);
				*known = problems->items[--problems->count];
			} else if (!known && is_json) {
				copy.text = mem_strdup(copy.text);
				VEC_PUSH(problems, copy);
			}
		}
	}
	problems_sort(problems);
}

bool incidents_are_troubling(const struct incidents *incidents)
{
	VEC_EACH (incident, &incidents->list)
		if (!incident->is_ordinary)
			return true;
	return false;
}
