#include "watch/folder.h"

#include "base/text.h"
#include "base/units.h"

#include <ctype.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
#define MAX_SECONDS ((time_t)(INT64_MAX / NS_PER_S))

/* No --period is longer, and a profile ends about when its process's next begins. */
#define MAX_PROFILE_NS (3660 * NS_PER_S)
#define MAX_OVERLAP_NS (2 * NS_PER_S)

void folder_file_list_deinit(folder_file_list *files)
{
	VEC_EACH (file, files) {
		free(file->name);
		free(file->service);
	}
	free(files->items);
}

static enum folder_file_kind kind_of(const char *name)
{
	if (text_ends_with(name, retention_folder_extensions[0]))
		return FOLDER_PROFILE;
	if (text_ends_with(name, RETENTION_STACKS))
		return FOLDER_STACKS;
	return text_ends_with(name, RETENTION_HEAP) ? FOLDER_HEAP : FOLDER_RECORDING;
}

static void bound_profiles(folder_file_list *files)
{
	SCOPED(idmap_deinit) struct idmap pids = { 0 };
	VEC(uint64_t) starts = { 0 };

	for (size_t i = files->count; i--;) {
		struct period *period = &files->items[i].period;

		if (files->items[i].kind != FOLDER_PROFILE)
			continue;
		uint64_t *next_ns = IDMAP_ITEM(&pids, &starts, files->items[i].pid);

		period->to_ns = MIN(period->from_ns + MAX_PROFILE_NS,
				    *next_ns ? *next_ns + MAX_OVERLAP_NS : UINT64_MAX);
		*next_ns = period->from_ns;
	}
	free(starts.items);
}

folder_file_list folder_list(const char *path)
{
	SCOPED(stored_list_deinit)
	stored_list stored =
		retention_list(&(struct retention){ path, retention_folder_extensions });
	folder_file_list files = { 0 };

	VEC_EACH (file, &stored) {
		struct stored_name name = retention_parse_name(file->name);
		enum folder_file_kind kind = kind_of(file->name);

		/* Ours are fit for a terminal and for a shell. */
		if (!name.unix_ns || file->name[strspn(file->name, NAME_CHARACTERS)])
			continue;
		VEC_PUSH(&files,
			 (struct folder_file){ kind,
					       mem_strdup(file->name),
					       mem_strndup(name.service.text, name.service.size),
					       name.pid,
					       { name.unix_ns, kind == FOLDER_RECORDING ?
								       UINT64_MAX :
								       name.unix_ns } });
	}
	bound_profiles(&files);
	return files;
}

struct moment {
	struct tm parts;
	uint64_t fraction_ns;
	bool has_date, is_utc;
};

static bool parse_moment(const char *text, struct moment *m)
{
	const char *clock = strptime(text, "%Y-%m-%d", &m->parts);

	m->has_date = clock;
	if (clock && !*clock)
		return true;
	clock = clock ? clock + (*clock == 'T') : text;
	const char *rest = strptime(clock, "%H:%M:%S", &m->parts) ?:
				   strptime(clock, "%H:%M", &m->parts);

	if (rest && *rest == '.')
		for (uint64_t unit = NS_PER_S / 10; isdigit((unsigned char)*++rest); unit /= 10)
			m->fraction_ns += unit * (uint64_t)(*rest - '0');
	m->is_utc = rest && *rest == 'Z';
	return rest && !rest[m->is_utc];
}

/* Without a date, @m is taken @days after the day of @near_ns. */
static uint64_t place(struct moment m, uint64_t near_ns, int days)
{
	struct tm day = { 0 };

	(m.is_utc ? gmtime_r : localtime_r)(&(time_t){ (time_t)(near_ns / NS_PER_S) }, &day);
	if (!m.has_date) {
		m.parts.tm_year = day.tm_year;
		m.parts.tm_mon = day.tm_mon;
		m.parts.tm_mday = day.tm_mday + days;
	}
	m.parts.tm_isdst = -1;
	time_t seconds = (m.is_utc ? timegm : mktime)(&m.parts);

	return (uint64_t)MIN(MAX(seconds, 0), MAX_SECONDS) * NS_PER_S + m.fraction_ns;
}

/* A time of day is the first after @after_ns, unless that is 0. */
static struct error *parse_end(const char *text, struct period all, uint64_t after_ns, bool is_to,
			       uint64_t *ns_out)
{
	struct moment m = { 0 };
	uint64_t ns;

	if (!strchr(text, ':') && units_parse_duration(text, &ns)) {
		*ns_out = all.from_ns + MIN(ns, INT64_MAX);
		return NULL;
	}
	if (!parse_moment(text, &m))
		return error_create(
			ERROR_USAGE,
			"'%s' is no time; use 03:10, '2027-01-02 03:10:30', or 5m since the folder's start",
			text);
	if (after_ns) {
		*ns_out = place(m, after_ns, place(m, after_ns, 0) < after_ns);
		return NULL;
	}
	int days = place(m, all.to_ns, 0) > all.to_ns ? -1 : 0;

	*ns_out = place(m, all.to_ns, days + (is_to && place(m, all.to_ns, days) < all.from_ns));
	return NULL;
}

struct error *folder_parse_range(const char *from, const char *to, struct period all,
				 struct period *range_out)
{
	struct period range = { 0, UINT64_MAX };

	if (from)
		TRY(parse_end(from, all, 0, false, &range.from_ns));
	if (to)
		TRY(parse_end(to, all, range.from_ns, true, &range.to_ns));
	if (range.from_ns > range.to_ns)
		return error_create(ERROR_USAGE, "--from %s is later than --to %s", from, to);
	*range_out = range;
	return NULL;
}
