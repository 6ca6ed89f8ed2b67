/* flags.h: find out from outside what options a JVM has, such as -XX:+DisableAttachMechanism. */
#pragma once

#include "target/mappings.h"

enum jvm_attach { JVM_ATTACH_UNKNOWN, JVM_ATTACH_ENABLED, JVM_ATTACH_DISABLED };

enum jvm_attach jvm_attach_setting(const struct target *target, const struct mappings *mappings);

/** Whether @text is in any of its options that can be read. */
bool jvm_has_option(const struct target *target, const char *text);

/** What follows @text in the last option that has it; or NULL. The caller frees it. */
char *jvm_option_value(const struct target *target, const char *text);
