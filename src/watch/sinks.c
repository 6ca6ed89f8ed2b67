#include "watch/sinks.h"

#include "base/units.h"

struct error *sinks_open(struct sinks *sinks, const struct watch_options *options,
			 struct journal *journal)
{
	sinks->journal = journal;
	sinks->folder = (struct retention){
		options->folder,   retention_folder_extensions, journal, "--max-size",
		options->max_size, options->max_age_ns,		true
	};
	if (options->folder) {
		TRY(retention_open(&sinks->folder));
		retention_review(&sinks->folder);
	}
	return options->push.url ? push_start(&sinks->push, &options->push, journal) : NULL;
}

void sinks_deinit(struct sinks *sinks)
{
	push_deinit(&sinks->push);
}

void sinks_tend(struct sinks *sinks)
{
	retention_tend(&sinks->folder);
	retention_tend(&sinks->push.spool);
}

struct error *sinks_finish(struct sinks *sinks)
{
	retention_log_removals(&sinks->folder);
	struct error *err = push_finish(&sinks->push);

	if (!sinks->failures)
		return err;
	journal_warn(sinks->journal, err);
	return error_create(ERROR_FAILED,
			    "profiles that were lost, since they could not be written: %s",
			    units_count(sinks->failures).text);
}

static void store(struct sinks *sinks, uint64_t unix_ns, const struct buffer *labels,
		  const struct buffer *pprof)
{
	sinks->failures +=
		journal_warn(sinks->journal, retention_put(&sinks->folder, unix_ns, labels,
							   retention_folder_extensions[0], pprof));
}

static void push(struct sinks *sinks, uint64_t unix_ns, const struct buffer *labels,
		 enum sample_kind kind, const struct buffer *pprof)
{
	sinks->failures += journal_warn(sinks->journal,
					push_profile(&sinks->push, unix_ns, labels, kind, pprof));
}

void sinks_take(struct sinks *sinks, uint64_t unix_ns, const struct buffer *labels,
		const struct buffer *pprof)
{
	sinks->profiles++;
	if (sinks->folder.path)
		store(sinks, unix_ns, labels, pprof);
	if (sinks->push.options)
		push(sinks, unix_ns, labels, SAMPLE_CPU, pprof);
}

void sinks_take_sum(struct sinks *sinks, struct sum *sum)
{
	SCOPED(buffer_deinit) struct buffer pprof = { 0 };

	if (!sum_has_samples(sum->profile))
		return;
	uint64_t unix_ns = sum->profile->info.start_unix_ns;

	sinks->profiles++;
	if (sinks->folder.path &&
	    !journal_warn(sinks->journal, sum_write(sum, SAMPLE_KINDS, &pprof)))
		store(sinks, unix_ns, sum->labels.items, &pprof);
	for (enum sample_kind kind = 0; sinks->push.options && kind < SAMPLE_KINDS; kind++)
		if (sum->profile->series[kind].weight &&
		    !journal_warn(sinks->journal, sum_write(sum, kind, &pprof)))
			push(sinks, unix_ns, sum->labels.items, kind, &pprof);
}
