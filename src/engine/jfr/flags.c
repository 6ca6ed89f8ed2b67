#include "engine/jfr/flags.h"

#include "base/fd.h"
#include "base/text.h"
#include "runtime/hotspot/vmstructs.h"
#include "symbols/symbol_table.h"
#include "target/access.h"

#include <unistd.h>

#define FLAG "DisableAttachMechanism"
#define MAX_FILE_SIZE (2 * MIB)
#define MAX_FILES 64
#define COUNTERS_MAGIC "\xca\xfe\xc0\xc0"
#define COUNTERS_FIRST_ENTRY_POS 24
#define CAPABILITIES "sun.rt.jvmCapabilities"

/* An entry starts with its size, the place of its name, two more words, and the place of its data.
 */
static enum jvm_attach search_counters(const struct buffer *counters)
{
	struct cursor c = cursor_over(counters->data, counters->size);

	if (!text_starts_with(counters->data, COUNTERS_MAGIC))
		return JVM_ATTACH_UNKNOWN;
	cursor_bytes(&c, COUNTERS_FIRST_ENTRY_POS);
	for (size_t start = cursor_u32(&c), size = 1; size && start < c.size; start += size) {
		c.pos = start;
		size = cursor_u32(&c);
		size_t name = start + cursor_u32(&c);
		cursor_u64(&c);
		size_t data = start + cursor_u32(&c);

		if (!c.problem && MAX(name, data) < c.size &&
		    !strcmp(counters->data + name, CAPABILITIES))
			return counters->data[data] == '1' ? JVM_ATTACH_ENABLED :
							     JVM_ATTACH_DISABLED;
	}
	return JVM_ATTACH_UNKNOWN;
}

/* The file of performance counters, which is what the JDK's own tools go by. */
static enum jvm_attach ask_counters(const struct target *target, const struct mappings *mappings)
{
	SCOPED(mem_drop) char *name = mem_printf("%d", target->inner_pid);
	SCOPED(buffer_deinit) struct buffer counters = { 0 };

	VEC_EACH (mapping, &mappings->list) {
		if (!strstr(mapping->path, "/hsperfdata_") ||
		    strcmp(text_basename(mapping->path), name) != 0)
			continue;
		SCOPED(fd_close) int fd = mapping_open(target, mapping);

		return fd >= 0 && fd_read_all(fd, MAX_FILE_SIZE, &counters) ?
			       search_counters(&counters) :
			       JVM_ATTACH_UNKNOWN;
	}
	return JVM_ATTACH_UNKNOWN;
}

struct image {
	int memory_fd;
	struct elf_file *file;
	uint64_t start;
};

static bool read_memory(void *context, uint64_t address, void *data, size_t size)
{
	const struct image *image = context;

	return address <= INT64_MAX &&
	       pread(image->memory_fd, data, size, (off_t)address) == (ssize_t)size;
}

static uint64_t find_export(void *context, const char *name)
{
	const struct image *image = context;
	uint64_t address;

	return symbol_find_named(image->file, SHT_DYNSYM, name, &address) ?
		       image->start + address - image->file->base :
		       0;
}

static enum jvm_attach search_flags(struct jvm_memory *memory, struct vmstructs *tables)
{
	uint64_t address = vmstructs_find_flag(tables, memory, FLAG);
	uint8_t value;

	if (!address || !jvm_read(memory, address, &value, 1))
		return JVM_ATTACH_UNKNOWN;
	return value ? JVM_ATTACH_DISABLED : JVM_ATTACH_ENABLED;
}

/* The flag itself, where the kernel lets us read the JVM's memory. */
static enum jvm_attach ask_memory(const struct target *target, const struct mappings *mappings)
{
	const struct mapping *library = mappings_find(mappings, "libjvm.so");
	SCOPED(fd_close) int fd = library ? target_open_proc(target, "mem") : -1;
	SCOPED(elf_file_drop)
	struct elf_file *file = fd < 0 ? NULL : elf_file_open(mapping_open(target, library));

	if (!file)
		return JVM_ATTACH_UNKNOWN;
	struct image image = { fd, file, library->start - library->offset };
	const struct process_access access = { .read = read_memory, .context = &image };
	SCOPED(jvm_memory_deinit) struct jvm_memory memory = { &access };
	SCOPED(vmstructs_deinit) struct vmstructs tables = { 0 };

	vmstructs_read(&tables, &memory, &(struct jvm_exports){ find_export, &image });
	return search_flags(&memory, &tables);
}

struct options {
	const struct target *target;
	const char *wanted;
	bool is_found, is_unread;
	int files;
};

/* Which mention wins depends on where each comes from, so any that disables it is believed. */
static void scan(struct options *options, char *text, size_t size)
{
	static const char *const includes[] = { "@", "-XX:Flags=", "-XX:VMOptionsFile=" };

	options->is_found |= !!memmem(text, size, options->wanted, strlen(options->wanted));
	for (size_t at = 0; at < size; at++) {
		char *word = text + at;

		at += strcspn(word, " \t\r\n\"'");
		text[at] = '\0';
		for (size_t i = 0; i < ARRAY_SIZE(includes); i++) {
			SCOPED(buffer_deinit) struct buffer file = { 0 };

			if (!text_starts_with(word, includes[i]))
				continue;
			if (options->files++ < MAX_FILES &&
			    target_read_file(options->target, word + strlen(includes[i]),
					     MAX_FILE_SIZE, &file))
				scan(options, file.data, file.size);
			else
				options->is_unread = true;
		}
	}
}

static struct options search_options(const struct target *target, const char *wanted)
{
	static const char *const variables[] = { "JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS",
						 "_JAVA_OPTIONS" };
	SCOPED(buffer_deinit) struct buffer words = { 0 };
	struct options options = { target, wanted };

	options.is_unread |= !target_read_proc(target, "cmdline", &words);
	for (size_t i = 0; i < ARRAY_SIZE(variables); i++) {
		SCOPED(mem_drop) char *value = target_getenv(target, variables[i]);

		buffer_printf(&words, " %s", value ?: "");
	}
	scan(&options, buffer_text(&words), words.size);
	return options;
}

bool jvm_has_option(const struct target *target, const char *text)
{
	return search_options(target, text).is_found;
}

static enum jvm_attach ask_options(const struct target *target, const struct mappings *mappings)
{
	struct options options = search_options(target, "+" FLAG);

	/* A program that embeds the JVM can give it options of which there is no trace. */
	options.is_unread |= !mappings_find(mappings, "libjli.so");
	return options.is_found	 ? JVM_ATTACH_DISABLED :
	       options.is_unread ? JVM_ATTACH_UNKNOWN :
				   JVM_ATTACH_ENABLED;
}

enum jvm_attach jvm_attach_setting(const struct target *target, const struct mappings *mappings)
{
	return ask_counters(target, mappings)	    ?:
		       ask_memory(target, mappings) ?:
						      ask_options(target, mappings);
}
