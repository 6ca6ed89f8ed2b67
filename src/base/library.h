/* library.h: load a shared library only when it is needed, so that other verbs start without it. */
#pragma once

#include "base/error.h"

struct library_function {
	const char *name;
	void *pointer; /* the address of the pointer to set */
};

/** A member of a table of functions, and the row that fills it. */
#define LIBRARY_POINTER(name) __typeof__(name) *(name)
#define LIBRARY_FUNCTION(table, name) \
	{ \
#name, &(table).name \
	}

/** Load the first of the @files, which end in NULL, that is there. It stays for good. */
MUST_CHECK struct error *library_load(const char *const *files,
				      const struct library_function *functions, size_t count);

/** The failure of a build that cannot use @name. */
MUST_CHECK struct error *library_absent(const char *name);
