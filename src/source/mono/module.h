/* module.h: the Mono profiler module that this program carries, and whether a process has it. */
#pragma once

#include "format/reader.h"
#include "runtime/discover.h"
#include "runtime/mono/walker.h"
#include "target/diagnosis.h"

#define MONO_OPTIONS_VARIABLE "MONO_ENV_OPTIONS"
#define MONO_MODULE_OPTION "--profile=sideflame"

/** The shared object. Fails if this build has none. */
MUST_CHECK struct error *mono_module_bytes(struct bytes *bytes_out);

/** A check as in diagnosis.h: the Mono in @target runs without the module. */
bool diagnose_mono_module(struct diagnosis *diagnosis, const struct target *target);

/** If @process is a Mono without it, what that means for a profile, as a heap string; else NULL. */
char *mono_module_warning(const struct process *process);
