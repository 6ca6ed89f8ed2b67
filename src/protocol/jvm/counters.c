#include "protocol/jvm/counters.h"

#include "base/fd.h"
#include "base/text.h"

#define MAGIC "\xca\xfe\xc0\xc0"
#define FIRST_ENTRY_POS 24

int jvm_counters_open(const struct target *target, const struct mappings *mappings)
{
	SCOPED(mem_drop) char *name = mem_printf("%d", target->inner_pid);

	VEC_EACH (mapping, &mappings->list)
		if (strstr(mapping->path, "/hsperfdata_") &&
		    !strcmp(text_basename(mapping->path), name))
			return mapping_open(target, mapping);
	return -1;
}

void jvm_counters_read(const struct target *target, const struct mappings *mappings,
		       struct buffer *out)
{
	SCOPED(fd_close) int fd = jvm_counters_open(target, mappings);

	if (fd < 0 || !fd_read_all(fd, JVM_COUNTERS_MAX_SIZE, out) ||
	    !text_starts_with(out->data, MAGIC))
		out->size = 0;
}

/*
 * An entry starts with its size, the place of its name, two more words, and the place of its data.
 */
struct cursor jvm_counter(const struct buffer *counters, const char *name)
{
	struct cursor c = cursor_over(counters->data, counters->size);

	cursor_bytes(&c, FIRST_ENTRY_POS);
	for (size_t start = cursor_u32(&c), size = 1; size && start < c.size; start += size) {
		c.pos = start;
		size = cursor_u32(&c);
		size_t name_pos = start + cursor_u32(&c);
		cursor_u64(&c);
		size_t data_pos = start + cursor_u32(&c);

		if (!c.problem && MAX(name_pos, data_pos) < c.size &&
		    !strcmp(counters->data + name_pos, name))
			return cursor_over(counters->data + data_pos, c.size - data_pos);
	}
	return cursor_over("", 0);
}
