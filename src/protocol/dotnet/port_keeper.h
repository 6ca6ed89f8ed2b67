/*
 * port_keeper.h: a small process that answers at a launched command's diagnostic port after we
 * have gone.
 *
 * The command's descendants inherit the variable that names the port, and a runtime that starts
 * with it waits until it is resumed. The keeper resumes them, for as long as any process has that
 * variable, and then removes the port.
 */
#pragma once

#include "protocol/dotnet/endpoint.h"

/** It takes over once every copy of @endpoint->keeper, which this sets, is closed. */
MUST_CHECK struct error *port_keeper_start(struct endpoint *endpoint);

/** A process whose environment names the port at @path, or 0. */
pid_t port_keeper_find_heir(const char *path);
