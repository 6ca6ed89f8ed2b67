#include "runtime/owners.h"

#include "base/text.h"
#include "runtime/known_code.h"

#define MAX_NAMED_MODULES 3

struct evidence {
	const struct profile *profile;
	const struct application_patterns *app;
	char *program, *entry_assembly; /* from the command line; the latter may be NULL */
	char *packages; /* the Java packages of the main class's vendor: "com.shop."; or NULL */
	bool has_managed_code, has_platform;
};

struct error *application_patterns_compile(struct application_patterns *app)
{
	VEC_EACH (text, &app->texts) {
		struct pattern pattern;

		TRY(error_wrap(pattern_init(&pattern, *text), "--app"));
		VEC_PUSH(&app->patterns, pattern);
	}
	return NULL;
}

void application_patterns_deinit(struct application_patterns *app)
{
	VEC_EACH (pattern, &app->patterns)
		pattern_deinit(pattern);
	free(app->patterns.items);
	string_list_deinit(&app->texts);
}

static void evidence_deinit(struct evidence *e)
{
	free(e->program);
	free(e->entry_assembly);
	free(e->packages);
}

/* A raw name starts with its module. */
static const char *method_name(const struct profile *profile, uint32_t frame)
{
	const char *name = profile_frame_name(profile, frame), *mark = name + strcspn(name, "!(");

	return *mark == '!' ? mark + 1 : name;
}

/* The main class of a server or a launcher says nothing about the code that it loads. */
static void take_main_class(struct evidence *e, const char *name)
{
	size_t length = known_vendor_length(name);

	if (e->packages || !length || known_library(name) == OWNER_PACKAGE)
		return;
	e->packages = mem_strndup(name, length);
}

static void read_command(struct evidence *e)
{
	SCOPED(mem_drop) char *words = mem_strdup(e->profile->info.command ?: "");

	for (char *rest = words, *word; (word = strsep(&rest, " \""));) {
		const char *name =
			text_basename(strrchr(word, '\\') ? strrchr(word, '\\') + 1 : word);

		if (!e->entry_assembly && text_ends_with(name, ".dll"))
			e->entry_assembly = mem_strndup(name, strlen(name) - strlen(".dll"));
		if (!e->program && *name)
			e->program = mem_strdup(name);
		if (!text_ends_with(name, ".jar") && !text_ends_with(name, ".war"))
			take_main_class(e, name);
	}
}

static void gather(struct evidence *e)
{
	const struct profile *profile = e->profile;
	const char *main_class = strstr(profile->owners.evidence ?: "", EVIDENCE_MAIN_CLASS);

	if (main_class)
		take_main_class(e, main_class + strlen(EVIDENCE_MAIN_CLASS));
	read_command(e);
	VEC_EACH (box, &profile->boxes) {
		const char *name = method_name(profile, *box);

		if (!frame_kind_is_managed(profile->frames.items[*box].kind))
			continue;
		e->has_managed_code = true;
		e->has_platform = e->has_platform || known_library(name) == OWNER_PLATFORM;
		if (strstr(name, ".main(String[])"))
			take_main_class(e, name);
	}
}

static bool is_listed(const struct evidence *e, const char *as, const char *module)
{
	const char *list = e->profile->owners.evidence;

	if (!list || !*module)
		return false;
	SCOPED(mem_drop) char *word = mem_printf("%s%s;", as, module);

	return strstr(list, word);
}

static enum owner owner_of_method(const struct evidence *e, const char *name, const char *module)
{
	SCOPED(mem_drop) char *assembly = mem_printf("%s.", module);
	enum owner known = known_library(name) ?: known_library(assembly);

	/* In collapsed stacks, only the lack of a class tells native or generated code. */
	if (!known &&
	    ((e->has_platform && strcspn(name, "./") >= strcspn(name, "(")) || strstr(name, "+0x")))
		return OWNER_NATIVE;
	if (e->app->patterns.count)
		return known ?: OWNER_PACKAGE;
	if (is_listed(e, EVIDENCE_PROJECT, module) ||
	    (e->entry_assembly && known != OWNER_PLATFORM && !strcmp(module, e->entry_assembly)))
		return OWNER_APPLICATION;
	if (known == OWNER_PACKAGE || is_listed(e, EVIDENCE_PACKAGE, module))
		return OWNER_PACKAGE;
	if (e->packages && name_starts_with(name, e->packages, strlen(e->packages)))
		return OWNER_APPLICATION;
	return known						?:
		       e->packages && known_vendor_length(name) ? OWNER_PACKAGE :
								  OWNER_APPLICATION;
}

static enum owner owner_of(const struct evidence *e, uint32_t frame)
{
	enum frame_kind kind = e->profile->frames.items[frame].kind;
	const char *name = method_name(e->profile, frame);
	const char *module = profile_frame_module(e->profile, frame);

	if (kind == FRAME_LABEL || kind == FRAME_CUT || kind == FRAME_INFERRED)
		return OWNER_NONE;
	VEC_EACH (pattern, &e->app->patterns)
		if (pattern_matches(pattern, name) || pattern_matches(pattern, module))
			return OWNER_APPLICATION;
	if (kind == FRAME_KERNEL || !strcmp(module, "vmlinux"))
		return OWNER_KERNEL;
	enum owner owner = known_runtime_code(name, module);

	if (owner)
		return owner;
	if (frame_kind_is_managed(kind) && *name != '[') {
		owner = owner_of_method(e, name, module);
		/* The runtime's wrappers and stubs bear the name of what they call. */
		return kind == FRAME_LIBRARY && !known_library(name) ? OWNER_PLATFORM : owner;
	}
	return kind == FRAME_NATIVE && !e->has_managed_code && !e->app->patterns.count &&
			       e->program && !strcmp(module, e->program) &&
			       strcmp(name, "_start") != 0 ?
		       OWNER_APPLICATION :
		       OWNER_NATIVE;
}

static char *describe(const struct evidence *e)
{
	const struct profile *profile = e->profile;
	SCOPED(buffer_deinit) struct buffer text = { 0 };
	SCOPED(idmap_deinit) struct idmap modules = { 0 };

	VEC_EACH (pattern, &e->app->patterns)
		buffer_printf(&text, "%s%s", text.size ? ", " : "", pattern->text);
	if (!text.size && e->packages)
		buffer_printf(&text, "%s*", e->packages);
	if (text.size)
		return text_clean_copy(buffer_text(&text));
	VEC_EACH (box, &profile->boxes) {
		uint32_t module = profile->frames.items[*box].module;
		size_t count = modules.keys.count;

		if (!module || !owners_is_application(&profile->owners, *box) ||
		    idmap_intern(&modules, module) < count || count >= MAX_NAMED_MODULES)
			continue;
		buffer_printf(&text, "%s%s", count ? ", " : "",
			      profile_frame_module(profile, *box));
	}
	if (modules.keys.count > MAX_NAMED_MODULES)
		buffer_printf(&text, " and %zu more", modules.keys.count - MAX_NAMED_MODULES);
	return text.size ? buffer_take(&text) : NULL;
}

void owners_assign(struct profile *profile, const struct application_patterns *app)
{
	static const char *const labels[OWNERS] = {
		[OWNER_RUNTIME] = "[runtime]", [OWNER_JIT] = "[JIT]", [OWNER_GC] = "[GC]"
	};
	SCOPED(evidence_deinit) struct evidence e = { profile, app };
	struct owners *owners = &profile->owners;
	bool has_waits = profile->series[SAMPLE_WALL].wanted;

	gather(&e);
	owners->frames.count = 0;
	owners->has_application = false;
	for (uint32_t frame = 0; frame < profile->frames.count; frame++) {
		uint32_t box = profile->frames.items[frame].box;
		struct frame_owner found = owners_of(owners, box);

		if (box == frame) {
			found.owner = owner_of(&e, frame);
			found.state = has_waits ? known_work_state(method_name(profile, frame)) : 0;
		}
		if (box == frame && labels[found.owner])
			owners->labels[found.owner] =
				profile_frame(profile, labels[found.owner], "", FRAME_LABEL);
		owners->has_application |= found.owner == OWNER_APPLICATION;
		VEC_PUSH(&owners->frames, found);
	}
	mem_replace(&owners->application, describe(&e));
}
