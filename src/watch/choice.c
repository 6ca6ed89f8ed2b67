#include "watch/choice.h"

#include "base/fd.h"
#include "base/text.h"
#include "base/units.h"
#include "watch/labels.h"

#include <fcntl.h>
#include <fnmatch.h>

static const struct {
	const char *name;
	bool is_label;
} keys[] = {
	{ "name", false },     { "service", true },   { "pod", true },
	{ "namespace", true }, { "container", true }, { "runtime", true },
	{ "pid", true },       { "ancestor", false }, { "cgroup", false },
};

void choice_deinit(struct choice *choice)
{
	VEC_EACH (term, &choice->terms) {
		free(term->key);
		free(term->pattern);
	}
	free(choice->terms.items);
}

static pid_t pid_in(const char *text)
{
	uint64_t pid;

	return units_parse_number(text, 1, INT32_MAX, &pid) ? (pid_t)pid : 0;
}

static bool is_about(const struct term *term, const char *key)
{
	return !strcmp(term->key, key);
}

static struct error *check_term(const struct term *term, bool only_labels)
{
	SCOPED(buffer_deinit) struct buffer names = { 0 };

	if (!*term->pattern)
		return error_create(ERROR_USAGE, "a term has nothing to match");
	if ((is_about(term, "pid") || is_about(term, "ancestor")) && !pid_in(term->pattern))
		return error_create(ERROR_USAGE, "%s takes a process id", term->key);
	if (is_about(term, "cgroup") && *term->pattern != '/' && *term->pattern != '*')
		return error_create(ERROR_USAGE, "a cgroup's path starts with /");
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		if (only_labels && !keys[i].is_label)
			continue;
		if (is_about(term, keys[i].name))
			return NULL;
		buffer_printf(&names, "%s%s", names.size ? ", " : "", keys[i].name);
	}
	return error_create(ERROR_USAGE, "there is no key '%s'; use %s", term->key,
			    buffer_text(&names));
}

static struct term parse_term(const char *text, bool only_labels)
{
	const char *equals = strchr(text, '=');

	if (!equals)
		return (struct term){ mem_strdup(pid_in(text) ? "pid" :
						 only_labels  ? "service" :
								"name"),
				      mem_strdup(text) };
	bool is_negated = equals > text && equals[-1] == '!';

	return (struct term){ mem_strndup(text, (size_t)(equals - text) - is_negated),
			      mem_strdup(equals + 1), is_negated };
}

struct error *choice_add(struct choice *choice, const char *text, bool only_labels)
{
	SCOPED(mem_drop) char *copy = mem_strdup(text);

	for (char *rest = copy, *part; (part = strsep(&rest, ","));) {
		struct term term = parse_term(text_trim(part), only_labels);

		term.is_last = !rest;
		VEC_PUSH(&choice->terms, term);
		TRY(error_wrap(check_term(&term, only_labels), "selector '%s'", text));
	}
	return NULL;
}

/* Lines are "ID:CONTROLLERS:PATH". systemd puts backslashes in paths, as in "my\x2dapp.slice". */
static bool is_in_cgroup(pid_t pid, const char *pattern)
{
	SCOPED(mem_drop) char *file = mem_printf("/proc/%d/cgroup", pid);
	SCOPED(mem_drop)
	char *folder = mem_strndup(pattern, strlen(pattern) - text_ends_with(pattern, "/"));
	SCOPED(buffer_deinit) struct buffer lines = { 0 };

	fd_read_file(AT_FDCWD, file, &lines);
	for (char *rest = lines.data, *line; (line = strsep(&rest, "\n"));) {
		const char *path = strstr(line, ":/");

		if (path && !fnmatch(folder, path + 1, FNM_LEADING_DIR | FNM_NOESCAPE))
			return true;
	}
	return false;
}

static bool matches_examined(const struct term *term, const struct suspect *suspect)
{
	const struct process *process = suspect->process;
	const char *value = labels_get(suspect->labels, term->key);

	if (is_about(term, "name"))
		return process_has_name(process, term->pattern, true);
	/* Kubernetes reports ids as "containerd://ID". A short word is a name, though it be hex. */
	if (is_about(term, "container") && process && strlen(text_basename(term->pattern)) >= 4 &&
	    text_starts_with(process->container.id, text_basename(term->pattern)))
		return true;
	return value &&
	       !fnmatch(term->pattern, value, is_about(term, "runtime") ? FNM_CASEFOLD : 0);
}

static bool holds(const struct term *term, const struct suspect *suspect)
{
	if (is_about(term, "pid"))
		return (suspect->pid == pid_in(term->pattern)) != term->is_negated;
	if (is_about(term, "ancestor"))
		return pid_descends_from(suspect->pid, pid_in(term->pattern)) != term->is_negated;
	if (is_about(term, "cgroup"))
		return is_in_cgroup(suspect->pid, term->pattern) != term->is_negated;
	return !suspect->labels || matches_examined(term, suspect) != term->is_negated;
}

bool choice_admits(const struct choice *choice, const struct suspect *suspect)
{
	bool all_hold = true;

	VEC_EACH (term, &choice->terms) {
		all_hold = all_hold && holds(term, suspect);
		if (term->is_last && all_hold)
			return true;
		all_hold |= term->is_last;
	}
	return !choice->terms.count;
}
