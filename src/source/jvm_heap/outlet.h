/*
 * outlet.h: where a JVM writes its heap dump for us: a private folder in its /tmp, with pipes in it
 * if the JVM will write to what exists already.
 *
 * A JVM stays paused for as long as it waits for a pipe. So a guard process holds the pipes too. If
 * we die or stop reading, it removes the folder and throws the rest of the dump away. In case both
 * are stopped, each has a timer by which the kernel kills it, and that closes the pipes.
 */
#pragma once

#include "base/child.h"
#include "target/target.h"

#include <time.h>

enum outlet_kind {
	OUTLET_LINKS, /* to our own pipes in /proc. Unlike a FIFO, they can never block an open() */
	OUTLET_FIFOS,
	OUTLET_FILE, /* the JVM creates it */
};

/** From JDK 22 the objects go to a side file, which the JVM appends to the main one afterwards. */
enum outlet_part { OUTLET_MAIN, OUTLET_SIDE, OUTLET_PARTS };

struct outlet {
	const struct target *target;
	enum outlet_kind kind;
	char *name; /* of the folder */
	char *path; /* to give to the JVM */
	int tmp;
	int fds[OUTLET_PARTS]; /* they do not block, and never show the JVM's end */
	struct child guard;
	struct outlet_watch *watch;
	bool has_timer;
	timer_t timer;
};

#define OUTLET_INIT \
	{ \
		.tmp = -1, .fds = { -1, -1 } \
	}

/** Whether OUTLET_LINKS may work: the JVM sees us in its /proc, and has our ids. */
bool outlet_may_link(const struct target *target);

MUST_CHECK struct error *outlet_open(struct outlet *outlet, const struct target *target,
				     enum outlet_kind kind);

/** Call it after each read, and many times a second. False once the guard has taken over. */
bool outlet_keep(struct outlet *outlet);

/** Open the file of an OUTLET_FILE as ->fds[OUTLET_MAIN] if it is there yet, and unlink it. */
void outlet_take_file(struct outlet *outlet);

/** Call it before the first read of the side pipe, so that the JVM finds nothing to append. */
MUST_CHECK struct error *outlet_empty_side(struct outlet *outlet);

/** The JVM has finished: remove the folder and end the guard. ->fds stay open. */
void outlet_finish(struct outlet *outlet);

void outlet_deinit(struct outlet *outlet);
