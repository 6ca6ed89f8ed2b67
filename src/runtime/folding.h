/* folding.h: replace each run of a runtime's unnamed frames with one that says what it does. */
#pragma once

#include "model/profile.h"

/** Set ->profile; the rest is zeroes. */
struct folder {
	struct profile *profile;
	VEC(uint8_t) classes; /* by frame */
	struct idmap runs; /* by a run's stack and its meaning */
	id_list run_frames;
};

void folder_deinit(struct folder *folder);

/** Say what the recorder knew of the unnamed @frame. */
void folder_set_role(struct folder *folder, uint32_t frame, enum frame_role role);

/**
 * Push the @count @frames, root first, onto @stack. @thread is the name of a thread that had them,
 * or "". In a raw profile nothing is folded.
 */
uint32_t folder_push(struct folder *folder, uint32_t stack, const uint32_t *frames, size_t count,
		     const char *thread);

/** Whether the unnamed frames of the file @module are folded. */
bool folder_takes_module(const char *module);
