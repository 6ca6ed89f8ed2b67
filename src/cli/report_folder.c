#include "cli/report_folder.h"

#include "base/text.h"
#include "cli/folder_incidents.h"
#include "cli/message.h"
#include "model/merge.h"
#include "model/metrics.h"

#include <fnmatch.h>

/* By which the times of a profile and of a recording of the same samples may differ. */
#define TOLERANCE_NS (50 * NS_PER_MS)
#define MAX_CAVEATS 16

struct recording_use {
	struct folder_file *file;
	struct period part; /* that is in the range, and that no other file stands for */
	bool is_complete; /* it has samples of all its time */
};

struct caveat {
	char *text, *file;
	uint64_t count;
};

struct folder_reading {
	struct folder_reader reader;
	struct incident_finder finder;
	struct incidents *incidents;
	VEC(struct folder_file *) files; /* of the chosen processes */
	VEC(struct recording_use) uses;
	bool has_several_services;

	uint64_t merged, pid;
	char *command; /* those of the first that was merged */
	bool lacks_threads;
	struct idmap pids;
	struct strtab wordings;
	VEC(struct caveat) caveats; /* by wording, less one */
};

static void folder_reading_deinit(struct folder_reading *f)
{
	f->reader.analysis->filter.from = f->reader.analysis->filter.to = NULL;
	free(f->reader.first_damage);
	incident_finder_deinit(&f->finder);
	free(f->command);
	free(f->files.items);
	free(f->uses.items);
	idmap_deinit(&f->pids);
	strtab_deinit(&f->wordings);
	VEC_EACH (caveat, &f->caveats)
		free(caveat->text);
	free(f->caveats.items);
}

static struct error *choose_files(struct folder_reading *f, const struct folder_question *question)
{
	const struct selection *wanted = question->selection;

	if (wanted->selector.container)
		return usage_error("in a folder, --name and -p choose the processes");
	VEC_EACH (file, question->files) {
		if ((wanted->pid && file->pid != wanted->pid) ||
		    (wanted->selector.name &&
		     fnmatch(wanted->selector.name, file->service, FNM_CASEFOLD)))
			continue;
		VEC_PUSH(&f->files, file);
		f->has_several_services |= strcmp(file->service, f->files.items[0]->service) != 0;
	}
	return f->files.count ? NULL :
				error_create(ERROR_FAILED, "%s has no files of such a process",
					     question->path);
}

/* Names tell when files begin, so the last of each kind is read for its end. */
static struct error *find_extent(struct folder_reading *f, struct period *all_out)
{
	unsigned seen = 0;

	*all_out = (struct period){ UINT64_MAX };
	for (size_t i = f->files.count; i--;) {
		struct folder_file last = *f->files.items[i];
		struct folder_reader reader = { f->reader.analysis, f->reader.path };
		SCOPED(profile_drop) struct profile *profile = NULL;

		all_out->from_ns = MIN(all_out->from_ns, last.period.from_ns);
		if (seen & 1U << last.kind)
			continue;
		seen |= 1U << last.kind;
		all_out->to_ns = MAX(all_out->to_ns, last.period.from_ns);
		if (last.kind <= FOLDER_RECORDING)
			TRY(folder_reader_read(&reader, &last, NULL, &profile));
		free(reader.first_damage);
		all_out->to_ns = MAX(all_out->to_ns, last.period.to_ns);
	}
	return NULL;
}

/* Caveats that differ only in their figures, and the units after those, are one. */
static uint32_t wording_of(struct folder_reading *f, const char *text)
{
	SCOPED(mem_drop) char *copy = mem_strdup(text);
	SCOPED(buffer_deinit) struct buffer words = { 0 };
	bool follows_figure = false;

	buffer_add_byte(&words, ' ');
	for (char *rest = copy, *word; (word = strsep(&rest, " "));) {
		bool is_figure = strpbrk(word, "0123456789");

		if (!is_figure && !follows_figure)
			buffer_add_text(&words, word);
		follows_figure = is_figure;
	}
	return strtab_intern(&f->wordings, words.data, words.size);
}

/* The shares that a profile tells of itself are worked out anew for the whole. */
static void take_caveats(struct folder_reading *f, struct folder_file *file,
			 struct trace_info *info)
{
	VEC_EACH (text, &info->caveats) {
		const char *reason = strstr(*text, "code with no name: ");

		if (reason)
			trace_info_set(&info->told_unnamed_reason, strchr(reason, ':') + 2);
		if (!strstr(*text, "% of the profile")) {
			uint32_t wording = wording_of(f, *text);

			if (wording > f->caveats.count)
				VEC_PUSH(&f->caveats, (struct caveat){ MOVE(*text), file->name });
			f->caveats.items[wording - 1].count++;
		}
		free(*text);
	}
	info->caveats.count = 0;
	/* Each process has its own, and they change as it runs. */
	if (f->reader.analysis->profile->info.told_unnamed_reason)
		mem_replace(&info->told_unnamed_reason, NULL);
}

static void cover(struct folder_reading *f, const struct folder_file *file, struct period period)
{
	struct incidents *all = f->incidents;

	all->from_unix_ns = MIN(all->from_unix_ns ?: UINT64_MAX, period.from_ns);
	all->to_unix_ns = MAX(all->to_unix_ns, period.to_ns);
	idmap_intern(&f->pids, file->pid);
	all->processes = f->pids.keys.count;
}

/* Only recordings have metrics and collections, which would pass for those of all the time. */
static struct error *merge(struct folder_reading *f, struct folder_file *file, struct profile *part,
			   bool is_alone)
{
	struct analysis *analysis = f->reader.analysis;
	SCOPED(mem_drop) char *root = mem_printf("service=%s", file->service);

	TRY(analysis_check_whole(analysis, part, file->name));
	take_caveats(f, file, &part->info);
	if (is_alone) {
		analysis->profile->info.limits = part->info.limits;
	} else {
		records_destroy(MOVE(part->records));
		metrics_destroy(part->metrics);
		part->metrics = metrics_create();
		part->info.records = (struct record_totals){ 0 };
		part->info.process_cpu_ns = 0;
	}
	part->info.limits = (struct resource_limits){ 0 };
	f->lacks_threads |= part->info.lacks_threads;
	if (!f->merged++) {
		trace_info_set(&f->command, part->info.command ?: file->service);
		f->pid = file->pid;
	}
	return error_wrap(merge_profile(analysis->profile, part, file->name,
					f->has_several_services ? root : NULL),
			  "%s", file->name);
}

static bool may_be_in_range(const struct folder_reading *f, const struct folder_file *file)
{
	return file->period.from_ns <= f->finder.range.to_ns &&
	       file->period.to_ns >= f->finder.range.from_ns;
}

static struct error *survey_recording(struct folder_reading *f, struct folder_file *file)
{
	SCOPED(profile_drop) struct profile *profile = NULL;

	TRY(folder_reader_read(&f->reader, file, NULL, &profile));
	if (!profile || !may_be_in_range(f, file))
		return NULL;
	const char *engine = profile->info.engine ?: "";
	struct recording_use use = { file, period_meet(file->period, f->finder.range),
				     strcmp(engine, "eventpipe") != 0 &&
					     strcmp(engine, "metrics") != 0 };

	f->incidents->recordings++;
	cover(f, file, use.part);
	VEC_EACH (earlier, &f->uses)
		if (earlier->file->pid == file->pid)
			use.part.from_ns =
				MIN(MAX(use.part.from_ns, earlier->part.to_ns), use.part.to_ns);
	VEC_PUSH(&f->uses, use);
	return incident_finder_take_recording(&f->finder, file, profile);
}

/* Whether a recording of its process has all of @period, or with @is_any_part some of it. */
static bool is_recorded(const struct folder_reading *f, const struct folder_file *file,
			struct period period, bool is_any_part)
{
	VEC_EACH (use, &f->uses) {
		uint64_t shared_ns = period_length(period_meet(use->part, period));

		if (use->file->pid == file->pid &&
		    (is_any_part ? shared_ns > period_length(period) / 2 :
				   use->is_complete && shared_ns &&
					   shared_ns + TOLERANCE_NS >= period_length(period)))
			return true;
	}
	return false;
}

static void trim_recordings(struct folder_reading *f, const struct folder_file *file)
{
	struct period taken = file->period;

	VEC_EACH (use, &f->uses) {
		struct period *part = &use->part;

		if (use->file->pid != file->pid || !period_length(period_meet(*part, taken)))
			continue;
		if (taken.from_ns / 2 + taken.to_ns / 2 < part->from_ns / 2 + part->to_ns / 2)
			part->from_ns = MIN(taken.to_ns, part->to_ns);
		else
			part->to_ns = MAX(taken.from_ns, part->from_ns);
	}
}

/*
 * A profile has only sums, so it counts whole or not at all: if half of it is in the range, or half
 * of the range in it. Where a recording has its samples, that is read instead.
 */
static struct error *take_profile(struct folder_reading *f, struct folder_file *file)
{
	SCOPED(profile_drop) struct profile *profile = NULL;

	TRY(folder_reader_read(&f->reader, file, NULL, &profile));
	struct period wanted = period_meet(file->period, f->finder.range);

	if (!profile || !may_be_in_range(f, file) ||
	    period_length(wanted) <
		    MIN(period_length(file->period), period_length(f->finder.range)) / 2)
		return NULL;
	f->incidents->profiles++;
	incident_finder_take_profile(&f->finder, file, profile, is_recorded(f, file, wanted, true));
	if (is_recorded(f, file, wanted, false))
		return NULL;
	trim_recordings(f, file);
	cover(f, file, file->period);
	return merge(f, file, profile, false);
}

static struct error *take_recordings(struct folder_reading *f)
{
	bool is_alone = !f->merged && f->uses.count == 1;

	VEC_EACH (use, &f->uses) {
		SCOPED(profile_drop) struct profile *profile = NULL;

		if (period_length(use->part))
			TRY(folder_reader_read(&f->reader, use->file, &use->part, &profile));
		if (profile)
			TRY(merge(f, use->file, profile, is_alone));
	}
	return NULL;
}

static struct error *read_files(struct folder_reading *f)
{
	VEC_EACH (each, &f->files) {
		if (!may_be_in_range(f, *each) || (*each)->kind == FOLDER_PROFILE)
			continue;
		if ((*each)->kind == FOLDER_RECORDING) {
			TRY(survey_recording(f, *each));
			continue;
		}
		incident_finder_take_snapshot(&f->finder, *each);
		cover(f, *each, (*each)->period);
	}
	VEC_EACH (each, &f->files) {
		message_progress("Reading: file %zu of %zu", (size_t)(each - f->files.items) + 1,
				 f->files.count);
		if ((*each)->kind == FOLDER_PROFILE && may_be_in_range(f, *each))
			TRY(take_profile(f, *each));
	}
	return take_recordings(f) ?: incident_finder_finish(&f->finder);
}

static void describe_whole(struct folder_reading *f, struct trace_info *info)
{
	info->start_unix_ns = f->incidents->from_unix_ns;
	info->duration_ns = f->incidents->to_unix_ns - f->incidents->from_unix_ns;
	info->has_only_cpu = true;
	info->lacks_threads = f->lacks_threads;
	mem_replace(&info->inputs, NULL);
	if (f->incidents->processes == 1 && f->merged) {
		info->pid = f->pid;
		trace_info_set(&info->command, f->command);
	}
	VEC_EACH (caveat, &f->caveats) {
		SCOPED(mem_drop)
		char *text = caveat->count > 1 ?
				     mem_printf("%s (in %s, and likewise in %s more)", caveat->text,
						caveat->file, units_count(caveat->count - 1).text) :
				     mem_printf("%s (in %s)", caveat->text, caveat->file);

		trace_info_add_caveat(info, info->caveats.count < MAX_CAVEATS ?
						    text :
						    "further files have caveats too");
	}
	SCOPED(mem_drop)
	char *unread = mem_printf("files that could not be read: %s; the first is %s",
				  units_count(f->reader.unread).text, f->reader.first_damage ?: "");

	trace_info_add_caveat(info, f->reader.unread ? unread : NULL);
}

struct error *report_folder_read(struct analysis *analysis, const struct folder_question *question,
				 struct incidents *incidents)
{
	const char *from = MOVE(analysis->filter.from), *to = MOVE(analysis->filter.to);
	SCOPED(folder_reading_deinit)
	struct folder_reading f = { { analysis, question->path },
				    { &f.reader, incidents, question->word },
				    incidents };
	struct period all;

	TRY(analysis_start(analysis, true, question->details));
	analysis->name = question->path;
	TRY(choose_files(&f, question));
	TRY(find_extent(&f, &all));
	TRY(folder_parse_range(from, to, all, &f.finder.range));
	TRY(read_files(&f));
	if (!incidents->processes && f.reader.unread)
		return error_create(ERROR_BAD_INPUT, "%s", f.reader.first_damage);
	if (!incidents->processes)
		return error_create(ERROR_FAILED,
				    "%s has nothing of that time; its files are from %s to %s",
				    question->path, incident_time(all.from_ns).text,
				    incident_time(all.to_ns).text);
	describe_whole(&f, &analysis->profile->info);
	return NULL;
}
