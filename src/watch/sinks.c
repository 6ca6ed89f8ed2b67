#include "watch/sinks.h"

#include <sys/stat.h>

static const char *const extensions[] = { ".pb.gz", ".nettrace", ".jfr", NULL };

struct error *sinks_open(struct sinks *sinks, const struct watch_options *options,
			 struct journal *journal)
{
	sinks->journal = journal;
	sinks->folder = (struct shelf){ options->folder, extensions, options->max_size,
					options->max_age_ns };
	if (options->folder)
		TRY(shelf_open(&sinks->folder, ACCESSPERMS));
	return options->push.url ? push_start(&sinks->push, &options->push, journal) : NULL;
}

void sinks_deinit(struct sinks *sinks)
{
	push_deinit(&sinks->push);
}

static struct error *store(struct sinks *sinks, uint64_t unix_ns, const struct buffer *labels,
			   const struct buffer *pprof)
{
	return sinks->folder.path ? shelf_put(&sinks->folder, unix_ns, labels, pprof) : NULL;
}

void sinks_take(struct sinks *sinks, uint64_t unix_ns, const struct buffer *labels,
		const struct buffer *pprof)
{
	sinks->profiles++;
	sinks->failures += journal_warn(sinks->journal, store(sinks, unix_ns, labels, pprof));
	if (sinks->push.options)
		sinks->failures += journal_warn(sinks->journal,
						push_profile(&sinks->push, unix_ns, labels, pprof));
}
