#include "base/error.h"

#include "base/mem.h"

#include <string.h>

struct error *error_create(enum error_kind kind, const char *format, ...)
{
	struct error *err = NEW(struct error);
	va_list arguments;

	va_start(arguments, format);
	err->kind = kind;
	err->message = mem_vprintf(format, arguments);
	va_end(arguments);
	return err;
}

struct error *error_os(int os_errno, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	SCOPED(mem_drop) char *what = mem_vprintf(format, arguments);
	va_end(arguments);

	struct error *err = error_create(ERROR_FAILED, "%s: %s", what, strerror(os_errno));
	err->os_errno = os_errno;
	return err;
}

struct error *error_wrap(struct error *err, const char *format, ...)
{
	va_list arguments;

	if (!err)
		return NULL;
	va_start(arguments, format);
	SCOPED(mem_drop) char *what = mem_vprintf(format, arguments);
	va_end(arguments);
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
