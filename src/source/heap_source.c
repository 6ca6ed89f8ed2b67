#include "source/heap_source.h"

#include "base/fd.h"
#include "base/text.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

extern const struct heap_source clr_memory_heap_source, clr_events_heap_source, jvm_heap_source;

/* The best first. */
static const struct heap_source *const sources[] = {
	&clr_memory_heap_source,
	&clr_events_heap_source,
	&jvm_heap_source,
	NULL,
};

struct area {
	uint64_t start, end;
	char permissions[5];
	const char *path; /* up to the end of its line */
};

static bool parse_area(const char *line, struct area *area)
{
	char *at;

	area->start = strtoull(line, &at, 16);
	if (at == line || *at != '-')
		return false;
	area->end = strtoull(at + 1, &at, 16);
	snprintf(area->permissions, sizeof(area->permissions), "%.4s", at + (*at == ' '));
	for (int field = 0; field < 4; field++) {
		at += strspn(at, " ");
		at += strcspn(at, " \n");
	}
	area->path = at + strspn(at, " ");
	return true;
}

static bool holds_objects(const struct heap_graph *graph, const struct area *area)
{
	VEC_EACH (extent, &graph->extents)
		if (extent->start < area->end && area->start < extent->end)
			return true;
	return false;
}

/* The kernel names only the first thread's stack. The others lie right above a few guard pages. */
static bool is_stack(const struct area *area, const struct area *below)
{
	return text_starts_with(area->path, "[stack") ||
	       (below->end == area->start && text_starts_with(below->permissions, "---") &&
		below->end - below->start <= 4 * (uint64_t)getpagesize() &&
		area->end - area->start >= 64 * KIB);
}

static uint64_t *account_of(struct heap_graph *graph, const struct area *area,
			    const struct area *below)
{
	struct heap_resident *resident = &graph->resident;

	/* CoreCLR keeps its code, and the data that goes with it, in a file in memory. */
	if (area->permissions[2] == 'x' || text_starts_with(area->path, "/memfd:doublemapper"))
		return &resident->code;
	if (text_starts_with(area->path, "/memfd:java_heap"))
		return &resident->managed;
	if (*area->path == '/')
		return &resident->files;
	if (holds_objects(graph, area))
		return &resident->managed;
	return is_stack(area, below) ? &resident->stacks : &resident->native;
}

static void account_for_rss(struct heap_graph *graph, const struct target *target)
{
	SCOPED(fd_close) int fd = openat(target->proc_fd, "smaps", O_RDONLY | O_CLOEXEC);
	SCOPED(buffer_deinit) struct buffer text = { 0 };
	struct area area = { 0 }, next;
	uint64_t *account = &graph->resident.native;

	if (fd < 0 || !fd_read_all(fd, 512 * MIB, &text))
		return;
	for (const char *line = text.data; *line; line = text_next_line(line)) {
		if (parse_area(line, &next)) {
			account = account_of(graph, &next, &area);
			area = next;
		} else if (text_starts_with(line, "Rss:")) {
			uint64_t bytes = strtoull(line + strlen("Rss:"), NULL, 10) * KIB;

			*account += bytes;
			graph->resident.rss += bytes;
		}
	}
}

struct error *heap_snapshot(const struct heap_request *request, struct heap_graph *graph,
			    struct diagnosis *diagnosis)
{
	struct error *err = NULL;
	bool is_filled = false;

	for (const struct heap_source *const *source = sources; *source && !is_filled; source++) {
		if (!(*source)->fits(request->process))
			continue;
		heap_reset(graph);
		struct error *next = (*source)->snapshot(request, graph, diagnosis);

		/* Why the better way was closed is part of why this one failed. */
		if (next && err)
			next = error_wrap(next, "%s; and with %s", err->message, (*source)->name);
		error_destroy(err);
		err = next;
		is_filled = !err;
		if (err && err->kind != ERROR_UNSUPPORTED)
			break;
	}
	if (!is_filled)
		return err   ?:
			       error_create(ERROR_UNSUPPORTED,
					    "the heap of a %s process cannot be read",
					    request->process->runtime.name);
	TRY(heap_seal(graph));
	graph->is_live = true;
	account_for_rss(graph, request->process->target);
	return NULL;
}
