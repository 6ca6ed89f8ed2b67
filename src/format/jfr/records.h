/*
 * records.h: what events say of collections, compilations, waits, calls and exceptions, one by one.
 */
#pragma once

#include "format/jfr/collections.h"
#include "format/jfr/waits.h"
#include "model/sites.h"
#include "runtime/java_calls.h"

/** A count that the JVM tells at intervals. */
struct jfr_counter {
	bool is_known;
	uint64_t time_ns, count, spent_ns;
};

/** Set ->samples. Unless its profile has ->records, only what samples need is taken. */
struct jfr_records {
	struct jfr_samples *samples;
	struct jfr_collections collections;
	struct jfr_waits waits;
	struct sites sites;
	struct jfr_counter compilations, exceptions;
	struct idmap thrown;
	id_list messages; /* the first of each class in ->thrown */
	struct idmap call_stacks;
	VEC(struct java_call) calls; /* what each is for */
	struct buffer text;

	/* The event at hand. */
	struct jfr_names *names;
	const struct jfr_type *type;
	const struct jfr_row *row;
};

void jfr_records_deinit(struct jfr_records *r);

/** After jfr_samples_begin_chunk(), give a ->recorder to each type that has a use. */
void jfr_records_begin_chunk(struct jfr_records *r);

/** Take an event whose type has a ->recorder. */
void jfr_records_take(struct jfr_records *r, const struct jfr_type *type,
		      const struct jfr_row *row);

void jfr_records_end_chunk(struct jfr_records *r);

/** The chunks so far end at @end_ns, and the next one, if any, does not follow on from them. */
void jfr_records_interrupt(struct jfr_records *r, uint64_t end_ns);

/** Call after jfr_records_interrupt(). */
void jfr_records_finish(struct jfr_records *r);
