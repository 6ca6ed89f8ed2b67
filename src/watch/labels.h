/*
 * labels.h: what a process's samples are filed under. A set of labels is a buffer of keys and
 * values in turn, each ending in a zero byte, so that it can be sent as it is.
 */
#pragma once

#include "runtime/discover.h"

#define LABELS_MAX_OWN 20 /* Pyroscope takes 30 in all */
#define LABELS_MAX_CHARACTERS 253 /* as a pod's name may have */

static inline const char *labels_value(const char *key)
{
	return key + strlen(key) + 1;
}

#define LABELS_EACH(key, labels) \
	for (const char *key = (labels)->data; (key) && (key) < (labels)->data + (labels)->size; \
	     (key) = labels_value(labels_value(key)))

/** The value of @key, or NULL. */
const char *labels_get(const struct buffer *labels, const char *key);

/** Add @key with @value, cleaned and cut, unless it is there already or @value is NULL. */
void labels_offer(struct buffer *labels, const char *key, const char *value);

/** Add a user's "KEY=VALUE". */
MUST_CHECK struct error *labels_parse(struct buffer *labels, const char *text);

/** Offer all that is known of @process. For @pod_logs, see pod_init(). */
void labels_describe(struct buffer *labels, const struct process *process, const char *pod_logs);

/** Whether the label "container" has the start of an id as its @value, for want of a name. */
bool labels_is_container_id(const char *value);
