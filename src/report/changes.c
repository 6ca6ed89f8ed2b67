#include "report/changes.h"

#include "base/json.h"
#include "model/charges.h"
#include "model/filter.h"

#include <math.h>

#define NUMBER_COLUMNS_WIDTH 41
#define MIN_NAME_WIDTH 30
/* Hundreds of methods are compared at once, so that two standard errors would often mislead. */
#define STANDARD_ERRORS 3
/* Less would print as 0.00. */
#define MIN_POINTS 0.005

static double growth(const struct changes *changes, uint64_t before, uint64_t after)
{
	return units_percent(after, changes->after.series->weight) -
	       units_percent(before, changes->before.series->weight);
}

/* One entry for each frame. The caller frees it. */
static uint64_t *weigh_ranked(const struct changes *changes, const struct series *series,
			      const struct method_weight *weights)
{
	const struct profile *profile = changes->after.profile;
	uint64_t *ranked = mem_alloc(profile->frames.count, sizeof(*ranked));

	for (size_t i = 0; changes->ranking != RANK_CHARGED && i < profile->frames.count; i++)
		ranked[i] = changes->ranking == RANK_INCLUSIVE ? weights[i].total : weights[i].self;
	for (size_t i = 0; changes->ranking == RANK_CHARGED && i < series->samples.count; i++) {
		uint32_t frame = charge_of(profile, series->samples.items[i].stack).frame;

		if (frame != CHARGE_NONE)
			ranked[profile->frames.items[frame].box] += series->samples.items[i].weight;
	}
	return ranked;
}

static bool is_gated(const struct profile *profile, uint32_t frame)
{
	enum owner owner = owners_of(&profile->owners, frame).owner;

	if (profile->frames.items[frame].kind == FRAME_UNNAMED ||
	    *profile_frame_name(profile, frame) == '[')
		return false;
	return profile->owners.has_application ? owner == OWNER_APPLICATION : owner != OWNER_NONE;
}

/* A count of samples varies by about its square root. */
static void weigh_total(struct changes *changes)
{
	const struct series *before = changes->before.series, *after = changes->after.series;
	double ratio = (double)after->weight / (double)MAX(before->weight, 1);

	changes->has_total = sample_kind_equals(series_kind(before), series_kind(after));
	changes->total_percent = 100 * (ratio - 1);
	changes->total_may_be_chance = fabs(log(ratio)) <
				       STANDARD_ERRORS * sqrt(1 / (double)MAX(before->count, 1) +
							      1 / (double)MAX(after->count, 1));
}

/* The test for two proportions, as if each sample weighed the same. */
static bool may_be_chance(const struct changes *changes, const struct change *change)
{
	const struct series *before = changes->before.series, *after = changes->after.series;
	double m = (double)MAX(before->count, 1), n = (double)MAX(after->count, 1);
	double pooled = (m * units_percent(change->ranked_before, before->weight) +
			 n * units_percent(change->ranked_after, after->weight)) /
			(m + n);

	return fabs(change->points) <
	       STANDARD_ERRORS * sqrt(pooled * (100 - pooled) * (1 / m + 1 / n));
}

static int by_growth(const void *left, const void *right)
{
	const struct change *a = left, *b = right;

	if (a->points != b->points)
		return COMPARE(b->points, a->points);
	/* Of a chain of callers that changed alike, the innermost is named first. */
	return COMPARE(b->self_points, a->self_points) ?: strcmp(a->name, b->name);
}

void changes_weigh(struct changes *changes)
{
	const struct profile *profile = changes->after.profile;
	SCOPED(mem_drop)
	struct method_weight *before = method_weights(profile, changes->before.series);
	SCOPED(mem_drop)
	struct method_weight *after = method_weights(profile, changes->after.series);

	changes->ranking = changes->options.inclusive ? RANK_INCLUSIVE :
			   changes->options.ranks_all ? RANK_EXCLUSIVE :
							RANK_CHARGED;
	SCOPED(mem_drop) uint64_t *was = weigh_ranked(changes, changes->before.series, before);
	SCOPED(mem_drop) uint64_t *now = weigh_ranked(changes, changes->after.series, after);
	/* Every framework method on the way to the application's would otherwise lead the list. */
	bool lists_all = !changes->options.inclusive || changes->options.ranks_all ||
			 !profile->owners.has_application;

	weigh_total(changes);
	for (uint32_t i = 0; i < profile->frames.count; i++) {
		struct change change = { i,
					 profile_frame_name(profile, i),
					 before[i],
					 after[i],
					 was[i],
					 now[i],
					 growth(changes, was[i], now[i]),
					 growth(changes, before[i].self, after[i].self),
					 growth(changes, before[i].total, after[i].total) };

		change.is_gated = is_gated(profile, i);
		change.may_be_chance = may_be_chance(changes, &change);
		if (fabs(change.points) >= MIN_POINTS && (lists_all || change.is_gated))
			VEC_PUSH(&changes->list, change);
	}
	VEC_SORT(&changes->list, by_growth);
}

void changes_deinit(struct changes *changes)
{
	free(changes->list.items);
}

/*
 * The row of the list of those that grew, for a @sign of 1, or shrank, for -1. NULL past its end.
 */
static const struct change *row_at(const struct changes *changes, int sign, size_t row)
{
	size_t count = changes->list.count;

	if (row >= MIN(count, changes->options.rows))
		return NULL;
	const struct change *change = &changes->list.items[sign > 0 ? row : count - 1 - row];

	return change->points * sign > 0 ? change : NULL;
}

char *changes_describe(const struct changes_side *side)
{
	const struct series *series = side->series;
	uint64_t duration_ns = filter_duration_ns(side->profile);
	SCOPED(mem_drop)
	char *total = series_describe_total(series, series->estimate ? " (estimate)" : "");

	return mem_printf("%s: %s%s%s", side->name, total, duration_ns ? ", over " : "",
			  duration_ns ? units_time(duration_ns).text : "");
}

/* Returns whether any row is marked as chance. */
static bool print_rows(struct buffer *out, const struct changes *changes, int sign)
{
	const struct top_options *options = &changes->options;
	size_t width = MAX(options->width, NUMBER_COLUMNS_WIDTH + MIN_NAME_WIDTH);
	const struct change *change = row_at(changes, sign, 0);
	bool has_chance = false;

	if (change)
		buffer_printf(out, "\n%8s  %8s  %8s  %9s  %s\n", sign > 0 ? "Grew" : "Shrank",
			      "Before", "After", options->inclusive ? "Exclusive" : "Inclusive",
			      "Method");
	for (size_t row = 0; (change = row_at(changes, sign, row)); row++) {
		double other = options->inclusive ? change->self_points : change->total_points;

		buffer_printf(out, "%+8.2f%c %7.2f%%  %7.2f%%  %+9.2f  ", change->points,
			      change->may_be_chance ? '?' : ' ',
			      units_percent(change->ranked_before, changes->before.series->weight),
			      units_percent(change->ranked_after, changes->after.series->weight),
			      fabs(other) < MIN_POINTS ? 0 : other);
		top_add_name(out, change->name, options->width ? width - NUMBER_COLUMNS_WIDTH : 0);
		buffer_add_byte(out, '\n');
		has_chance |= change->may_be_chance;
	}
	return has_chance;
}

void changes_print_table(struct buffer *out, const struct changes *changes)
{
	static const char *const counted[] = { [RANK_CHARGED] = "with calls to libraries",
					       [RANK_EXCLUSIVE] = "without calls",
					       [RANK_INCLUSIVE] = "with all calls" };
	SCOPED(mem_drop) char *before = changes_describe(&changes->before);
	SCOPED(mem_drop) char *after = changes_describe(&changes->after);

	buffer_printf(out, "Before  %s\nAfter   %s\n", before, after);
	if (changes->has_total)
		buffer_printf(out, "Total   %+.1f%%%s\n", changes->total_percent,
			      changes->total_may_be_chance && fabs(changes->total_percent) >= 0.05 ?
				      ", which may be chance" :
				      "");
	if (!changes->list.count) {
		buffer_add_text(out, "\nNo method's share has changed.\n");
		return;
	}
	bool has_chance = print_rows(out, changes, 1);

	has_chance |= print_rows(out, changes, -1);
	buffer_printf(out, "\nShares are of each profile's total, %s; changes are in points.\n%s",
		      counted[changes->ranking],
		      has_chance ? "? marks what may be chance, with this many samples.\n" : "");
}

static void print_side(struct json *json, const char *key, const struct changes_side *side)
{
	json_open(json, key, '{');
	json_string(json, "input", side->name);
	json_string(json, "engine", side->profile->info.engine);
	json_string(json, "estimate", side->series->estimate);
	json_number_or_null(json, "duration_ns", filter_duration_ns(side->profile));
	json_number(json, "samples", side->series->count);
	json_number(json, "total", side->series->weight);
	json_number(json, "lost_events", side->profile->info.lost_events);
	json_bool(json, "truncated", side->profile->info.damage);
	filter_print_json(json, side->profile, side->series);
	json_close(json, '}');
}

static void print_weight(struct json *json, const char *key, struct method_weight weight,
			 const struct series *series)
{
	json_open(json, key, '{');
	json_number(json, "exclusive", weight.self);
	json_number(json, "inclusive", weight.total);
	json_real(json, "exclusive_percent", units_percent(weight.self, series->weight));
	json_real(json, "inclusive_percent", units_percent(weight.total, series->weight));
	json_close(json, '}');
}

static void print_list(struct json *json, const char *key, const struct changes *changes, int sign)
{
	const struct change *change;

	json_open(json, key, '[');
	for (size_t row = 0; (change = row_at(changes, sign, row)); row++) {
		json_open(json, NULL, '{');
		json_string(json, "name", change->name);
		json_string(json, "module",
			    profile_frame_module(changes->after.profile, change->frame));
		json_real(json, "points", change->points);
		json_real(json, "exclusive_points", change->self_points);
		json_real(json, "inclusive_points", change->total_points);
		json_bool(json, "may_be_chance", change->may_be_chance);
		print_weight(json, "before", change->before, changes->before.series);
		print_weight(json, "after", change->after, changes->after.series);
		json_close(json, '}');
	}
	json_close(json, ']');
}

void changes_print_json(struct buffer *out, const struct changes *changes)
{
	const struct sample_kind_info *kind = series_kind(changes->after.series);
	struct json json = { .out = out };

	json_open(&json, NULL, '{');
	json_string(&json, "event", kind->name);
	json_string(&json, "unit", weight_unit_names[kind->unit]);
	print_side(&json, "before", &changes->before);
	print_side(&json, "after", &changes->after);
	if (changes->has_total)
		json_real(&json, "total_growth_percent", changes->total_percent);
	else
		json_null(&json, "total_growth_percent");
	json_bool(&json, "total_may_be_chance", changes->total_may_be_chance);
	print_list(&json, "grew", changes, 1);
	print_list(&json, "shrank", changes, -1);
	json_close(&json, '}');
}
