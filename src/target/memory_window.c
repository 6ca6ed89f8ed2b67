#include "target/memory_window.h"

#include <string.h>

static bool read_window(void *context, uint64_t address, void *data, size_t size)
{
	struct memory_window *w = context;

	if (address - w->start >= w->copy.size || size > w->copy.size - (address - w->start)) {
		w->copy.size = 0;
		/* Near the end of a mapping there is no such copy. */
		if (size > w->size ||
		    !process_read(w->source, address, buffer_reserve(&w->copy, w->size), w->size))
			return process_read(w->source, address, data, size);
		w->start = address;
		w->copy.size = w->size;
	}
	return memcpy(data, w->copy.data + (address - w->start), size);
}

void memory_window_init(struct memory_window *window, const struct process_access *source,
			size_t size)
{
	*window =
		(struct memory_window){ { .read = read_window, .context = window }, source, size };
}

void memory_window_deinit(struct memory_window *window)
{
	buffer_deinit(&window->copy);
}
