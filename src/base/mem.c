#include "base/mem.h"

#include <stdio.h>
#include <string.h>

static void (*failure_handler)(void) = abort;

void mem_on_failure(void (*handler)(void))
{
	failure_handler = handler;
}

static void *checked(void *memory)
{
	if (memory)
		return memory;
	failure_handler();
	abort();
}

void *mem_alloc(size_t count, size_t item_size)
{
	return checked(calloc(count ? count : 1, item_size));
}

void *mem_resize(void *memory, size_t count, size_t item_size)
{
	return checked(reallocarray(memory, count ? count : 1, item_size));
}

void *mem_grow(void *items, size_t *capacity, size_t needed, size_t item_size)
{
	*capacity = MAX(needed, *capacity + *capacity / 2 + 8);
	return mem_resize(items, *capacity, item_size);
}

char *mem_strndup(const char *text, size_t length)
{
	return checked(strndup(text, length));
}

char *mem_strdup(const char *text)
{
	return checked(strdup(text));
}

char *mem_vprintf(const char *format, va_list arguments)
{
	char *text;

	return checked(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *mem_printf(const char *format, ...)
{
	return MEM_PRINTF_ARGUMENTS(format);
}

void mem_replace(char **slot, char *value)
{
	free(*slot);
	*slot = value;
}
