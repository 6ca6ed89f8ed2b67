/* It is a PushRequest, as in api/push/v1/push.proto of grafana/pyroscope. */
#include "watch/push_request.h"

#include "base/fd.h"
#include "base/protobuf.h"
#include "format/input/input.h"
#include "format/writer.h"
#include "watch/labels.h"
#include "watch/sum.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <xxhash.h>

enum { REQUEST_SERIES = 1 };
enum { SERIES_LABEL = 1, SERIES_SAMPLE };
enum { LABEL_NAME = 1, LABEL_VALUE };
enum { SAMPLE_PROFILE = 1, SAMPLE_ID };

static void add_label(struct buffer *series, const char *name, const char *value)
{
	SCOPED(buffer_deinit) struct buffer pair = { 0 };

	protobuf_add_text(&pair, LABEL_NAME, name);
	protobuf_add_text(&pair, LABEL_VALUE, value);
	protobuf_move(series, SERIES_LABEL, &pair);
}

/* A UUID of version 8, whose bits are the maker's to choose. */
static char *identify(const struct buffer *pprof)
{
	XXH128_hash_t hash = XXH3_128bits(pprof->data, pprof->size);

	return mem_printf("%08" PRIx64 "-%04" PRIx64 "-8%03" PRIx64 "-8%03" PRIx64 "-%012" PRIx64,
			  hash.high64 >> 32, hash.high64 >> 16 & 0xffff, hash.high64 & 0xfff,
			  hash.low64 >> 52, hash.low64 & 0xffffffffffff);
}

void push_request_encode(struct buffer *request, const struct buffer *labels, enum sample_kind kind,
			 const struct buffer *pprof)
{
	SCOPED(buffer_deinit) struct buffer series = { 0 };
	SCOPED(buffer_deinit) struct buffer sample = { 0 };
	SCOPED(mem_drop) char *id = identify(pprof);

	add_label(&series, "__name__", sum_type_name(kind));
	/* Pyroscope would otherwise take each for a total since the start, as Go's are. */
	if (kind == SAMPLE_ALLOC)
		add_label(&series, "__delta__", "false");
	if (!labels_get(labels, "service_name"))
		add_label(&series, "service_name", labels_get(labels, "service"));
	LABELS_EACH (key, labels)
		add_label(&series, key, labels_value(key));
	protobuf_add_bytes(&sample, SAMPLE_PROFILE, pprof->data, pprof->size);
	protobuf_add_text(&sample, SAMPLE_ID, id);
	protobuf_move(&series, SERIES_SAMPLE, &sample);
	protobuf_move(request, REQUEST_SERIES, &series);
}

/* The bytes of the first field of @message with that @number; none if it is missing. */
static struct cursor field_of(struct cursor message, unsigned number)
{
	for (struct protobuf_field field; protobuf_next(&message, &field);)
		if (field.number == number)
			return field.bytes;
	return (struct cursor){ 0 };
}

static char *text_of(struct cursor message, unsigned number)
{
	struct cursor bytes = field_of(message, number);
	size_t size = cursor_left(&bytes);

	return mem_strndup(size ? (const char *)bytes.data + bytes.pos : "", size);
}

static void read_labels(struct cursor series, struct buffer *labels)
{
	for (struct protobuf_field field; protobuf_next(&series, &field);) {
		if (field.number != SERIES_LABEL)
			continue;
		SCOPED(mem_drop) char *key = text_of(field.bytes, LABEL_NAME);
		SCOPED(mem_drop) char *value = text_of(field.bytes, LABEL_VALUE);

		labels_offer(labels, key, value);
	}
}

/* The name that OpenTelemetry's semantic conventions have for a label; NULL to leave it out. */
static const char *attribute_name(const struct buffer *labels, const char *key)
{
	static const struct sample_label names[] = {
		{ "__name__", NULL },
		{ "__delta__", NULL },
		{ "service", NULL }, /* it is in service_name, unless the user has set that */
		{ "service_name", "service.name" },
		{ "pod", "k8s.pod.name" },
		{ "namespace", "k8s.namespace.name" },
		{ "runtime", "process.runtime.name" },
		{ "pid", "process.pid" },
	};

	if (!strcmp(key, "container"))
		return labels_is_container_id(labels_get(labels, key)) ? "container.id" :
									 "k8s.container.name";
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (!strcmp(key, names[i].key))
			return names[i].value;
	return key;
}

static struct error *read_pprof(struct cursor pprof, struct profile *profile)
{
	SCOPED(fd_close) int fd = memfd_create("sideflame-spooled", MFD_CLOEXEC);
	SCOPED(mem_drop) char *path = mem_printf("/proc/self/fd/%d", fd);
	size_t size = cursor_left(&pprof);

	if (fd < 0 || (size && !fd_write_all(fd, pprof.data + pprof.pos, size)))
		return error_os(errno, "cannot put a profile in memory");
	for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++) {
		profile_want(profile, kind, 0);
		profile->series[kind].is_named = true;
	}
	if (error_ignore(input_read(path, &(struct input_options){ 0 }, profile)) ||
	    profile->info.damage)
		return error_create(ERROR_BAD_INPUT, "a file in the spool is damaged");
	return NULL;
}

struct error *push_request_to_otlp(const struct buffer *request, struct buffer *out)
{
	struct cursor series = field_of(cursor_over(request->data, request->size), REQUEST_SERIES);
	SCOPED(profile_drop) struct profile *profile = profile_create();

	TRY(read_pprof(field_of(field_of(series, SERIES_SAMPLE), SAMPLE_PROFILE), profile));
	SCOPED(buffer_deinit) struct buffer labels = { 0 };
	SCOPED(facts_deinit) struct facts facts;
	VEC(struct sample_label) attributes = { 0 };
	struct output output = { .buffer = *out };

	read_labels(series, &labels);
	LABELS_EACH (key, &labels)
		if (attribute_name(&labels, key))
			VEC_PUSH(&attributes, (struct sample_label){ attribute_name(&labels, key),
								     labels_value(key) });
	const struct series *samples = &profile->series[SAMPLE_CPU];

	for (enum sample_kind kind = 0; !samples->weight && kind < SAMPLE_KINDS; kind++)
		samples = profile->series[kind].weight ? &profile->series[kind] : samples;
	facts_init(&facts, profile, samples);
	otlp_format.write(&(struct view){ profile, samples, &facts, .labels = attributes.items,
					  .label_count = attributes.count },
			  &output);
	*out = output.buffer;
	free(attributes.items);
	return NULL;
}
