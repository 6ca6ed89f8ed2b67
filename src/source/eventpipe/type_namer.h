/*
 * type_namer.h: name the types of dynamic methods' parameters, from the process's memory. The
 * runtime's events have only their addresses.
 */
#pragma once

#include "model/event.h"
#include "model/process_access.h"
#include "target/target.h"

struct type_namer;

/** @name is as reflection spells it, and is not clean. */
typedef void type_visitor(void *context, uint64_t type, const char *name);

/** The arguments must outlive the result. Nothing is read until a method needs it. */
struct type_namer *type_namer_create(const struct target *target,
				     const struct process_access *memory, type_visitor *visit,
				     void *context);

/** This and the next accept NULL. */
void type_namer_destroy(struct type_namer *namer);

/** If @event is of a dynamic method, visit those of its types that are new and can be named. */
void type_namer_take(struct type_namer *namer, const struct event *event);

/** Release the megabytes of metadata that naming has read. Accepts NULL. */
void type_namer_rest(struct type_namer *namer);
