#include "protocol/jvm/sizes.h"

#include "base/mem.h"
#include "base/text.h"

#include <ctype.h>

uint64_t jvm_size_after(const char *text, const char *key)
{
	const char *found = strstr(text, key);
	char *unit;
	uint64_t number = strtoull(found ? found + strlen(key) : "", &unit, 10);
	const char *units = "KMG", *which = *unit ? strchr(units, toupper((uint8_t)*unit)) : NULL;

	return which ? number << 10 * (which - units + 1) : number;
}

/* It has a line for each generation. */
uint64_t jvm_heap_used(const char *info)
{
	uint64_t used = 0;

	for (const char *next = info; *next; next = text_next_line(next)) {
		SCOPED(mem_drop) char *line = mem_strndup(next, strcspn(next, "\n"));

		if (strstr(line, "Metaspace"))
			break;
		used += jvm_size_after(line, " used ") ?: jvm_size_after(line, " committed, ");
	}
	return used;
}
