#include "model/time_range.h"

#include "base/units.h"

#include <ctype.h>
#include <string.h>
#include <time.h>

#define HOUR_NS (3600 * NS_PER_S)
#define DAY_NS (24 * HOUR_NS)

static uint64_t since_midnight(const struct tm *parts)
{
	return (uint64_t)(parts->tm_hour * 3600 + parts->tm_min * 60 + parts->tm_sec) * NS_PER_S;
}

/* "hh:mm", "hh:mm:ss" or "hh:mm:ss.fraction". */
static bool parse_time_of_day(const char *text, uint64_t *ns_out)
{
	struct tm parts = { 0 };
	const char *rest = strptime(text, "%H:%M:%S", &parts) ?: strptime(text, "%H:%M", &parts);

	*ns_out = since_midnight(&parts);
	if (rest && *rest == '.')
		for (uint64_t unit = NS_PER_S / 10; isdigit((unsigned char)*++rest); unit /= 10)
			*ns_out += unit * (uint64_t)(*rest - '0');
	return rest && !*rest;
}

static struct error *parse_moment(const char *text, struct range_end *moment)
{
	if (!text)
		return NULL;
	moment->is_time_of_day = strchr(text, ':');
	if (!(moment->is_time_of_day ? parse_time_of_day : units_parse_duration)(text, &moment->ns))
		return error_create(
			ERROR_USAGE,
			"'%s' is no time; use 14:03:07.5, or 2.5s since the trace began", text);
	return NULL;
}

struct error *time_range_parse(struct time_range *range, const char *from, const char *to,
			       const struct trace_info *info)
{
	*range = (struct time_range){ .to.ns = UINT64_MAX, .info = info };
	TRY(parse_moment(from, &range->from));
	TRY(parse_moment(to, &range->to));
	if (!range->from.is_time_of_day && !range->to.is_time_of_day &&
	    range->from.ns > range->to.ns)
		return error_create(ERROR_USAGE, "--from %s is later than --to %s", from, to);
	return NULL;
}

/*
 * A time of day is the one within an hour before the trace's start, or else the first after.
 * Returns whether it is before the start.
 */
static bool resolve(const struct time_range *range, struct range_end moment, uint64_t *ns_out)
{
	uint64_t start_ns = range->info->start_unix_ns, day_ns = range->day_unix_ns ?: start_ns;
	time_t second = (time_t)(day_ns / NS_PER_S);
	struct tm parts = { 0 };

	*ns_out = moment.ns;
	if (!moment.is_time_of_day)
		return false;
	if (day_ns)
		localtime_r(&second, &parts);
	uint64_t after_ns =
		(moment.ns + DAY_NS - since_midnight(&parts) - day_ns % NS_PER_S) % DAY_NS;
	int64_t offset_ns = (int64_t)(day_ns - start_ns + after_ns -
				      (after_ns > DAY_NS - HOUR_NS ? DAY_NS : 0));

	*ns_out = (uint64_t)MAX(offset_ns, 0);
	return offset_ns < 0;
}

void time_range_resolve(struct time_range *range)
{
	resolve(range, range->from, &range->first_ns);
	if (resolve(range, range->to, &range->last_ns))
		range->first_ns = UINT64_MAX;
	range->is_resolved = true;
}

void time_range_clip(struct time_range *range, uint64_t start_ns, uint64_t duration_ns,
		     uint64_t *begin_ns_out, uint64_t *end_ns_out)
{
	if (!range->is_resolved)
		time_range_resolve(range);
	*begin_ns_out = MIN(range->first_ns - MIN(range->first_ns, start_ns), duration_ns);
	*end_ns_out = MIN(range->last_ns - MIN(range->last_ns, start_ns), duration_ns);
	*end_ns_out = MAX(*end_ns_out, *begin_ns_out);
}
