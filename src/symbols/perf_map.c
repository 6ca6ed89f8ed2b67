#include "symbols/perf_map.h"

#include "base/fd.h"
#include "base/text.h"
#include "symbols/code_map.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define OPEN_PERIOD_NS NS_PER_S
#define HIT_PERIOD_NS (200 * NS_PER_MS)
#define MISS_PERIOD_NS (10 * NS_PER_MS)

#define MAX_ENTRIES 300000
#define MAX_UNREAD (64 * MIB)
#define MAX_FILE_SIZE (CODE_NONE - 1) /* an entry's id is the offset of its line */
#define MAX_NAME_SIZE (4 * KIB)
#define PIECE_SIZE (64 * KIB)

/* Names stay in the file, which for node can be hundreds of megabytes. */
struct perf_map {
	const struct process_access *process;
	char path[32];
	int fd;
	uint64_t opened_ns, checked_ns; /* when each was last tried; 0 for never */

	struct code_map code;
	uint64_t offset; /* of the first byte not yet taken */
	bool is_in_line; /* what follows ->offset is the rest of a line */
	char tail[64]; /* what came before ->offset, to notice that the file was written anew */
	size_t tail_size;
	struct buffer piece;
};

struct perf_map *perf_map_create(const struct process_access *process, uint32_t inner_pid)
{
	struct perf_map *map = NEW(struct perf_map);

	map->process = process;
	map->fd = -1;
	snprintf(map->path, sizeof(map->path), "/tmp/perf-%" PRIu32 ".map", inner_pid);
	return map;
}

void perf_map_destroy(struct perf_map *map)
{
	if (!map)
		return;
	fd_close(&map->fd);
	code_map_deinit(&map->code);
	buffer_deinit(&map->piece);
	free(map);
}

static void forget(struct perf_map *map)
{
	code_map_deinit(&map->code);
	map->code = (struct code_map){ 0 };
	map->offset = map->tail_size = 0;
	map->is_in_line = false;
}

/* "START SIZE NAME", both numbers in hex. Returns the name, or NULL. */
static char *parse_line(char *line, uint64_t *start_out, uint64_t *size_out)
{
	uint64_t *numbers[] = { start_out, size_out };

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		line += strspn(line, " \t");
		if (!isxdigit((unsigned char)*line))
			return NULL;
		*numbers[i] = strtoull(line, &line, 16);
		if (*line != ' ' && *line != '\t')
			return NULL;
	}
	line = text_trim(line);
	return *line ? line : NULL;
}

static void drop_older_half(struct perf_map *map)
{
	struct code_map old = map->code;
	uint64_t oldest = UINT64_MAX;

	VEC_EACH (range, &old.ranges)
		oldest = MIN(oldest, range->time_ns);
	map->code = (struct code_map){ 0 };
	VEC_EACH (range, &old.ranges)
		if (range->time_ns > (oldest + map->offset) / 2)
			code_map_add(&map->code, *range);
	code_map_deinit(&old);
}

static void add_line(struct perf_map *map, char *line)
{
	uint64_t start, size;

	if (map->is_in_line || !parse_line(line, &start, &size) || !size || size > CODE_MAX_SIZE)
		return;
	if (map->code.ranges.count >= MAX_ENTRIES)
		drop_older_half(map);
	/* A line's place in the file serves as its time. */
	code_map_add(&map->code, (struct code_range){ start, map->offset, (uint32_t)size,
						      (uint32_t)map->offset, CODE_PRESENT });
}

/* Up to @limit bytes from @offset, as a C string in ->piece. Returns how many. */
static size_t read_piece(struct perf_map *map, uint64_t offset, size_t limit)
{
	ssize_t size = pread(map->fd, buffer_reserve(&map->piece, limit), limit, (off_t)offset);

	size = MAX(size, 0);
	map->piece.data[size] = '\0';
	return (size_t)size;
}

/* A last line without its end is left for the next time. */
static void read_lines(struct perf_map *map, uint64_t end)
{
	if (end - map->offset > MAX_UNREAD) {
		map->offset = end - MAX_UNREAD;
		map->is_in_line = true;
	}
	for (size_t size = PIECE_SIZE; size == PIECE_SIZE && map->offset < end;) {
		size = read_piece(map, map->offset, MIN(PIECE_SIZE, end - map->offset));
		char *first = map->piece.data, *line = first, *stop;

		for (; (stop = memchr(line, '\n', size - (size_t)(line - first)));
		     line = stop + 1) {
			*stop = '\0';
			add_line(map, line);
			map->offset += (uint64_t)(stop + 1 - line);
			map->is_in_line = false;
		}
		if (line == first && size == PIECE_SIZE) {
			add_line(map, line);
			map->offset += size;
			map->is_in_line = true;
		}
	}
	size_t wanted = MIN(map->offset, sizeof(map->tail));

	map->tail_size = read_piece(map, map->offset - wanted, wanted);
	memcpy(map->tail, map->piece.data, map->tail_size);
}

static bool is_due(uint64_t *last_ns, uint64_t now_ns, uint64_t period_ns)
{
	if (*last_ns && now_ns < *last_ns + period_ns)
		return false;
	*last_ns = MAX(now_ns, 1);
	return true;
}

static void refresh(struct perf_map *map, uint64_t now_ns)
{
	struct stat status;

	/* A file that was removed serves until another takes its place. */
	if ((fstat(map->fd, &status) || !status.st_nlink) && map->process->open &&
	    is_due(&map->opened_ns, now_ns, OPEN_PERIOD_NS)) {
		int fd = map->process->open(map->process->context, map->path);

		if (fd >= 0) {
			fd_close(&map->fd);
			map->fd = fd;
			forget(map);
		}
	}
	if (fstat(map->fd, &status))
		return;
	if ((uint64_t)status.st_size < map->offset ||
	    read_piece(map, map->offset - map->tail_size, map->tail_size) != map->tail_size ||
	    memcmp(map->piece.data, map->tail, map->tail_size) != 0)
		forget(map);
	read_lines(map, MIN((uint64_t)status.st_size, MAX_FILE_SIZE));
}

const char *perf_map_find(struct perf_map *map, uint64_t address, uint64_t now_ns,
			  uint64_t *start_out)
{
	uint32_t line = code_map_find(&map->code, address, UINT64_MAX);
	uint64_t start, size;

	if (is_due(&map->checked_ns, now_ns, line == CODE_NONE ? MISS_PERIOD_NS : HIT_PERIOD_NS)) {
		refresh(map, now_ns);
		line = code_map_find(&map->code, address, UINT64_MAX);
	}
	if (line == CODE_NONE)
		return NULL;
	read_piece(map, line, MAX_NAME_SIZE);
	*strchrnul(map->piece.data, '\n') = '\0';
	const char *name = parse_line(map->piece.data, &start, &size);

	/* The file may have been written anew since the last look. */
	if (!name || address < start || address - start >= size)
		return NULL;
	if (start_out)
		*start_out = start;
	return name;
}
