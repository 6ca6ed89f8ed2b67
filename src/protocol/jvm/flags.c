#include "protocol/jvm/flags.h"

#include "base/fd.h"
#include "base/text.h"
#include "protocol/jvm/counters.h"
#include "protocol/jvm/vmstructs.h"
#include "target/access.h"
#include "target/memory.h"

#define FLAG "DisableAttachMechanism"
#define MAX_FILE_SIZE (2 * MIB)
#define MAX_FILES 64

/* It is what the JDK's own tools go by. */
static enum jvm_attach ask_counters(const struct target *target, const struct mappings *mappings)
{
	SCOPED(buffer_deinit) struct buffer counters = { 0 };

	jvm_counters_read(target, mappings, &counters);
	struct cursor value = jvm_counter(&counters, "sun.rt.jvmCapabilities");

	return !cursor_left(&value)	? JVM_ATTACH_UNKNOWN :
	       cursor_u8(&value) == '1' ? JVM_ATTACH_ENABLED :
					  JVM_ATTACH_DISABLED;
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
	SCOPED(fd_close) int fd = library ? target_memory_open(target) : -1;
	struct binary *binary =
		fd < 0 ? NULL :
			 binary_open(mapping_open(target, library), library->path, NULL, NULL);

	if (!binary)
		return JVM_ATTACH_UNKNOWN;
	struct loaded_binary libjvm =
		binary_loaded_at(binary, library->start, library->end, library->offset);
	const struct process_access access = target_memory_access(&fd);
	SCOPED(jvm_memory_deinit) struct jvm_memory memory = { &access };
	SCOPED(vmstructs_deinit) struct vmstructs tables = { 0 };

	if (libjvm.binary)
		vmstructs_read(&tables, &memory, &libjvm);
	binary_close(binary);
	return search_flags(&memory, &tables);
}

struct options {
	const struct target *target;
	const char *wanted;
	char *value; /* what follows its last mention; NULL if there is none */
	bool is_unread;
	int files;
};

static void scan(struct options *options, char *text, size_t size)
{
	static const char *const includes[] = { "@", "-XX:Flags=", "-XX:VMOptionsFile=" };

	for (size_t at = 0; at < size; at++) {
		char *word = text + at;

		at += strcspn(word, " \t\r\n\"'");
		text[at] = '\0';
		const char *found = strstr(word, options->wanted);

		if (found)
			mem_replace(&options->value, mem_strdup(found + strlen(options->wanted)));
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

static void scan_variable(struct options *options, const char *name)
{
	SCOPED(mem_drop) char *value = target_getenv(options->target, name);

	if (value)
		scan(options, value, strlen(value));
}

/* In the order in which the JVM reads them. The caller frees ->value. */
static struct options search_options(const struct target *target, const char *wanted)
{
	SCOPED(buffer_deinit) struct buffer words = { 0 };
	struct options options = { target, wanted };

	scan_variable(&options, "JAVA_TOOL_OPTIONS");
	scan_variable(&options, "JDK_JAVA_OPTIONS");
	options.is_unread |= !target_read_proc(target, "cmdline", &words);
	scan(&options, buffer_text(&words), words.size);
	scan_variable(&options, "_JAVA_OPTIONS");
	return options;
}

char *jvm_option_value(const struct target *target, const char *text)
{
	return search_options(target, text).value;
}

bool jvm_has_option(const struct target *target, const char *text)
{
	SCOPED(mem_drop) char *value = jvm_option_value(target, text);

	return value != NULL;
}

/* Any mention that disables it is believed. */
static enum jvm_attach ask_options(const struct target *target, const struct mappings *mappings)
{
	struct options options = search_options(target, "+" FLAG);
	SCOPED(mem_drop) char *mention = options.value;

	/* A program that embeds the JVM can give it options of which there is no trace. */
	options.is_unread |= !mappings_find(mappings, "libjli.so");
	return mention		 ? JVM_ATTACH_DISABLED :
	       options.is_unread ? JVM_ATTACH_UNKNOWN :
				   JVM_ATTACH_ENABLED;
}

enum jvm_attach jvm_attach_setting(const struct target *target, const struct mappings *mappings)
{
	return ask_counters(target, mappings)	    ?:
		       ask_memory(target, mappings) ?:
						      ask_options(target, mappings);
}
