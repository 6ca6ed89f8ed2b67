#include "watch/sinks.h"

#include "base/units.h"

static const char *const extensions[] = { ".pb.gz", ".nettrace", ".jfr", NULL };

struct error *sinks_open(struct sinks *sinks, const struct watch_options *options,
			 struct journal *journal)
{
	sinks->journal = journal;
	sinks->folder =
		(struct retention){ options->folder,   extensions,	    journal, "--max-size",
				    options->max_size, options->max_age_ns, true };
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

void sinks_take(struct sinks *sinks, uint64_t unix_ns, const struct buffer *labels,
		const struct buffer *pprof)
{
	sinks->profiles++;
	if (sinks->folder.path)
		sinks->failures += journal_warn(
			sinks->journal, retention_put(&sinks->folder, unix_ns, labels, pprof));
	if (sinks->push.options)
		sinks->failures += journal_warn(sinks->journal,
						push_profile(&sinks->push, unix_ns, labels, pprof));
}
