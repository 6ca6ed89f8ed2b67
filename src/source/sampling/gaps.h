/* gaps.h: say in a recording what it lacks, and why. */
#pragma once

#include "source/sampling/process.h"
#include "source/sampling/sample_file.h"

/** What has been said so far. All zeroes is nothing. */
struct gaps {
	struct strtab caveats;
	char *unnamed;
	char *runtime_problem; /* why some runtime told no names */
};

void gaps_deinit(struct gaps *gaps);

/** Write @text, unless it has been written. */
void gaps_caveat(struct gaps *gaps, struct sample_file *file, const char *text);

/** Take note of what @process's runtimes have to say. */
void gaps_ask_process(struct gaps *gaps, struct sample_file *file,
		      const struct sampled_process *process);

/** Write why frames have no names, if that has changed. */
void gaps_explain_unnamed(struct gaps *gaps, struct sample_file *file,
			  const struct code_library *library);

/** Say in a new @file all that has been said. */
void gaps_repeat(const struct gaps *gaps, struct sample_file *file);
