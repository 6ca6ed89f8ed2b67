#include "cli/analysis.h"

#include "base/command.h"
#include "base/text.h"
#include "base/wait.h"
#include "cli/message.h"
#include "model/merge.h"
#include "model/split_lines.h"
#include "protocol/symbol_server.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

/* Work that is over sooner than this shows no progress. */
#define PROGRESS_DELAY_NS (300 * NS_PER_MS)

/* Fewer samples than this rank nothing. */
#define FEW_SAMPLES 30

struct progress {
	const char *name;
	uint64_t due_ns;
};

void analysis_deinit(struct analysis *analysis)
{
	facts_deinit(&analysis->facts);
	series_deinit(&analysis->table);
	overlap_deinit(&analysis->overlap);
	profile_destroy(analysis->profile);
	filter_options_deinit(&analysis->filter);
	application_patterns_deinit(&analysis->app);
	string_list_deinit(&analysis->symbols.paths);
	symbol_server_close(analysis->symbol_server);
}

static struct error *parse_kind(const char *name, enum sample_kind *kind_out)
{
	SCOPED(buffer_deinit) struct buffer names = { 0 };
	/* async-profiler's names for its CPU timers. */
	bool is_timer = !strcasecmp(name, "itimer") || !strcasecmp(name, "ctimer");

	*kind_out = is_timer ? SAMPLE_CPU : sample_kind_find(name);
	if (*kind_out != SAMPLE_OWN)
		return NULL;
	for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++)
		if (sample_kinds[kind].origin != ORIGIN_FILE)
			buffer_printf(&names, "%s%s", kind ? ", " : "", sample_kinds[kind].name);
	return usage_error("unknown event '%s'; use %s", name, buffer_text(&names));
}

static struct error *parse_kinds(struct analysis *analysis)
{
	SCOPED(mem_drop) char *list = mem_strdup(analysis->event ?: sample_kinds[SAMPLE_CPU].name);
	enum sample_kind kind = SAMPLE_CPU;

	analysis->kinds = 0;
	for (char *rest = list, *name; (name = strsep(&rest, ","));) {
		TRY(parse_kind(text_trim(name), &kind));
		if (!analysis->kinds)
			analysis->kind = kind;
		analysis->kinds |= 1U << kind;
	}
	return NULL;
}

static struct error *prepare(const struct analysis *analysis, struct profile *profile)
{
	profile->raw = analysis->raw;
	profile->wants_leaks = analysis->leak;
	profile->sample_index = analysis->sample_index;
	profile->symbols = &analysis->symbols;
	TRY(filter_attach(profile, &analysis->filter));
	for (enum sample_kind kind = 0; analysis->with_samples && kind < SAMPLE_KINDS; kind++) {
		bool is_asked_for = analysis->kinds & 1U << kind;
		bool may_replace_cpu = analysis->kind == SAMPLE_CPU &&
				       series_shows_cpu(&profile->series[kind]);

		/* Without -e the others are there to fall back on; a pipe cannot be read again. */
		if (is_asked_for || may_replace_cpu || !analysis->event || analysis->is_survey)
			profile_want(profile, kind, analysis->details);
		profile->series[kind].is_named = is_asked_for && analysis->event;
		profile->series[kind].is_fallback =
			!is_asked_for &&
			(analysis->event ? may_replace_cpu : !analysis->wants_all_kinds);
	}
	return NULL;
}

static void show_download(const char *name, uint64_t done, uint64_t total)
{
	message_progress("Fetching symbols: %s%s%s (%s)", units_size(done).text,
			 total ? " of " : "", total ? units_size(total).text : "", name);
}

static void tell_of_download(bool is_warning, const char *text)
{
	(is_warning ? message_warning : message_note)("%s", text);
}

struct error *analysis_start(struct analysis *analysis, bool with_samples, unsigned details)
{
	if (analysis->leak && !analysis->event)
		analysis->event = sample_kinds[SAMPLE_NATIVEMEM].name;
	TRY(parse_kinds(analysis));
	if (analysis->leak && analysis->kinds != 1U << SAMPLE_NATIVEMEM)
		return usage_error(
			"--leak is for -e nativemem; `sideflame heap` finds managed leaks");
	TRY(application_patterns_compile(&analysis->app));
	VEC_EACH (path, &analysis->symbols.paths)
		if (access(*path, R_OK))
			return error_os(errno, "--symbols %s", *path);
	if (analysis->fetches_symbols)
		TRY(error_wrap(symbol_server_open(
				       &(struct fetch_listener){ show_download, tell_of_download },
				       &analysis->symbols, &analysis->symbol_server),
			       "--fetch-symbols"));
	analysis->with_samples = with_samples;
	analysis->details = details;
	analysis->profile = profile_create();
	return prepare(analysis, analysis->profile);
}

static void show_progress(void *context, uint64_t done, uint64_t total)
{
	const struct progress *progress = context;

	if (wait_now_ns() < progress->due_ns)
		return;
	if (total)
		message_progress("Reading: %.0f%% of %s (%s)", units_percent(done, total),
				 units_size(total).text, progress->name);
	else
		message_progress("Reading: %s (%s)", units_size(done).text, progress->name);
}

static void drop_arguments(const struct analysis *analysis, struct trace_info *info)
{
	if (info->command && !analysis->with_arguments)
		mem_replace(&info->command, command_summarize_line(info->command));
}

static struct error *read_into(struct analysis *analysis, const char *path, struct output *copy,
			       struct profile *profile)
{
	struct progress progress = { input_name(path), wait_now_ns() + PROGRESS_DELAY_NS };
	const struct series *native = &profile->series[SAMPLE_NATIVEMEM];
	struct stat status;

	analysis->inputs++;
	analysis->public_inputs +=
		!(strcmp(path, "-") ? stat(path, &status) : fstat(STDIN_FILENO, &status)) &&
		status.st_mode & S_IROTH;
	TRY(input_read(
		path,
		&(struct input_options){ show_progress, &progress, copy, analysis->copy_format },
		profile));
	if (analysis->leak && native->weight && !native->own_kind.name)
		return error_create(
			ERROR_FAILED,
			"%s: it does not tell what was freed; --leak needs a .nettrace recording",
			progress.name);
	return NULL;
}

struct error *analysis_read(struct analysis *analysis, const char *path, struct output *copy)
{
	return read_into(analysis, path, copy, analysis->profile);
}

struct error *analysis_read_apart(struct analysis *analysis, const char *path,
				  struct profile **profile_out)
{
	SCOPED(profile_drop) struct profile *profile = profile_create();
	const struct trace_info *merged = &analysis->profile->info;

	TRY(prepare(analysis, profile));
	profile->overlap = &analysis->overlap;
	overlap_begin_input(profile->overlap);
	/* A time of day is the same moment in all that are merged. */
	if (profile->filter && merged->input_count)
		profile->filter->range.day_unix_ns = merged->start_unix_ns;
	TRY(read_into(analysis, path, NULL, profile));
	TRY(error_wrap(filter_check_input(profile), "%s", input_name(path)));
	filter_apply(profile);
	drop_arguments(analysis, &profile->info);
	*profile_out = MOVE(profile);
	return NULL;
}

/* "pod=shop-1" for "traces/shop-1.nettrace"; NULL with no @key. */
static char *label_input(const char *key, const char *path)
{
	const char *name = text_basename(path), *dot = strrchr(name, '.');
	size_t length = dot && dot != name ? (size_t)(dot - name) : strlen(name);

	length -= text_ends_with(name, ".pb.gz") && length > strlen(".pb") ? strlen(".pb") : 0;
	return key ? mem_printf("%s=%.*s", key, (int)length, name) : NULL;
}

struct error *analysis_read_all(struct analysis *analysis, const char *const *paths, size_t count,
				struct output *copy)
{
	size_t pipes = 0;

	analysis->name = count == 1 ? input_name(*paths) : "the merged profile";
	if (count == 1 && !analysis->input_label)
		return analysis_read(analysis, *paths, copy);
	if (analysis->leak && count > 1)
		return usage_error(
			"--leak takes one recording, since none sees the frees of another");
	if (copy || analysis->profile->events)
		return usage_error("several inputs merge into a profile, not into a trace");
	for (size_t i = 0; i < count; i++)
		if ((pipes += !strcmp(paths[i], "-")) > 1)
			return usage_error("standard input can be read only once");
	for (size_t i = 0; i < count; i++) {
		SCOPED(profile_drop) struct profile *part = NULL;
		const char *name = input_name(paths[i]);

		TRY(analysis_read_apart(analysis, paths[i], &part));
		TRY(analysis_check_whole(analysis, part, name));
		SCOPED(mem_drop) char *root = label_input(analysis->input_label, name);

		TRY(error_wrap(merge_profile(analysis->profile, part, name, root), "%s", name));
		unsigned present = 0;

		for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++)
			if (part->series[kind].weight || part->series[kind].unfiltered_weight)
				present |= 1U << kind | series_shows_cpu(&part->series[kind])
								<< SAMPLE_CPU;
		for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++)
			if (!(present & 1U << kind) && !analysis->overlap.repeated_ns)
				analysis->lacking[kind] = analysis->lacking[kind] ?: name;
	}
	return NULL;
}

/* Why @series has no samples, whatever the filter. */
static struct error *explain_absent(const struct trace_info *info, const struct series *series,
				    const char *name)
{
	if (info->samples && info->has_only_cpu && !info->recorder && !series->why_empty)
		return error_create(ERROR_FAILED,
				    "%s: its samples are read as CPU time only; use -e cpu", name);
	if (series->why_empty || !sample_kind_is_timed(series->kind))
		return error_create(ERROR_FAILED, "%s: no profile of %s: %s%s%s", name,
				    series_kind(series)->measure,
				    info->damage      ? "" :
				    series->why_empty ?:
							"it has no such events",
				    info->damage ? "it is damaged at " : "", info->damage ?: "");
	if (info->samples && series->kind == SAMPLE_WALL)
		return error_create(ERROR_FAILED, "%s: its samples cover no time", name);
	if (info->samples)
		return error_create(
			ERROR_FAILED,
			"%s: no CPU samples: the threads were waiting in all %s samples; "
			"-e wall shows where",
			name, units_count(info->samples).text);
	return error_create(ERROR_FAILED, "%s: no samples among its %s events: %s", name,
			    units_count(info->events).text, info->no_samples_reason);
}

static struct error *explain_filtered(const struct profile *profile, const struct series *series,
				      const char *name)
{
	SCOPED(mem_drop) char *options = filter_spell(profile);
	SCOPED(buffer_deinit) struct buffer hint = { 0 };
	SCOPED(mem_drop) char *total = series_describe(series, series->unfiltered_weight);
	bool has_thread = false;

	VEC_EACH (thread, &profile->threads)
		has_thread |= filter_keeps_thread(profile, thread);
	if (!has_thread)
		buffer_add_text(&hint, "; it has no such thread");
	else if (filter_has_range(profile))
		buffer_printf(&hint, "; the trace lasts %s",
			      units_time(profile->info.duration_ns).text);
	else if (filter_has_routes(profile))
		buffer_add_text(&hint, "; the report `requests` lists its routes");
	else if (filter_has_frames(profile))
		buffer_add_text(&hint, "; a frame is matched by whole words, unless * is used");
	return error_create(ERROR_FAILED, "%s: %s leaves nothing of its %s%s", name, options, total,
			    buffer_text(&hint));
}

struct error *analysis_explain_empty(const struct profile *profile, const struct series *series,
				     const char *name)
{
	return series->unfiltered_weight ? explain_filtered(profile, series, name) :
					   explain_absent(&profile->info, series, name);
}

/* What the filter has emptied is not replaced by another kind, unless that was asked for too. */
static struct error *choose_series(struct analysis *analysis, const char *name)
{
	struct series *all = analysis->profile->series, *first = &all[analysis->kind];
	struct series *chosen = first;

	if (!first->wanted || (analysis->is_survey && !analysis->event))
		return NULL;
	if (analysis->prefers_waits && !analysis->event && analysis->profile->info.has_waits &&
	    first->count < FEW_SAMPLES && all[SAMPLE_WALL].count > first->count)
		chosen = &all[SAMPLE_WALL];
	for (struct series *series = all; series < all + SAMPLE_KINDS; series++)
		if (!chosen->weight && !analysis->is_survey &&
		    (!analysis->event || series->is_named || series_shows_cpu(series)) &&
		    (chosen->unfiltered_weight ? series->weight && !series->is_fallback :
						 series->weight || series->unfiltered_weight))
			chosen = series;
	if (!chosen->weight)
		return analysis_explain_empty(analysis->profile, chosen, name);
	analysis->series = chosen;
	/* In a file of page faults or of plain counts, nobody misses CPU time. */
	bool is_expected = !first->unfiltered_weight && !sample_kind_is_timed(chosen->kind) &&
			   !sample_kind_is_from_runtime(chosen->kind);

	if (!is_expected &&
	    (chosen->is_fallback || (chosen != first && !analysis->event && analysis->is_drawn)))
		message_warning("%s: %s, so this is %s (-e %s)", name,
				first->unfiltered_weight ? "the filter leaves no CPU time" :
				first->why_empty	 ?:
							   "no sample shows a running thread",
				series_kind(chosen)->measure, series_kind(chosen)->name);
	for (struct series *series = all; series < all + SAMPLE_KINDS; series++) {
		if (!series->is_named || series->weight || (series == first && chosen->is_fallback))
			continue;
		struct error *why = analysis_explain_empty(analysis->profile, series, name);

		message_warning("%s", why->message);
		error_destroy(why);
	}
	return NULL;
}

static void note_lacking(struct analysis *analysis, enum sample_kind kind)
{
	if (!analysis->lacking[kind])
		return;
	SCOPED(mem_drop) char *name = text_clean_copy(analysis->lacking[kind]);

	VEC_PUSH(&analysis->profile->info.caveats,
		 mem_printf("not every input has samples of %s: %s has none",
			    series_kind(&analysis->profile->series[kind])->measure, name));
}

static struct error *shape_series(struct analysis *analysis)
{
	struct profile *profile = analysis->profile;
	const struct filter_options *options = &analysis->filter;

	if (analysis->is_drawn && (options->inverts || options->callers)) {
		series_copy_sums(&analysis->table, analysis->series);
		filter_shape_for_table(profile, &analysis->table);
	}
	for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++) {
		if (analysis->is_drawn)
			TRY(filter_shape_for_graph(profile, &profile->series[kind]));
		else
			filter_shape_for_table(profile, &profile->series[kind]);
	}
	return NULL;
}

struct error *analysis_conclude(struct analysis *analysis, const char *name)
{
	drop_arguments(analysis, &analysis->profile->info);
	TRY(error_wrap(filter_check_input(analysis->profile), "%s", name));
	filter_apply(analysis->profile);
	for (enum sample_kind kind = 0; analysis->with_lines && kind < SAMPLE_KINDS; kind++)
		if (analysis->profile->series[kind].weight)
			split_lines(analysis->profile, &analysis->profile->series[kind]);
	owners_assign(analysis->profile, &analysis->app);
	if (analysis->app.patterns.count && !analysis->profile->owners.has_application)
		message_warning("--app matches no method or module of %s", name);
	struct error *err = choose_series(analysis, name);

	if (analysis->series)
		note_lacking(analysis, analysis->series->kind);
	facts_init(&analysis->facts, analysis->profile, analysis->series);
	VEC_EACH (fact, &analysis->facts.list)
		if (fact->is_warning && !analysis->prints_warnings)
			message_warning("%s%s%s", analysis->inputs ? name : "",
					analysis->inputs ? ": " : "", fact->text);
	if (analysis->series && (err = error_wrap(shape_series(analysis), "%s", name)))
		analysis->series = NULL;
	return err;
}

struct error *analysis_check_whole(const struct analysis *analysis, const struct profile *profile,
				   const char *name)
{
	const struct trace_info *info = &profile->info;

	if (!analysis->strict || (!info->damage && !info->lost_events && !info->cut_short))
		return NULL;
	return error_create(ERROR_FAILED, "%s: %s, and --strict was given", name,
			    info->lost_events ? "events were lost" : "the trace is not whole");
}

struct error *analysis_check_strict(const struct analysis *analysis, const char *name)
{
	return analysis_check_whole(analysis, analysis->profile, name);
}

void analysis_note_facts(const struct analysis *analysis)
{
	VEC_EACH (fact, &analysis->facts.list)
		if (!fact->is_warning && !fact->is_minor)
			message_note("%-12s %s", fact->label, fact->text);
}
