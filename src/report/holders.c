#include "report/holders.h"

#include "model/filter.h"
#include "report/stack_text.h"

/* Strings of the profile. */
struct row {
	uint32_t lock, waiter, holder;
	uint64_t count;
};

static int by_count(const void *left, const void *right)
{
	const struct row *a = left, *b = right;

	return COMPARE(b->count, a->count)	     ?:
		       COMPARE(a->holder, b->holder) ?:
						       COMPARE(a->waiter, b->waiter);
}

static struct row row_of(struct profile *profile, const struct lock_holding *holding)
{
	SCOPED(buffer_deinit) struct buffer text = { 0 };
	struct row row = { holding->lock_name, .count = holding->count };

	if (holding->waiter_stack)
		stack_print_place(&text, profile, holding->waiter_stack);
	row.waiter = profile_string(profile, buffer_text(&text));
	text.size = 0;
	buffer_add_text(&text, holding->is_owner_inferred ? "probably " : "");
	if (holding->is_owner_running) {
		buffer_add_text(&text, "running, or ready to");
	} else if (!holding->owner_stack) {
		buffer_add_text(&text, "asleep; -e wall,lock shows where");
	} else {
		stack_print_place(&text, profile, holding->owner_stack);
		stack_print_call(&text, profile, holding->owner_stack);
	}
	row.holder = profile_string(profile, buffer_text(&text));
	return row;
}

void holders_print(struct sheet *sheet, struct profile *profile)
{
	SCOPED(idmap_deinit) struct idmap places = { 0 };
	SCOPED(idmap_deinit) struct idmap keys = { 0 };
	VEC(struct row) rows = { 0 };
	uint64_t total = 0;

	VEC_EACH (holding, &profile->holdings.list) {
		if (filter_stack(profile, holding->waiter_stack) == STACK_DROPPED ||
		    !filter_keeps_tid(profile, holding->waiter_tid))
			continue;
		struct row row = row_of(profile, holding);
		uint32_t place = idmap_intern(&places, idmap_pair(row.lock, row.waiter));
		struct row *sum = IDMAP_ITEM(&keys, &rows, idmap_pair(place, row.holder));

		total += row.count;
		row.count += sum->count;
		*sum = row;
	}
	VEC_SORT(&rows, by_count);
	sheet_open_table(sheet, "holders", "What the lock's holder was doing");
	VEC_EACH (row, &rows)
		SHEET_ROW(
			sheet, PERCENT_CELL("percent", "Share", row->count, total),
			COUNT_CELL("seen", "Seen", row->count),
			TEXT_CELL("lock", "Lock", strtab_get(&profile->strings, row->lock)),
			TEXT_CELL("waiter", NULL, strtab_get(&profile->strings, row->waiter)),
			TEXT_CELL("holder", "Holder", strtab_get(&profile->strings, row->holder)));
	sheet_close_table(sheet);
	if (!total && profile->series[SAMPLE_LOCK].weight)
		sheet_line(
			sheet, "Holders",
			"none was seen. A .NET recording needs -e cpu,lock, by perf or the agent");
	free(rows.items);
}
