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
	double self_points, total_points; /* growth, in percentage points */
	double points; /* the one of those that ranks */
	bool may_be_chance; /* so few samples can differ so much with nothing changed */
};

struct changes {
	struct changes_side before, after;
	struct top_options options; /* ->rows is for each of the two directions */
	VEC(struct change) list; /* of all that changed, the greatest growth first */
};

/** Fill ->list, given the other members. */
void changes_weigh(struct changes *changes);
void changes_deinit(struct changes *changes);

/** The input of @side and what was measured there. The caller frees it. */
char *changes_describe(const struct changes_side *side);

void changes_print_table(struct buffer *out, const struct changes *changes);
void changes_print_json(struct buffer *out, const struct changes *changes);
