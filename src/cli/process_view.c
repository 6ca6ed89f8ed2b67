#include "cli/process_view.h"

#include "base/text.h"

#define SHORT_ID_LENGTH 12
#define COLUMNS 8

struct line {
	char *cells[COLUMNS];
};

static struct line describe(const struct process *p, bool with_arguments)
{
	const char *pod = p->pod ?: p->container.pod_uid;

	return (struct line){ {
		mem_printf("%d", p->target->pid),
		mem_printf("%d", p->target->inner_pid),
		mem_strdup(p->user),
		mem_printf("%s%s%s%s", p->runtime.name, p->runtime.is_guess ? "?" : "",
			   *p->runtime.version ? " " : "", p->runtime.version),
		mem_strndup(*p->container.id ? p->container.id : "-", SHORT_ID_LENGTH),
		mem_printf("%s%s%s", p->pod_namespace ?: "", p->pod_namespace ? "/" : "",
			   *pod ? pod : "-"),
		mem_strdup(p->name),
		target_describe_command(p->target, with_arguments),
	} };
}

void process_view_table(struct buffer *out, const process_list *processes, size_t width,
			bool with_arguments)
{
	static const char *const titles[COLUMNS] = { "PID",	  "INSIDE", "USER", "RUNTIME",
						     "CONTAINER", "POD",    "NAME", "COMMAND" };
	SCOPED(mem_drop) struct line *lines = mem_alloc(processes->count + 1, sizeof(*lines));
	SCOPED(buffer_deinit) struct buffer text = { 0 };
	size_t widths[COLUMNS] = { 0 };

	for (size_t column = 0; column < COLUMNS; column++)
		lines[0].cells[column] = mem_strdup(titles[column]);
	for (size_t i = 0; i < processes->count; i++)
		lines[i + 1] = describe(&processes->items[i], with_arguments);
	for (size_t i = 0; i <= processes->count; i++)
		for (size_t column = 0; column < COLUMNS - 1; column++)
			widths[column] =
				MAX(widths[column], text_characters(lines[i].cells[column]) + 2);
	for (size_t i = 0; i <= processes->count; i++) {
		text.size = 0;
		for (size_t column = 0; column < COLUMNS; column++) {
			char *cell = lines[i].cells[column];

			buffer_printf(
				&text, "%s%*s", cell,
				(int)(widths[column] - MIN(text_characters(cell), widths[column])),
				"");
			free(cell);
		}
		buffer_add(out, text.data,
			   width ? text_prefix_size(buffer_text(&text), width) : text.size);
		buffer_add_byte(out, '\n');
	}
}

static const char *or_null(const char *text)
{
	return *text ? text : NULL;
}

void process_view_json(struct json *json, const struct process *process, bool with_arguments)
{
	SCOPED(mem_drop) char *command = target_describe_command(process->target, with_arguments);

	json_number(json, "pid", (uint64_t)process->target->pid);
	json_number(json, "inner_pid", (uint64_t)process->target->inner_pid);
	json_string(json, "name", process->name);
	json_string(json, "runtime", process->runtime.name);
	json_string(json, "version", or_null(process->runtime.version));
	json_bool(json, "accessible", !process->runtime.is_guess);
	json_string(json, "user", process->user);
	json_number(json, "uid", process->target->credentials.uid);
	json_number(json, "gid", process->target->credentials.gid);
	json_string(json, "container_id", or_null(process->container.id));
	json_string(json, "container_manager", or_null(process->container.manager));
	json_string(json, "pod", process->pod);
	json_string(json, "pod_namespace", process->pod_namespace);
	json_string(json, "pod_uid", or_null(process->container.pod_uid));
	json_string(json, "command", command);
}

static void add_line(struct buffer *out, const char *label, const char *text)
{
	if (!text)
		return;
	buffer_printf(out, "    %-10s", label);
	text_clean(out, text, strlen(text));
	buffer_add_byte(out, '\n');
}

void process_view_diagnosis(struct buffer *out, const struct diagnosis *diagnosis)
{
	add_line(out, "Cause:", diagnosis->detail);
	add_line(out, "Fix:", diagnosis->fix);
	add_line(out, "Docker:", diagnosis->docker);
	add_line(out, "Pod spec:", diagnosis->kubernetes);
}

void process_view_diagnosis_json(struct json *json, const struct diagnosis *diagnosis)
{
	json_string(json, "cause", diagnosis->cause);
	json_string(json, "detail", diagnosis->detail);
	json_string(json, "fix", diagnosis->fix);
	json_string(json, "docker", diagnosis->docker);
	json_string(json, "kubernetes", diagnosis->kubernetes);
}

struct error *process_view_explain(struct error *err, const struct diagnosis *diagnosis)
{
	struct buffer text = { 0 };

	if (!err || !diagnosis->cause)
		return err;
	process_view_diagnosis(&text, diagnosis);
	mem_replace(&err->details, buffer_take(&text));
	return err;
}
