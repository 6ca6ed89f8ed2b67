/* changes.h: the methods whose share of a profile grew or shrank between two recordings. */
#pragma once

#include "model/facts.h"
#include "model/method_weights.h"
#include "report/top.h"

struct changes_side {
	const char *name; /* of the input; clean text */
	const struct profile *profile; /* for what it says of itself */
	const struct series *series; /* over the stacks of the later profile */
};

struct change {
	uint32_t frame;
	const char *name;
	struct method_weight before, after;
	uint64_t ranked_before, ranked_after; /* see enum ranking */
	double points, self_points, total_points; /* the growth of each, in percentage points */
	bool is_gated; /* it is named, and it is the application's if there is one */
	bool may_be_chance; /* so few samples can differ so much with nothing changed */
};

enum ranking { RANK_CHARGED, RANK_EXCLUSIVE, RANK_INCLUSIVE };

struct changes {
	struct changes_side before, after;
	struct top_options options; /* ->rows is for each of the two directions */
	VEC(struct change) list; /* of all that changed, the greatest growth first */
	enum ranking ranking;

	bool has_total; /* both sides measure the same thing, so that their totals can be compared
			 */
	double total_percent; /* the growth of the total */
	bool total_may_be_chance;
};

/** Fill the members from ->list on. The later profile's ->owners must have been assigned. */
void changes_weigh(struct changes *changes);
void changes_deinit(struct changes *changes);

/** The input of @side and what was measured there. The caller frees it. */
char *changes_describe(const struct changes_side *side);

void changes_print_table(struct buffer *out, const struct changes *changes);
void changes_print_json(struct buffer *out, const struct changes *changes);
