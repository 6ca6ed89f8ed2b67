/* facts.h: what every output says of its profile: what was measured, how, and what is missing. */
#pragma once

#include "model/profile.h"

struct fact {
	const char *label;
	char *text;
	bool is_warning; /* the profile is missing something */
	bool is_minor; /* too little is missing to change the answer */
};

struct facts {
	VEC(struct fact) list;
	uint64_t unnamed_weight; /* of samples with a frame that has no name */
	uint64_t unnamed_leaf_weight; /* of those where it is the innermost */
	uint64_t cut_weight; /* of samples whose stack lacks its root */
	uint64_t inferred_weight; /* of those whose root was taken from other samples */
};

/** Describe @series, or only the trace if that is NULL. */
void facts_init(struct facts *facts, const struct profile *profile, const struct series *series);
void facts_deinit(struct facts *facts);

/** The word of its command that names the application, or "". The caller frees it. */
char *facts_application(const struct profile *profile);

/** A title for the profile, such as "Shop.dll: CPU time". The caller frees it. */
char *facts_title(const struct profile *profile, const struct series *series);
