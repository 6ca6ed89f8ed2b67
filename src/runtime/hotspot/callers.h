/*
 * callers.h: find the caller of a frame of generated code, and validate it.
 *
 * A frame that called Java has the size that the JVM records. One that was interrupted, or that
 * called a stub or the JVM itself, may not: the likely places are tried in turn, and a guess is
 * accepted only if the frames above it are valid too.
 */
#pragma once

#include "runtime/hotspot/interpreter.h"

/** What a frame has called. Only while it calls Java is it sure to have its recorded size. */
enum callee { CALLEE_JAVA, CALLEE_OTHER };

/**
 * Whether a Java method can return to @at. Here and below, the walk's ->ran_out is set if a failure
 * is because the copy of the stack was too short.
 */
bool callers_accept(struct code_sites *sites, struct walk *walk, const struct position *at);

/** The caller of the compiled or native method at @site, whose frame is @at. */
bool caller_of_method(struct code_sites *sites, struct walk *walk, const struct code_site *site,
		      const struct position *at, enum callee callee, struct position *caller_out);

/** The caller of the stub at @site, which may be native code. */
bool caller_of_stub(struct code_sites *sites, struct walk *walk, const struct code_site *site,
		    const struct position *at, struct position *caller_out);

/** The frame that mounted the virtual thread whose oldest frame on the stack returns to @at. */
bool caller_of_barrier(struct code_sites *sites, struct walk *walk, const struct position *at,
		       struct position *caller_out);

/** The first native method with a return address between @start and @end on the stack. */
bool callers_find_native_method(struct code_sites *sites, struct walk *walk, uint64_t start,
				uint64_t end, struct position *found_out);

/** Supply ->fp for the interpreted frame @at, whose callees did not save it. */
bool callers_find_frame_pointer(struct code_sites *sites, struct walk *walk, struct position *at);
