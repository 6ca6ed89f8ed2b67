#include "base/error.h"

#include "base/mem.h"

#include <string.h>

struct error *error_create(enum error_kind kind, const char *format, ...)
{
	struct error *err = NEW(struct error);

	err->kind = kind;
	err->message = MEM_PRINTF_ARGUMENTS(format);
	return err;
}

struct error *error_os(int os_errno, const char *format, ...)
{
	SCOPED(mem_drop) char *what = MEM_PRINTF_ARGUMENTS(format);

	struct error *err = error_create(ERROR_FAILED, "%s: %s", what, strerror(os_errno));
	err->os_errno = os_errno;
	return err;
}

struct error *error_wrap(struct error *err, const char *format, ...)
{
	if (!err)
		return NULL;
	SCOPED(mem_drop) char *what = MEM_PRINTF_ARGUMENTS(format);

	mem_replace(&err->message, mem_printf("%s: %s", what, err->message));
	return err;
}

void error_destroy(struct error *err)
{
	if (!err)
		return;
	free(err->message);
	free(err->details);
	free(err);
}

struct error *error_first(struct error *first, struct error *second)
{
	if (!first)
		return second;
	error_destroy(second);
	return first;
}
