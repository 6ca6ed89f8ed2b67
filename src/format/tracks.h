/* tracks.h: each thread's samples as frames that open and close, for the timeline formats. */
#pragma once

#include "format/writer.h"
#include "model/boxes.h"

struct track {
	uint32_t thread;
	uint64_t weight;
};

struct stack_sum {
	uint32_t stack;
	uint64_t weight;
};

struct tracks {
	const struct view *view;
	struct boxes boxes; /* every stack and frame here is one of these */
	VEC(struct track) list; /* the heaviest first */
	VEC(struct stack_sum) sums; /* see tracks_add_up() */
	uint16_t *depths; /* by stack */
	uint32_t *ranks, *sum_indexes; /* by stack, unless the view is a timeline */
	id_list opening;
};

struct track_visitor {
	void (*open)(void *context, uint32_t frame, uint64_t time_ns);
	void (*close)(void *context, uint32_t frame, uint64_t time_ns);
	void *context;
};

void tracks_init(struct tracks *tracks, const struct view *view);
void tracks_deinit(struct tracks *tracks);

/** Set ->sums to @track's weight for each stack, ordered so that common roots are neighbours. */
void tracks_add_up(struct tracks *tracks, const struct track *track);

/** Visit @track in real time if the view is a timeline; else with its samples end to end. */
void tracks_walk(struct tracks *tracks, const struct track *track,
		 const struct track_visitor *visitor);

/**
 * The size of all that tracks_walk() visits, if opening and closing a frame takes @fixed bytes and
 * @names copies of its name.
 */
uint64_t tracks_bytes(const struct view *view, size_t fixed, size_t names);
