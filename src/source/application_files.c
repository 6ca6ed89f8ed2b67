#include "source/application_files.h"

#include "base/command.h"
#include "base/slice.h"
#include "base/strtab.h"
#include "base/text.h"
#include "format/zip/reader.h"
#include "model/owner.h"
#include "target/access.h"

#include <limits.h>
#include <unistd.h>
#include <yajl/yajl_parse.h>

#define MAX_DEPS_SIZE (8 * MIB)
#define MAX_MANIFEST_SIZE (256 * KIB)
#define MAX_EVIDENCE_SIZE (16 * KIB)
#define MAX_NAME_SIZE 300
#define MEMBERS_BEFORE_MANIFEST 4
#define KEY_DEPTH 6

struct assembly {
	uint32_t library, path;
};

/*
 * {"targets": {FRAMEWORK: {LIBRARY: {"runtime": {"lib/Name.dll": {}}}}},
 *  "libraries": {LIBRARY: {"type": "project"}}}
 */
struct deps {
	size_t depth;
	uint32_t keys[KEY_DEPTH]; /* by depth, in ->strings */
	struct strtab strings;
	VEC(struct assembly) assemblies;
	struct idmap projects, packages; /* of libraries */
};

static void deps_deinit(struct deps *deps)
{
	strtab_deinit(&deps->strings);
	free(deps->assemblies.items);
	idmap_deinit(&deps->projects);
	idmap_deinit(&deps->packages);
}

static bool key_is(const struct deps *deps, size_t depth, const char *key)
{
	return !strcmp(strtab_get(&deps->strings, deps->keys[depth]), key);
}

static int open_object(void *context)
{
	return ++((struct deps *)context)->depth < INT16_MAX;
}

static int close_object(void *context)
{
	((struct deps *)context)->depth--;
	return true;
}

static int take_key(void *context, const unsigned char *text, size_t size)
{
	struct deps *deps = context;
	const char *key = (const char *)text;

	if (deps->depth >= KEY_DEPTH)
		return true;
	deps->keys[deps->depth] =
		strtab_intern(&deps->strings, key, strnlen(key, MIN(size, MAX_NAME_SIZE)));
	if (deps->depth == 5 && key_is(deps, 1, "targets") && key_is(deps, 4, "runtime"))
		VEC_PUSH(&deps->assemblies, (struct assembly){ deps->keys[3], deps->keys[5] });
	return true;
}

static int take_string(void *context, const unsigned char *text, size_t size)
{
	struct deps *deps = context;
	struct slice type = { (const char *)text, size };

	if (deps->depth != 3 || !key_is(deps, 1, "libraries") || !key_is(deps, 3, "type"))
		return true;
	if (slice_is(type, "project") || slice_is(type, "package"))
		idmap_intern(slice_is(type, "project") ? &deps->projects : &deps->packages,
			     deps->keys[2]);
	return true;
}

static void add_assemblies(struct buffer *out, const struct deps *deps,
			   const struct idmap *libraries, const char *as)
{
	VEC_EACH (assembly, &deps->assemblies) {
		const char *name = text_basename(strtab_get(&deps->strings, assembly->path));

		if (idmap_find(libraries, assembly->library) != IDMAP_NONE &&
		    text_ends_with(name, ".dll") && out->size < MAX_EVIDENCE_SIZE)
			buffer_printf(out, "%s%.*s;", as, (int)(strlen(name) - strlen(".dll")),
				      name);
	}
}

static void read_deps(struct buffer *out, const struct target *target, const char *application)
{
	static const yajl_callbacks callbacks = { .yajl_string = take_string,
						  .yajl_start_map = open_object,
						  .yajl_map_key = take_key,
						  .yajl_end_map = close_object };
	size_t stem = strlen(application) - (text_ends_with(application, ".dll") ? 4 : 0);
	SCOPED(mem_drop) char *path = mem_printf("%.*s.deps.json", (int)stem, application);
	SCOPED(buffer_deinit) struct buffer text = { 0 };
	SCOPED(deps_deinit) struct deps deps = { 0 };

	if (!target_read_file(target, path, MAX_DEPS_SIZE, &text))
		return;
	struct slice json = { text.data, text.size };
	yajl_handle parser = yajl_alloc(&callbacks, NULL, &deps);

	slice_eat(&json, "\xef\xbb\xbf");
	yajl_parse(parser, (const unsigned char *)json.text, json.size);
	yajl_free(parser);
	add_assemblies(out, &deps, &deps.projects, EVIDENCE_PROJECT);
	add_assemblies(out, &deps, &deps.packages, EVIDENCE_PACKAGE);
}

struct manifest {
	size_t members;
	struct buffer text; /* with continued lines joined */
};

/* Tools put the manifest first, since Java's JarInputStream looks only there. */
static struct error *find_manifest(void *context, const char *name, struct stream *member,
				   bool *is_chosen_out)
{
	struct manifest *manifest = context;
	bool is_manifest = !strcmp(name, "META-INF/MANIFEST.MF");
	struct bytes bytes = is_manifest ? stream_peek(member, MAX_MANIFEST_SIZE) :
					   (struct bytes){ 0 };

	for (size_t i = 0; i < bytes.size; i++) {
		if (bytes.data[i] == '\n' && i + 1 < bytes.size && bytes.data[i + 1] == ' ')
			i++;
		else if (bytes.data[i] != '\r')
			buffer_add_byte(&manifest->text, bytes.data[i]);
	}
	*is_chosen_out = is_manifest || ++manifest->members > MEMBERS_BEFORE_MANIFEST;
	return NULL;
}

static void read_manifest(struct buffer *out, const struct target *target, const char *jar)
{
	SCOPED(stream_drop) struct stream *stream = NULL;
	SCOPED(mem_drop) char *damage = NULL;
	struct manifest manifest = { 0 };

	if (error_ignore(stream_open_fd(target_open_file(target, jar), &stream)))
		return;
	error_ignore(zip_walk(&stream, find_manifest, &manifest, &damage));
	/* In Spring Boot's jars the main class is a launcher. */
	const char *name = text_find_key(buffer_text(&manifest.text), "Start-Class:") ?:
				   text_find_key(buffer_text(&manifest.text), "Main-Class:");

	if (name)
		buffer_printf(out, EVIDENCE_MAIN_CLASS "%.*s;",
			      (int)MIN(strcspn(name, "\n"), MAX_NAME_SIZE), name);
	buffer_deinit(&manifest.text);
}

static char *read_link(const struct target *target, const char *name)
{
	char path[PATH_MAX];
	ssize_t size = readlinkat(target->proc_fd, name, path, sizeof(path));

	return mem_strndup(path, (size_t)MAX(size, 0));
}

char *application_files_read(const struct target *target, char **command)
{
	SCOPED(target_drop) struct target *self = NULL;
	SCOPED(buffer_deinit) struct buffer launched = { 0 };
	SCOPED(buffer_deinit) struct buffer evidence = { 0 };

	/* A command that we launch sees the files that we do. */
	for (char **word = command; !target && word && *word; word++)
		buffer_add(&launched, *word, strlen(*word) + 1);
	if (!target && (!launched.size || error_ignore(target_open(getpid(), &self))))
		return NULL;
	SCOPED(mem_drop) char *program = target ? read_link(target, "exe") : mem_strdup(*command);
	const char *word = command_application(program, target ? &target->arguments : &launched) ?:
				   program;

	target = target ?: self;
	SCOPED(mem_drop) char *folder = read_link(target, "cwd");
	SCOPED(mem_drop) char *path = mem_printf("%s/%s", *word == '/' ? "" : folder, word);

	if (text_ends_with(path, ".jar") || text_ends_with(path, ".war"))
		read_manifest(&evidence, target, path);
	else
		read_deps(&evidence, target, path);
	return evidence.size ? text_clean_copy(buffer_text(&evidence)) : NULL;
}
