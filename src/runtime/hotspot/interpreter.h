/* interpreter.h: the frames of HotSpot's template interpreter. */
#pragma once

#include "runtime/hotspot/sites.h"

/** The three registers that locate a frame. A ->fp of 0 is unknown. */
struct position {
	uint64_t ip, sp, fp;
};

/** All zeroes is one that has not been read yet. */
struct interpreter {
	VEC(struct codelet) codelets; /* by address */
};

void interpreter_deinit(struct interpreter *interpreter);

struct interpreted_frame {
	uint64_t method; /* 0 if it has returned already */
	int32_t bci;
	struct position caller;
};

/** Read the frame whose frame pointer is @at->fp. Fails unless it is an interpreter's. */
bool interpreter_frame(struct code_sites *sites, struct walk *walk, const struct position *at,
		       struct interpreted_frame *frame_out);

/** The same for the walk's interrupted frame, which may be half built or half gone. */
bool interpreter_top_frame(struct interpreter *interpreter, struct code_sites *sites,
			   struct walk *walk, struct interpreted_frame *frame_out);
