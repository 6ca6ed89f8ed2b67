#include "base/command.h"

#include "base/mem.h"
#include "base/text.h"

#include <ctype.h>

#define EACH_ARGUMENT(word, words) \
	for (const char *word = (words)->data + strlen((words)->data) + 1; \
	     (word) < (words)->data + (words)->size; (word) += strlen(word) + 1)

/* "dotnet" for "C:\Program Files\dotnet\dotnet.exe", in quotes or not. The caller frees it. */
static char *stem_of(const char *path)
{
	const char *name = text_basename(strrchr(path, '\\') ? strrchr(path, '\\') + 1 : path);
	char *stem = mem_strndup(name + (*name == '"'), strcspn(name + (*name == '"'), "\""));

	if (text_ends_with(stem, ".exe") || text_ends_with(stem, ".dll"))
		*strrchr(stem, '.') = '\0';
	return stem;
}

static bool is_file(const char *word, const char *extension)
{
	const char *dot = strrchr(word, '.');

	return *word != '-' && !strchr(word, '=') && dot && text_starts_with(dot, extension) &&
	       !dot[strlen(extension) + (dot[strlen(extension)] == '"')];
}

/* "com.shop.Main" */
static bool is_qualified_class(const char *word)
{
	const char *dot = strrchr(word, '.');

	for (const char *c = word; *c; c++)
		if (!isalnum((unsigned char)*c) && !strchr("._$", *c))
			return false;
	return dot && islower((unsigned char)*word) && isupper((unsigned char)dot[1]);
}

static bool takes_a_value(const char *java_option)
{
	static const char *const options[] = {
		"-cp",
		"-classpath",
		"--class-path",
		"-p",
		"--module-path",
		"--add-modules",
		"--add-opens",
		"--add-exports",
		"--add-reads",
		"--patch-module",
		"--limit-modules",
		"--upgrade-module-path",
		"--enable-native-access",
		"--source",
	};

	for (size_t i = 0; i < ARRAY_SIZE(options); i++)
		if (!strcmp(java_option, options[i]))
			return true;
	return false;
}

/*
 * The first word that is no option, unless that may be something else: an @file can hold the main
 * class, and in a line that was split at spaces a property's value can go on in the next word.
 */
static const char *java_application(const struct buffer *words, bool is_split)
{
	const char *previous = "";
	bool is_unclear = false;

	EACH_ARGUMENT (word, words) {
		if (text_starts_with(word, "--module="))
			return word + strlen("--module=");
		if (*word && *word != '-' && *word != '@' && !takes_a_value(previous)) {
			bool is_announced = !strcmp(previous, "-jar") || !strcmp(previous, "-m") ||
					    !strcmp(previous, "--module");

			return !is_unclear || is_announced || is_qualified_class(word) ? word :
											 NULL;
		}
		is_unclear |= *word == '@' || (is_split && strchr(word, '='));
		previous = word;
	}
	return NULL;
}

static const char *find_application(const char *program, const struct buffer *words, bool is_split)
{
	SCOPED(mem_drop) char *host = stem_of(program);

	if (!words->size)
		return NULL;
	if (!strcmp(host, "java"))
		return java_application(words, is_split);
	EACH_ARGUMENT (word, words) {
		SCOPED(mem_drop) char *stem = stem_of(word);

		/* CoreCLR says "/app/Shop /app/Shop.dll" of an app with a program of its own. */
		if (strcmp(host, "dotnet") != 0 && strcmp(host, "corerun") != 0 &&
		    !text_starts_with(host, "mono"))
			return is_file(word, ".dll") && !strcmp(stem, host) ? word : NULL;
		if (is_file(word, ".dll") || is_file(word, ".exe"))
			return word;
	}
	return NULL;
}

const char *command_application(const char *program, const struct buffer *words)
{
	return find_application(program, words, false);
}

static char *summarize(const struct buffer *words, bool is_split)
{
	const char *program = words->size ? words->data : "";
	const char *application = find_application(program, words, is_split);
	/* A process that sets its own title has all of it in the first word. */
	const char *end = strstr(program, " -") ?: program + strlen(program);

	return mem_printf("%.*s%s%s", (int)(end - program), program, application ? " " : "",
			  application ?: "");
}

char *command_summarize(const struct buffer *words)
{
	SCOPED(mem_drop) char *summary = summarize(words, false);

	return text_clean_copy(summary);
}

char *command_summarize_line(const char *line)
{
	SCOPED(buffer_deinit) struct buffer words = { 0 };
	bool is_quoted = false;

	for (const char *c = line + strspn(line, " "); *c; c++) {
		is_quoted ^= *c == '"' && (is_quoted || strchr(c + 1, '"'));
		buffer_add_byte(&words, *c == ' ' && !is_quoted ? 0 : (uint8_t)*c);
	}
	buffer_add_byte(&words, 0);
	return summarize(&words, true);
}
