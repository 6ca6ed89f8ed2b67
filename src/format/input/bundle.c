#include "format/input/bundle.h"

#include "base/fd.h"
#include "base/text.h"
#include "format/ctf/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#define SAMPLES_NAME "perf.data.txt"
#define MAGIC_SIZE 8

/* LTTng's traces lie six folders below a session's. */
#define MAX_DEPTH 12
#define MAX_ENTRIES 200000

/* The samples have a clock of their own, so they are not among the events. */
static struct error *take_samples(struct bundle *bundle, struct stream *stream)
{
	struct event_sink *events = MOVE(bundle->profile->events);
	struct error *err = bundle->read_samples(bundle, stream);

	bundle->profile->events = events;
	bundle->has_parts = bundle->has_samples = true;
	return error_wrap(err, SAMPLES_NAME);
}

struct error *bundle_take_member(struct bundle *bundle, const char *name, struct stream *member)
{
	struct bytes head = stream_peek(member, MAGIC_SIZE);

	if (!strcmp(text_basename(name), SAMPLES_NAME) && head.size && !bundle->has_samples)
		return take_samples(bundle, member);
	if (!ctf_is_metadata(name, head) &&
	    (!ctf_is_stream(head) || !strcmp(text_basename(name), "metadata")))
		return NULL;
	bundle->has_parts = true;
	return ctf_traces_unpack(&bundle->traces, name, member);
}

static struct error *take_file(struct bundle *bundle, const char *folder, const char *path)
{
	SCOPED(stream_drop) struct stream *stream = NULL;

	TRY(error_wrap(stream_open_file(path, &stream), "%s", path));
	if (ctf_is_metadata(path, stream_peek(stream, MAGIC_SIZE))) {
		bundle->has_parts = true;
		VEC_PUSH(&bundle->traces.folders, mem_strdup(folder));
		return NULL;
	}
	return text_ends_with(path, SAMPLES_NAME) ? bundle_take_member(bundle, path, stream) : NULL;
}

static struct error *search(struct bundle *bundle, const char *path, int depth, size_t *entries)
{
	SCOPED(fd_close_folder) DIR *folder = fd_open_folder(AT_FDCWD, path);

	if (!folder)
		return error_os(errno, "cannot open %s", depth ? path : "it");
	for (const struct dirent *entry; (entry = readdir(folder));) {
		SCOPED(mem_drop) char *inner = mem_printf("%s/%s", path, entry->d_name);
		bool is_part = !strcmp(entry->d_name, "metadata") ||
			       !strcmp(entry->d_name, SAMPLES_NAME);
		struct stat status;

		if (++*entries > MAX_ENTRIES)
			return error_create(
				ERROR_BAD_INPUT,
				"this folder holds more than the limit of 200,000 files");
		if (*entry->d_name == '.' || (is_part ? stat : lstat)(inner, &status))
			continue;
		if (is_part && S_ISREG(status.st_mode))
			TRY(take_file(bundle, path, inner));
		else if (S_ISDIR(status.st_mode) && depth < MAX_DEPTH)
			TRY(search(bundle, inner, depth + 1, entries));
	}
	return NULL;
}

struct error *bundle_take_folder(struct bundle *bundle, const char *path)
{
	TRY(search(bundle, path, 0, &(size_t){ 0 }));
	return bundle->has_parts ?
		       NULL :
		       error_create(ERROR_BAD_INPUT, "this is a folder with no CTF trace in it");
}

struct error *bundle_finish(struct bundle *bundle, const char *damage)
{
	struct profile *profile = bundle->profile;
	struct trace_info *info = &profile->info;
	bool needs_traces = profile->events || !info->samples ||
			    !profile->series[SAMPLE_CPU].wanted;

	if (damage) {
		bundle->traces.damage = mem_strdup(damage);
		trace_info_set(&info->damage, damage);
	}
	if (bundle->traces.folders.count && (ctf_is_readable || needs_traces)) {
		trace_info_forget_counts(info);
		return ctf_traces_read(&bundle->traces, profile);
	}
	if (bundle->has_samples && profile->events)
		return error_create(ERROR_BAD_INPUT, "it holds perf's samples and no LTTng trace");
	if (bundle->has_samples)
		return NULL;
	return error_create(ERROR_BAD_INPUT, "%s%sits CTF streams have no metadata file",
			    damage ?: "", damage ? ", and " : "");
}
