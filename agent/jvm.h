/* jvm.h: the one thing that the agent asks of a JVM, for --precise. */
#pragma once

#include "protocol.h"

/** @vm is the JavaVM that loaded the agent. */
void jvm_remember(void *vm);

/** Set the request's flag, and retransform its classes, which discards their compiled code. */
struct agent_reply jvm_recompile(struct agent_request *request, int memory_fd);
