/*
 * frames.h: a speedscope file's stacks as the profile's, following the conventions of its writer.
 */
#pragma once

#include "format/speedscope/document.h"
#include "runtime/dotnet_trace/naming.h"

struct speedscope_stack {
	uint32_t stack; /* STACK_EMPTY if no frame of it is code */
	bool is_named;
	bool is_running; /* in a file of dotnet-trace, which has waiting threads too */
};

struct speedscope_frames {
	const struct speedscope_document *document;
	struct profile *profile;
	bool is_ours, is_of_dotnet_trace;
	bool has_missing; /* a stack refers to a frame that the file does not list */
	uint64_t work; /* frames that have been looked at */

	struct dotnet_methods methods;
	struct dotnet_frame *frames; /* by the document's index */
	struct speedscope_stack *stacks; /* by node of its tree */
	id_list unfolded;
	dotnet_frame_list folded;
};

void speedscope_frames_init(struct speedscope_frames *frames,
			    const struct speedscope_document *document, struct profile *profile);
void speedscope_frames_deinit(struct speedscope_frames *frames);

struct speedscope_stack speedscope_frames_name(struct speedscope_frames *frames, uint32_t node);
