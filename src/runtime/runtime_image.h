/* runtime_image.h: the runtime's file in a running process, with a view of that one's memory. */
#pragma once

#include "runtime/clr/descriptor.h"
#include "runtime/runtime_file.h"
#include "target/memory_view.h"

/** All zeroes is a closed one. It points to itself, so it must stay where it is. */
struct runtime_image {
	struct memory_view view;
	struct runtime_file file;
	struct clr_image image;
	unsigned major; /* of the runtime's version; 0 if unknown */
};

/** @memory_fd is borrowed. Call runtime_image_deinit() either way, which leaves it closed. */
MUST_CHECK struct error *runtime_image_init(struct runtime_image *runtime,
					    const struct process *process, int memory_fd);
void runtime_image_deinit(struct runtime_image *runtime);
