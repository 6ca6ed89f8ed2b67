/*
 * anchors.h: keep a thread's timer from ending with one of its children.
 *
 * If a child has inherited all of its parent's events, the kernel swaps the two threads' events
 * when it switches between them. A thread that starts short-lived ones would so lose most of its
 * own samples. One event that is not inherited, an anchor, prevents that.
 */
#pragma once

#include "base/mem.h"
#include "target/target.h"

struct perf_anchor {
	pid_t tid;
	int fd; /* -1 if it could not be opened */
};

typedef VEC(struct perf_anchor) perf_anchors;

void perf_anchors_deinit(perf_anchors *anchors);

/** The thread @tid of @target has started another. */
void perf_anchors_add(perf_anchors *anchors, const struct target *target, pid_t tid);

/** The thread @tid has ended. */
void perf_anchors_remove(perf_anchors *anchors, pid_t tid);
