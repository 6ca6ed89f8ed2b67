/*
 * writer.c: a ProfilesData message, as in profiles/v1development/profiles.proto of
 * opentelemetry-proto 1.10.0. The same bytes are an ExportProfilesServiceRequest.
 */
#include "format/writer.h"
#include "base/protobuf.h"
#include "base/units.h"
#include "model/filter.h"
#include "version.h"

#include <xxhash.h>

/* The whole message is built in memory, since each part is preceded by its size. */
#define MAX_BYTES 200000000

/* A binary is taken as mapped whole at 0, so that an address is an offset in its file. */
#define MAPPING_SIZE (1ULL << 40)

enum { DATA_RESOURCE_PROFILES = 1, DATA_DICTIONARY };
enum table { MAPPINGS = 1, LOCATIONS, FUNCTIONS, LINKS, STRINGS, ATTRIBUTES, STACKS, TABLES_END };
enum { GROUP_OWNER = 1, GROUP_MEMBERS }; /* of ResourceProfiles and ScopeProfiles */
enum { RESOURCE_ATTRIBUTES = 1 };
enum { SCOPE_NAME = 1, SCOPE_VERSION };
enum { PAIR_KEY = 1, PAIR_VALUE }; /* of KeyValue and KeyValueAndUnit */
enum { VALUE_STRING = 1, VALUE_INTEGER = 3 };
enum {
	PROFILE_TYPE = 1,
	PROFILE_SAMPLES,
	PROFILE_TIME,
	PROFILE_DURATION,
	PROFILE_PERIOD_TYPE,
	PROFILE_PERIOD,
	PROFILE_ID,
	PROFILE_ATTRIBUTES = 11,
};
enum { TYPE_NAME = 1, TYPE_UNIT };
enum { SAMPLE_STACK = 1, SAMPLE_ATTRIBUTES, SAMPLE_VALUES = 4 };
enum { STACK_LOCATIONS = 1 };
enum { MAPPING_LIMIT = 2, MAPPING_FILE = 4, MAPPING_ATTRIBUTES };
enum { LOCATION_MAPPING = 1, LOCATION_ADDRESS, LOCATION_LINES, LOCATION_ATTRIBUTES };
enum { LINE_FUNCTION = 1, LINE_NUMBER };
enum { FUNCTION_NAME = 1, FUNCTION_FILE = 3 };

#define MESSAGE(name) SCOPED(buffer_deinit) struct buffer name = { 0 }

struct writer {
	const struct view *view;
	const struct profile *profile;
	struct buffer dictionary;
	struct idmap tables[TABLES_END]; /* the hashes of their items */
	uint32_t *locations; /* by frame; 0 until it is used */
};

static uint32_t intern(struct writer *w, enum table table, const char *item, size_t size)
{
	size_t known = w->tables[table].keys.count;
	uint32_t index = idmap_intern(&w->tables[table], XXH3_64bits(item, size));

	if (index == known)
		protobuf_add_bytes(&w->dictionary, table, item, size);
	return index;
}

/* Empties @message. */
static uint32_t intern_message(struct writer *w, enum table table, struct buffer *message)
{
	uint32_t index = intern(w, table, buffer_text(message), message->size);

	message->size = 0;
	return index;
}

/* A field that is 0 is left out, so that equal items have equal bytes. */
static void add_number(struct buffer *out, unsigned field, uint64_t value)
{
	if (value)
		protobuf_add_number(out, field, value);
}

static void add_string(struct writer *w, struct buffer *out, unsigned field, const char *text)
{
	add_number(out, field, intern(w, STRINGS, text, strlen(text)));
}

static const char *string_of(const struct writer *w, uint32_t string)
{
	return strtab_get(&w->profile->strings, string);
}

/* The semantic conventions make these two integers. */
static void add_value(struct buffer *pair, const char *key, const char *text)
{
	MESSAGE(value);
	uint64_t number;

	if ((!strcmp(key, "process.pid") || !strcmp(key, "thread.id")) &&
	    units_parse_number(text, 0, INT64_MAX, &number))
		protobuf_add_number(&value, VALUE_INTEGER, number);
	else
		protobuf_add_text(&value, VALUE_STRING, text);
	protobuf_move(pair, PAIR_VALUE, &value);
}

/* Append its index to the packed @list, unless it has no value. */
static void add_attribute(struct writer *w, struct buffer *list, const char *key, const char *text)
{
	MESSAGE(pair);

	if (!text || !*text)
		return;
	add_string(w, &pair, PAIR_KEY, key);
	add_value(&pair, key, text);
	buffer_add_varint(list, intern_message(w, ATTRIBUTES, &pair));
}

static void add_list(struct buffer *out, unsigned field, struct buffer *list)
{
	if (list->size)
		protobuf_move(out, field, list);
}

static uint32_t intern_mapping(struct writer *w, const struct frame *frame, bool has_address)
{
	MESSAGE(mapping);
	MESSAGE(attributes);

	add_number(&mapping, MAPPING_LIMIT, has_address ? MAPPING_SIZE : 0);
	add_string(w, &mapping, MAPPING_FILE,
		   string_of(w, has_address && frame->path ? frame->path : frame->module));
	if (has_address)
		add_attribute(w, &attributes, "process.executable.build_id.gnu",
			      string_of(w, frame->build_id));
	add_list(&mapping, MAPPING_ATTRIBUTES, &attributes);
	return intern_message(w, MAPPINGS, &mapping);
}

static uint32_t intern_location(struct writer *w, const struct frame *frame)
{
	bool has_address = frame->kind == FRAME_UNNAMED && (frame->path || frame->build_id) &&
			   frame->offset < MAPPING_SIZE;
	MESSAGE(location);
	MESSAGE(function);
	MESSAGE(part);

	add_number(&location, LOCATION_MAPPING, intern_mapping(w, frame, has_address));
	add_number(&location, LOCATION_ADDRESS, has_address ? frame->offset : 0);
	add_string(w, &function, FUNCTION_NAME, string_of(w, frame->name));
	add_string(w, &function, FUNCTION_FILE, string_of(w, frame->file));
	add_number(&part, LINE_FUNCTION, intern_message(w, FUNCTIONS, &function));
	add_number(&part, LINE_NUMBER, frame->line);
	protobuf_move(&location, LOCATION_LINES, &part);
	if (frame->kind == FRAME_KERNEL || frame->kind == FRAME_NATIVE)
		add_attribute(w, &part, "profile.frame.type",
			      frame->kind == FRAME_KERNEL ? "kernel" : "native");
	add_list(&location, LOCATION_ATTRIBUTES, &part);
	return intern_message(w, LOCATIONS, &location);
}

static void add_samples(struct writer *w, struct buffer *out, const struct series *series)
{
	SCOPED(id_list_deinit) id_list frames = { 0 };
	MESSAGE(message);
	MESSAGE(list);

	VEC_EACH (sample, &series->samples) {
		const struct thread *thread = &w->profile->threads.items[sample->thread];
		char tid[24];

		view_unfold_stack(w->profile, series, sample->stack, &frames);
		VEC_EACH (frame, &frames) {
			if (!w->locations[*frame])
				w->locations[*frame] =
					intern_location(w, &w->profile->frames.items[*frame]);
			buffer_add_varint(&list, w->locations[*frame]);
		}
		add_list(&message, STACK_LOCATIONS, &list);
		add_number(&message, SAMPLE_STACK, intern_message(w, STACKS, &message));
		if (series->by_thread && thread->tid) {
			*buffer_put_decimal(tid, thread->tid, 0) = '\0';
			add_attribute(w, &list, "thread.id", tid);
		}
		if (series->by_thread)
			add_attribute(w, &list, "thread.name", string_of(w, thread->name));
		add_list(&message, SAMPLE_ATTRIBUTES, &list);
		buffer_add_varint(&list, sample->weight);
		add_list(&message, SAMPLE_VALUES, &list);
		protobuf_move(out, PROFILE_SAMPLES, &message);
	}
}

static void add_caveats(struct writer *w, struct buffer *out)
{
	MESSAGE(text);
	MESSAGE(list);

	VEC_EACH (fact, &w->view->facts->list)
		if (fact->is_warning)
			buffer_printf(&text, "%s%s", text.size ? "\n" : "", fact->text);
	add_attribute(w, &list, "sideflame.caveats", buffer_text(&text));
	add_list(out, PROFILE_ATTRIBUTES, &list);
}

/* Its id follows from its content and from @seed, so a profile that is sent twice has one id. */
static void add_profile(struct writer *w, struct buffer *out, const struct series *series,
			uint64_t seed)
{
	const struct sample_kind_info *kind = series_kind(series);
	MESSAGE(message);
	MESSAGE(type);

	add_string(w, &type, TYPE_NAME, kind->name);
	add_string(w, &type, TYPE_UNIT, weight_unit_names[kind->unit]);
	protobuf_add_bytes(&message, PROFILE_TYPE, type.data, type.size);
	protobuf_move(&message, PROFILE_PERIOD_TYPE, &type);
	add_number(&message, PROFILE_PERIOD, series->weight / MAX(series->count, 1));
	buffer_add_varint(&message, PROFILE_TIME << 3 | WIRE_FIXED64);
	buffer_add_le(&message, w->profile->info.start_unix_ns, sizeof(uint64_t));
	add_number(&message, PROFILE_DURATION, filter_duration_ns(w->profile));
	add_caveats(w, &message);
	add_samples(w, &message, series);
	XXH128_hash_t id = XXH3_128bits_withSeed(message.data, message.size, seed);

	protobuf_add_bytes(&message, PROFILE_ID, (const char *)&id, sizeof(id));
	protobuf_move(out, GROUP_MEMBERS, &message);
}

static void add_resource_attribute(struct buffer *resource, const char *key, const char *text)
{
	MESSAGE(pair);

	if (!text || !*text)
		return;
	protobuf_add_text(&pair, PAIR_KEY, key);
	add_value(&pair, key, text);
	protobuf_move(resource, RESOURCE_ATTRIBUTES, &pair);
}

static void describe_resource(const struct view *view, struct buffer *resource)
{
	const struct trace_info *info = &view->profile->info;
	SCOPED(mem_drop) char *service = facts_application(view->profile);
	char pid[24];

	for (size_t i = 0; i < view->label_count; i++)
		add_resource_attribute(resource, view->labels[i].key, view->labels[i].value);
	if (view->label_count)
		return;
	*buffer_put_decimal(pid, info->pid, 0) = '\0';
	add_resource_attribute(resource, "service.name", *service ? service : "unknown_service");
	add_resource_attribute(resource, "process.pid", info->pid ? pid : NULL);
	add_resource_attribute(resource, "process.runtime.description", info->runtime);
	add_resource_attribute(resource, "host.name", info->host);
}

static void write_otlp(const struct view *view, struct output *output)
{
	struct writer w = { view, view->profile };
	const struct series *series[SAMPLE_KINDS];
	size_t count = view_all_series(view, series);
	MESSAGE(resource);
	MESSAGE(scope);
	MESSAGE(owner);

	w.locations = mem_alloc(w.profile->frames.count, sizeof(*w.locations));
	/* Each table starts with an empty item, which stands for none. */
	for (enum table table = MAPPINGS; table < TABLES_END; table++)
		intern(&w, table, "", 0);
	describe_resource(view, &owner);
	protobuf_move(&resource, GROUP_OWNER, &owner);
	protobuf_add_text(&owner, SCOPE_NAME, "sideflame");
	protobuf_add_text(&owner, SCOPE_VERSION, SIDEFLAME_VERSION);
	protobuf_move(&scope, GROUP_OWNER, &owner);
	for (size_t i = 0; i < count; i++)
		add_profile(&w, &scope, series[i], XXH3_64bits(resource.data, resource.size));
	protobuf_move(&resource, GROUP_MEMBERS, &scope);
	protobuf_move(&output->buffer, DATA_RESOURCE_PROFILES, &resource);
	protobuf_move(&output->buffer, DATA_DICTIONARY, &w.dictionary);

	buffer_deinit(&w.dictionary);
	for (enum table table = MAPPINGS; table < TABLES_END; table++)
		idmap_deinit(&w.tables[table]);
	free(w.locations);
}

const struct write_format otlp_format = {
	.name = "otlp",
	.extensions = { ".otlp", ".otlp.pb" },
	.is_binary = true,
	.details = DETAIL_THREADS,
	.write = write_otlp,
	.sums_bytes = view_frame_bytes,
	.max_bytes = MAX_BYTES,
};
