/*
 * redact.h: remove arguments, the environment and system properties from events.
 */
#pragma once

#include "model/event.h"

/** Whether events of this type may hold any. */
bool redact_applies(const struct event_schema *schema);

/**
 * Replace @out with the payload of @event without them. If @keeps_size, each string is padded with
 * spaces or cut to its old size, so that the result can overwrite the original.
 */
void redact_payload(const struct event *event, bool keeps_size, struct buffer *out);
