#include "cli/folder_reader.h"

#include <errno.h>
#include <stdio.h>

static const char *spell(struct label *label, uint64_t unix_ns, const struct folder_file *file)
{
	snprintf(label->text, sizeof(label->text), "%.3fs",
		 (double)(unix_ns - MIN(file->period.from_ns, unix_ns)) / (double)NS_PER_S);
	return label->text;
}

struct error *folder_reader_read(struct folder_reader *reader, struct folder_file *file,
				 const struct period *part, struct profile **profile_out)
{
	struct analysis *analysis = reader->analysis;
	SCOPED(mem_drop) char *path = mem_printf("%s/%s", reader->path, file->name);
	bool has_from = part && part->from_ns > file->period.from_ns;
	bool has_to = part && part->to_ns < file->period.to_ns;

	analysis->filter.from = has_from ? spell(&reader->from, part->from_ns, file) : NULL;
	analysis->filter.to = has_to ? spell(&reader->to, part->to_ns, file) : NULL;
	/* A file is read more than once, and the caller sees to it that no time counts twice. */
	overlap_deinit(&analysis->overlap);
	analysis->overlap = (struct overlap){ 0 };
	*profile_out = NULL;
	struct error *err = analysis_read_apart(analysis, path, profile_out);

	/* Such a file would seem to tell of a time in which nothing happened. */
	if (!err && (*profile_out)->info.damage && !(*profile_out)->info.duration_ns) {
		err = error_create(ERROR_BAD_INPUT, "%s: %s", path, (*profile_out)->info.damage);
		profile_destroy(MOVE(*profile_out));
	} else if (!err) {
		const struct trace_info *info = &(*profile_out)->info;

		file->period.from_ns = MIN(info->start_unix_ns, INT64_MAX) ?: file->period.from_ns;
		file->period.to_ns = file->period.from_ns + MIN(info->duration_ns, INT64_MAX);
		return NULL;
	}
	/* A watch that still runs removes old files. */
	if (analysis->strict || (err->kind != ERROR_BAD_INPUT && err->os_errno != ENOENT))
		return err;
	if (err->kind == ERROR_BAD_INPUT && !reader->unread++)
		reader->first_damage = MOVE(err->message);
	error_destroy(err);
	file->period = (struct period){ 0 };
	return NULL;
}
