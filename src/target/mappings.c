#include "target/mappings.h"

#include "base/fd.h"
#include "base/text.h"
#include "target/access.h"

#include <inttypes.h>
#include <unistd.h>

#define DELETED " (deleted)"

/* "start-end perms offset device inode   path" */
static struct mapping parse_line(char *line)
{
	struct mapping mapping = { .start = strtoull(line, &line, 16) };

	mapping.end = strtoull(line + (*line == '-'), &line, 16);
	strsep(&line, " ");
	mapping.is_executable = strchr(strsep(&line, " ") ?: "", 'x');
	mapping.offset = strtoull(strsep(&line, " ") ?: "", NULL, 16);
	strsep(&line, " ");
	mapping.inode = strtoull(strsep(&line, " ") ?: "", NULL, 10);
	mapping.path = line ? line + strspn(line, " ") : "";
	mapping.is_deleted = line && text_ends_with(line, DELETED);
	if (mapping.is_deleted)
		line[strlen(line) - strlen(DELETED)] = '\0';
	return mapping;
}

static bool read_some(struct mappings *mappings, const struct target *target, bool only_code)
{
	*mappings = (struct mappings){ 0 };
	if (!target_read_proc(target, "maps", &mappings->text))
		return false;
	for (char *rest = mappings->text.data, *line; (line = strsep(&rest, "\n"));) {
		struct mapping mapping = parse_line(line);

		if (only_code ? mapping.is_executable : mapping.path[0] == '/')
			VEC_PUSH(&mappings->list, mapping);
	}
	return true;
}

bool mappings_read(struct mappings *mappings, const struct target *target)
{
	return read_some(mappings, target, false);
}

bool mappings_read_code(struct mappings *mappings, const struct target *target)
{
	return read_some(mappings, target, true);
}

void mappings_deinit(struct mappings *mappings)
{
	free(mappings->list.items);
	buffer_deinit(&mappings->text);
}

static const struct mapping *find(const struct mappings *mappings, const char *prefix, bool is_code)
{
	VEC_EACH (mapping, &mappings->list)
		if (mapping->is_executable == is_code &&
		    text_starts_with(text_basename(mapping->path), prefix))
			return mapping;
	return NULL;
}

const struct mapping *mappings_find(const struct mappings *mappings, const char *prefix)
{
	return find(mappings, prefix, true);
}

const struct mapping *mappings_find_data(const struct mappings *mappings, const char *prefix)
{
	return find(mappings, prefix, false);
}

/* Under chroot, the paths that we are shown start with its root's. */
static const char *own_path(const struct target *target, const struct mapping *mapping)
{
	char root[PATH_MAX];
	ssize_t size = readlinkat(target->proc_fd, "root", root, sizeof(root));
	bool is_inside = size > 1 && !strncmp(mapping->path, root, (size_t)size) &&
			 mapping->path[size] == '/';

	return mapping->path + (is_inside ? size : 0);
}

bool mapping_has_sibling(const struct target *target, const struct mapping *mapping,
			 const char *name)
{
	const char *own = own_path(target, mapping);
	SCOPED(mem_drop)
	char *path = mem_printf("%.*s%s", (int)(text_basename(own) - own), own, name);
	SCOPED(fd_close) int fd = target_open_path(target, path);

	return fd >= 0;
}

int mapping_open(const struct target *target, const struct mapping *mapping)
{
	SCOPED(mem_drop)
	char *entry = mem_printf("map_files/%" PRIx64 "-%" PRIx64, mapping->start, mapping->end);
	int fd = target_open_proc(target, entry);

	if (fd >= 0)
		return fd;
	if (mapping->is_deleted) {
		SCOPED(mem_drop) char *program = target_program(target);

		return strcmp(program, text_basename(mapping->path)) ?
			       -1 :
			       target_open_proc(target, "exe");
	}
	return target_open_file(target, own_path(target, mapping));
}

const struct mapping *mappings_at(const struct mappings *mappings, uint64_t address)
{
	size_t end = VEC_COUNT_UP_TO(&mappings->list, start, address);

	return end && address < mappings->list.items[end - 1].end ? &mappings->list.items[end - 1] :
								    NULL;
}
