#include "watch/sum.h"

#include "base/fd.h"
#include "format/input/input.h"
#include "format/pprof/writer.h"
#include "model/merge.h"
#include "watch/labels.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAX_FILE_SIZE (64 * MIB)

/* The user's own, and those of labels_describe(). */
#define LABELS_EACH_THREAD (LABELS_MAX_OWN + 6)

/* Those of Go's profiles, which Grafana knows; for exceptions, those of Pyroscope's .NET agent. */
static const struct {
	const char *name;
	struct pprof_types types;
} store_types[SAMPLE_KINDS] = {
	[SAMPLE_CPU] = { "process_cpu", { "samples", "cpu", "cpu", UNIT_NANOSECONDS } },
	[SAMPLE_ALLOC] = { "memory", { "alloc_samples", "alloc_space", "space", UNIT_BYTES } },
	[SAMPLE_LOCK] = { "mutex", { "contentions", "delay", "contentions", UNIT_COUNT } },
	[SAMPLE_EXCEPTION] = { "exception", { "samples", "exception", "cpu", UNIT_NANOSECONDS } },
};

const char *sum_type_name(enum sample_kind kind)
{
	return store_types[kind].name;
}

struct profile *sum_create_profile(unsigned kinds, unsigned details)
{
	struct profile *profile = profile_create();

	for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++) {
		profile->series[kind].is_named = kind != SAMPLE_CPU && kinds & 1U << kind;
		if (kind == SAMPLE_CPU || kinds & 1U << kind)
			profile_want(profile, kind, details);
	}
	return profile;
}

bool sum_has_samples(const struct profile *profile)
{
	for (enum sample_kind kind = 0; profile && kind < SAMPLE_KINDS; kind++)
		if (profile->series[kind].weight)
			return true;
	return false;
}

struct profile *sum_profile(struct sum *sum)
{
	sum->profile = sum->profile ?: sum_create_profile(sum->kinds, DETAIL_THREADS);
	return sum->profile;
}

void sum_deinit(struct sum *sum)
{
	profile_destroy(sum->profile);
	VEC_EACH (labels, &sum->labels)
		buffer_deinit(labels);
	free(sum->labels.items);
	*sum = (struct sum){ sum->kinds };
}

static size_t intern_labels(struct sum *sum, const struct buffer *labels)
{
	struct buffer copy = { 0 };

	VEC_EACH (known, &sum->labels)
		if (known->size == labels->size && !memcmp(known->data, labels->data, labels->size))
			return (size_t)(known - sum->labels.items);
	buffer_add(&copy, labels->data, labels->size);
	VEC_PUSH(&sum->labels, copy);
	return sum->labels.count - 1;
}

struct error *sum_add(struct sum *sum, const struct segment *segment)
{
	struct profile *whole = sum_profile(sum);
	struct trace_info *info = &whole->info;

	info->start_unix_ns = info->start_unix_ns ?: segment->start_unix_ns;
	info->duration_ns += segment->duration_ns;
	if (segment->file < 0)
		return NULL;
	SCOPED(profile_drop) struct profile *part = sum_create_profile(sum->kinds, 0);
	SCOPED(mem_drop) char *path = mem_printf("/proc/self/fd/%d", segment->file);

	TRY(input_read(path, &(struct input_options){ 0 }, part));
	part->threads.count = 0;
	VEC_PUSH(&part->threads, (struct thread){ intern_labels(sum, segment->labels) });
	trace_info_set(&info->engine, !info->engine || !strcmp(info->engine, segment->engine) ?
					      segment->engine :
					      "several");
	VEC_EACH (caveat, &part->info.caveats)
		trace_info_add_caveat(info, *caveat);
	if (sum->labels.count == 1) {
		trace_info_set(&info->command, part->info.command ?: "");
		trace_info_set(&info->runtime, part->info.runtime ?: "");
	} else {
		mem_replace(&info->command, NULL);
		mem_replace(&info->runtime, NULL);
	}
	for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++)
		if (whole->series[kind].wanted)
			TRY(merge_series(whole, &whole->series[kind], part));
	return NULL;
}

/* Threads have no labels of their own: a store would make a series of each name. */
static struct sample_label *spread_labels(const struct profile *profile,
					  const struct buffer *labels)
{
	bool has_several = profile->series[SAMPLE_CPU].by_thread;
	size_t threads = has_several ? profile->threads.count : 1;
	struct sample_label *all = mem_alloc(threads * LABELS_EACH_THREAD, sizeof(*all));

	for (size_t i = 0; i < threads; i++) {
		struct sample_label *next = all + i * LABELS_EACH_THREAD;

		LABELS_EACH (key, &labels[has_several ? profile->threads.items[i].tid : 0])
			*next++ = (struct sample_label){ key, labels_value(key) };
	}
	return all;
}

struct error *sum_write_profile(struct profile *profile, const struct buffer *labels,
				enum sample_kind kind, int *fd_out)
{
	const struct series *series = &profile->series[kind < SAMPLE_KINDS ? kind : SAMPLE_CPU];
	SCOPED(fd_close) int fd = memfd_create("sideflame-profile", MFD_CLOEXEC);

	if (fd < 0)
		return error_os(errno, "cannot put a profile in memory");
	SCOPED(mem_drop) struct sample_label *spread = spread_labels(profile, labels);
	SCOPED(mem_drop) char *title = facts_title(profile, series);
	SCOPED(facts_deinit) struct facts facts;
	struct output output = { .name = "a profile", .fd = fd };

	facts_init(&facts, profile, series);
	pprof_write(&(struct view){ profile, series, &facts, title, .labels = spread,
				    .label_count = LABELS_EACH_THREAD, .labels_by_thread = true },
		    kind < SAMPLE_KINDS ? &store_types[kind].types : NULL, &output);
	struct error *err = output_flush(&output);

	buffer_deinit(&output.buffer);
	if (!err)
		*fd_out = fd_take(&fd);
	return err;
}

struct error *sum_read_file(int fd, struct buffer *out)
{
	if (lseek(fd, 0, SEEK_SET) || !fd_read_all(fd, MAX_FILE_SIZE, out))
		return error_os(errno, "cannot read a profile back");
	return out->size < MAX_FILE_SIZE ?
		       NULL :
		       error_create(ERROR_FAILED, "a profile is over the limit of 64 MiB");
}

struct error *sum_write(struct sum *sum, enum sample_kind kind, struct buffer *out)
{
	SCOPED(fd_close) int fd = -1;

	TRY(sum_write_profile(sum_profile(sum), sum->labels.items, kind, &fd));
	return sum_read_file(fd, out);
}
