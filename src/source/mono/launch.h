/* launch.h: run a command so that its Mono loads our module, and waits until we record. */
#pragma once

#include "base/scratch.h"
#include "source/engine.h"

/** Whether @argv names Mono or an .exe, or is a script that runs Mono. */
bool mono_is_command(char **argv);

/** Start from MONO_LAUNCH_INIT. */
struct mono_launch {
	struct scratch folder; /* that holds the module */
	int folder_fd, module, listener, held;
};

#define MONO_LAUNCH_INIT \
	((struct mono_launch){ .folder_fd = -1, .module = -1, .listener = -1, .held = -1 })

/** Write the module's file. */
MUST_CHECK struct error *mono_launch_prepare(struct mono_launch *launch);

/**
 * Launch the subject's command. If @launch was prepared, each Mono that starts in it or its
 * children waits, before any managed code, until it has been taken and resumed.
 */
MUST_CHECK struct error *mono_launch_run(struct mono_launch *launch, struct subject *subject);

/** The pid of a Mono that waits; 0 if none does. */
pid_t mono_launch_take(struct mono_launch *launch);

/** Wait for the first Mono, and store it as @subject->found. Later ones will not wait. */
MUST_CHECK struct error *mono_launch_await(struct mono_launch *launch, struct subject *subject,
					   uint64_t timeout_ns);

/** Let the one that was taken go on, if there is one. */
void mono_launch_resume(struct mono_launch *launch);

/** Also lets all go on, and removes the module's file. */
void mono_launch_deinit(struct mono_launch *launch);
