/*
 * image.h: the agent's library, as it is embedded in this program and as targets come to know it.
 */
#pragma once

#include "base/text_list.h"
#include "target/target.h"

/** Whether this build has an agent: there is one only for x86-64 and arm64. */
bool agent_image_exists(void);

/** A name for a new copy, which tells the build. The caller frees it. */
char *agent_image_new_name(void);

/** A sealed memfd called @name with permissions @mode, that will listen at @socket_path; or -1. */
int agent_image_open(const char *name, const char *socket_path, mode_t mode);

/** Append the names of this build's copies in @target. Fails if its mappings cannot be read. */
bool agent_image_find(const struct target *target, text_list *names);
