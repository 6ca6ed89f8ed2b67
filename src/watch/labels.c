#include "watch/labels.h"

#include "base/text.h"
#include "runtime/pod.h"
#include "target/access.h"

#include <ctype.h>

#define KEY_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define MAX_KEY 63
#define SHORT_ID 12

const char *labels_get(const struct buffer *labels, const char *key)
{
	LABELS_EACH (known, labels)
		if (!strcmp(known, key))
			return labels_value(known);
	return NULL;
}

void labels_offer(struct buffer *labels, const char *key, const char *value)
{
	if (!value || !*value || labels_get(labels, key))
		return;
	SCOPED(mem_drop) char *clean = text_clean_copy(value);

	buffer_add(labels, key, strlen(key) + 1);
	buffer_add(labels, clean, text_prefix_size(clean, LABELS_MAX_CHARACTERS));
	buffer_add_byte(labels, 0);
}

struct error *labels_parse(struct buffer *labels, const char *text)
{
	size_t length = strspn(text, KEY_LETTERS);
	SCOPED(mem_drop) char *key = mem_strndup(text, length);

	if (!length || length > MAX_KEY || text[length] != '=' || !text[length + 1] ||
	    isdigit((unsigned char)*text) || text_starts_with(text, "__"))
		return error_create(
			ERROR_USAGE,
			"--label takes KEY=VALUE with a key such as team or cost_center, not '%s'",
			text);
	if (labels_get(labels, key))
		return error_create(ERROR_USAGE, "--label %s is given twice", key);
	if (!strcmp(key, "pid"))
		return error_create(ERROR_USAGE,
				    "--label cannot replace pid, which keeps processes apart");
	labels_offer(labels, key, text + length + 1);
	return NULL;
}

void labels_describe(struct buffer *labels, const struct process *process, const char *pod_logs)
{
	static const char *const service_variables[] = { "OTEL_SERVICE_NAME",
							 "PYROSCOPE_APPLICATION_NAME" };
	SCOPED(pod_deinit) struct pod pod;
	SCOPED(mem_drop) char *id = mem_strndup(process->container.id, SHORT_ID);
	SCOPED(mem_drop) char *runtime = mem_strdup(process->runtime.name);
	SCOPED(mem_drop) char *pid = mem_printf("%d", process->target->pid);

	for (size_t i = 0; i < ARRAY_SIZE(service_variables); i++) {
		SCOPED(mem_drop) char *name = target_getenv(process->target, service_variables[i]);

		labels_offer(labels, "service", name);
	}
	labels_offer(labels, "service", *process->name ? process->name : "unknown");
	pod_init(&pod, process, pod_logs);
	labels_offer(labels, "pod", pod.name);
	labels_offer(labels, "namespace", pod.space);
	labels_offer(labels, "container", pod.container ?: id);
	for (char *c = runtime; *c; c++)
		*c = (char)tolower((unsigned char)*c);
	labels_offer(labels, "runtime", runtime);
	labels_offer(labels, "pid", pid);
}

bool labels_is_container_id(const char *value)
{
	return strlen(value) == SHORT_ID && strspn(value, "0123456789abcdef") == SHORT_ID;
}
