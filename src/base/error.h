/* error.h: failures as values. Functions return NULL on success; the caller owns anything else. */
#pragma once

#include "base/util.h"

enum error_kind {
	ERROR_FAILED,
	ERROR_USAGE, /* the command line is wrong */
	ERROR_BAD_INPUT,
	ERROR_TIMEOUT,
	ERROR_UNSUPPORTED, /* the other side does not know the request */
	ERROR_REFUSED, /* it knows the request, and says no */
	ERROR_INTERRUPTED,
};

struct error {
	enum error_kind kind;
	int os_errno; /* or 0 */
	char *message; /* one line */
	char *details; /* whole lines of clean text to show below it, or NULL */
};

MUST_CHECK PRINTF_LIKE(2, 3)
	__attribute__((returns_nonnull)) struct error *error_create(enum error_kind kind,
								    const char *format, ...);

/** "what was tried: the system's words for @os_errno" */
MUST_CHECK PRINTF_LIKE(2, 3)
	__attribute__((returns_nonnull)) struct error *error_os(int os_errno, const char *format,
								...);

/** Put what the caller was doing in front of @err, and return it. Accepts NULL. */
MUST_CHECK PRINTF_LIKE(2, 3) struct error *error_wrap(struct error *err, const char *format, ...);

/** Accepts NULL. */
void error_destroy(struct error *err);

/** Release @err and say whether there was one, where the cause does not matter. */
static inline bool error_ignore(struct error *err)
{
	bool failed = err != NULL;

	error_destroy(err);
	return failed;
}

/** Return the first of two results that is an error, releasing the other. */
MUST_CHECK struct error *error_first(struct error *first, struct error *second);

/** Return from the calling function if @call fails. */
#define TRY(call) \
	do { \
		struct error *tried_ = (call); \
		if (tried_) \
			return tried_; \
	} while (0)
