/* frame.h: all that can be known of one frame of a stack. */
#pragma once

#include "base/util.h"

/* Recordings store these numbers: add new kinds at the end. */
enum frame_kind {
	FRAME_MANAGED, /* the application's */
	FRAME_LIBRARY, /* managed code that ships with the runtime */
	FRAME_UNNAMED, /* only an address is known */
	FRAME_CUT, /* stands for the missing root end of a stack */
	FRAME_LABEL, /* not code: a thread, say */
	FRAME_NATIVE,
	FRAME_KERNEL,
	FRAME_INLINED, /* managed code that was compiled into its caller */
	FRAME_INTERPRETED,
	FRAME_INFERRED, /* below a stack whose root end was taken from other samples */
	FRAME_KINDS,
};

/** One method can be several of these kinds, as its code is compiled and inlined. */
static inline bool frame_kind_is_managed(enum frame_kind kind)
{
	return kind == FRAME_MANAGED || kind == FRAME_LIBRARY || kind == FRAME_INLINED ||
	       kind == FRAME_INTERPRETED;
}

/* How a frame is folded with its neighbours. Recordings store these too. */
enum frame_role {
	ROLE_PLAIN,
	ROLE_STATE_MACHINE, /* an async method's body, named as the method */
	ROLE_STARTS_STATE_MACHINE, /* the library's code between the two */
	/* What an unnamed function of the runtime is known to do. */
	ROLE_COLLECTS,
	ROLE_ALLOCATES,
	ROLE_LOADS_TYPES,
	FRAME_ROLES,
};

/** Strings are borrowed and need not be clean. Any but ->name may be NULL. */
struct frame_text {
	enum frame_kind kind;
	const char *name; /* as source code has it; "module+0xoffset" for FRAME_UNNAMED */
	const char *raw_name; /* for --raw, if that spells it otherwise */
	const char *module;
	const char *file;
	uint32_t line; /* where in ->file the frame is; 0 if unknown */

	/*
	 * So that another tool can name a FRAME_UNNAMED. A .NET method that has no line may have
	 * its PDB here instead, with its MethodDef row times 2^32 plus its IL offset.
	 */
	const char *path, *build_id; /* of the binary; the id in hex */
	uint64_t offset; /* in that file */

	enum frame_role role;
};
