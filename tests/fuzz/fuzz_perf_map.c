/* A perf map that appears, grows and is written anew, while its own addresses are looked up. */
#include "base/fd.h"
#include "fuzz.h"
#include "symbols/perf_map.h"

#include <fcntl.h>

#define MAX_LOOKUPS 100

static int open_map(void *fd, const char *path)
{
	(void)path;
	return fcntl(*(int *)fd, F_DUPFD_CLOEXEC, 0);
}

static void look_up(struct perf_map *map, const char *text, uint64_t now_ns)
{
	for (int i = 0; text && i < MAX_LOOKUPS; i++, text = strchr(text + 1, '\n')) {
		uint64_t address = strtoull(text, NULL, 16) + (uint64_t)i % 2, start;
		const char *name = perf_map_find(map, address, now_ns, &start);

		REQUIRE(!name || (*name && !strchr(name, '\n') && start <= address));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	SCOPED(fd_close) int fd = fuzz_file(data, size / 2);
	SCOPED(mem_drop) char *text = mem_printf("\n%.*s", (int)size, (const char *)data);
	struct process_access process = { NULL, open_map, &fd };
	struct perf_map *map = perf_map_create(&process, 1);

	look_up(map, text, NS_PER_S);
	fuzz_fill(fd, data, size);
	look_up(map, text, 3 * NS_PER_S);
	fuzz_fill(fd, data + size / 3, size - size / 3);
	look_up(map, text, 3 * NS_PER_S);
	look_up(map, text, 5 * NS_PER_S);
	perf_map_destroy(map);
	return 0;
}
