#include "runtime/dotnet/methods.h"

#include "base/text.h"
#include "runtime/dotnet/events.h"

#include <xxhash.h>

/* How many methods of one name are searched for a state machine's origin. */
#define MAX_OVERLOADS 2000

/* Longer type names, method names and signatures are cut, which bounds the work for each. */
#define MAX_NAME_UNITS 32768

void dotnet_methods_deinit(struct dotnet_methods *methods)
{
	strtab_deinit(&methods->strings);
	code_map_deinit(&methods->code);
	address_lines_deinit(&methods->lines);
	idmap_deinit(&methods->method_ids);
	idmap_deinit(&methods->module_ids);
	idmap_deinit(&methods->name_ids);
	idmap_deinit(&methods->frame_ids);
	idmap_deinit(&methods->type_addresses);
	free(methods->type_names.items);
	free(methods->methods.items);
	free(methods->module_names.items);
	free(methods->last_with_name.items);
	free(methods->frames.items);
	idmap_deinit(&methods->raw_hashes);
	id_list_deinit(&methods->raw_strings);
	buffer_deinit(&methods->scratch);
}

static uint32_t intern_scratch(struct dotnet_methods *m)
{
	return strtab_intern(&m->strings, m->scratch.data, m->scratch.size);
}

static uint32_t intern_utf16(struct dotnet_methods *m, struct utf16 text)
{
	text.units = MIN(text.units, MAX_NAME_UNITS);
	m->scratch.size = 0;
	text_from_utf16(&m->scratch, text);
	return intern_scratch(m);
}

static uint64_t hash_of(struct utf16 text)
{
	return XXH3_64bits(text.data, 2 * text.units);
}

/* For text that many methods share, and that is converted only once. */
static uint32_t intern_shared(struct dotnet_methods *m, struct utf16 text, uint64_t hash)
{
	uint32_t id = idmap_intern(&m->raw_hashes, hash);

	if (id == m->raw_strings.count)
		VEC_PUSH(&m->raw_strings, intern_utf16(m, text));
	return m->raw_strings.items[id];
}

static uint32_t module_index(struct dotnet_methods *m, uint64_t module_id)
{
	const uint32_t *name = IDMAP_ITEM(&m->module_ids, &m->module_names, module_id);

	return (uint32_t)(name - m->module_names.items);
}

static bool read_guid_is_set(struct cursor *c)
{
	uint64_t low = cursor_u64(c);

	return low | cursor_u64(c);
}

static void read_module(struct dotnet_methods *m, struct cursor c)
{
	uint32_t index = module_index(m, cursor_u64(&c));

	cursor_bytes(&c, 16); /* assembly, flags, reserved */
	m->scratch.size = 0;
	text_from_utf16(&m->scratch, cursor_utf16z(&c));
	bool has_native_path = cursor_utf16z(&c).units;
	cursor_u16(&c);
	bool has_managed_pdb = read_guid_is_set(&c);
	cursor_u32(&c);
	cursor_utf16z(&c);
	bool has_native_pdb = read_guid_is_set(&c);

	const char *path = buffer_text(&m->scratch);
	const char *name = text_basename(strrchr(path, '\\') ? strrchr(path, '\\') + 1 : path);
	buffer_shift(&m->scratch, (size_t)(name - path));
	const char *extension = strrchr(buffer_text(&m->scratch), '.');
	if (extension && (!strcasecmp(extension, ".dll") || !strcasecmp(extension, ".exe")))
		m->scratch.size -= strlen(extension);
	if (text_ends_with(buffer_text(&m->scratch), ".ni")) /* a native image */
		m->scratch.size -= strlen(".ni");
	/*
	 * dotnet-trace tells the IL of an image with native symbols from its native code this way.
	 */
	if (!has_native_path && has_managed_pdb && has_native_pdb)
		buffer_add_text(&m->scratch, ".il");
	m->module_names.items[index] = intern_scratch(m);
}

static void append(struct dotnet_methods *m, struct dotnet_method method)
{
	uint32_t *last = IDMAP_ITEM(&m->name_ids, &m->last_with_name, method.name);

	method.same_name = *last;
	VEC_PUSH(&m->methods, method);
	*last = (uint32_t)m->methods.count;
}

static uint32_t intern_text(struct dotnet_methods *m, const char *text)
{
	return strtab_intern(&m->strings, text, strnlen(text, MAX_NAME_UNITS));
}

uint32_t dotnet_methods_add(struct dotnet_methods *methods, const char *module,
			    const struct dotnet_method_name *name)
{
	uint32_t module_name = intern_text(methods, module);
	struct dotnet_method method = {
		.type = intern_text(methods, name->type),
		.name = intern_text(methods, name->name),
		.signature = intern_text(methods, name->signature),
		.module = module_index(methods, module_name),
	};
	uint32_t index = idmap_intern(&methods->method_ids, XXH3_64bits(&method, sizeof(method)));

	methods->module_names.items[method.module] = module_name;
	if (index == methods->methods.count)
		append(methods, method);
	return index;
}

/* Each rundown and each tier reports a method again, so look up its raw bytes first. */
static uint32_t read_names(struct dotnet_methods *m, struct cursor *c, uint64_t module_id)
{
	struct utf16 type = cursor_utf16z(c), name = cursor_utf16z(c), signature = cursor_utf16z(c);

	if (c->problem)
		return CODE_NONE;
	const uint64_t hashes[] = { hash_of(type), hash_of(signature), hash_of(name), module_id };
	uint32_t index = idmap_intern(&m->method_ids, XXH3_64bits(hashes, sizeof(hashes)));

	if (index < m->methods.count)
		return index;

	struct dotnet_method method = { .module = module_index(m, module_id) };
	method.type = intern_shared(m, type, hashes[0]);
	method.name = intern_utf16(m, name);
	method.signature = intern_shared(m, signature, hashes[1]);
	append(m, method);
	return index;
}

struct code_range dotnet_code_of(const struct event *event)
{
	struct cursor c = cursor_over(event->payload, event->payload_size);
	enum dotnet_role role = event->schema->role;
	struct code_range range = { .time_ns = event->time_ns, .sighting = CODE_PRESENT };

	if (role < DOTNET_METHOD_LOADED || role > DOTNET_METHOD_PRESENT)
		return range;
	cursor_bytes(&c, 16); /* the ids of the method and its module */
	range.start = cursor_u64(&c);
	range.size = cursor_u32(&c);
	if (role != DOTNET_METHOD_PRESENT)
		range.sighting = role == DOTNET_METHOD_LOADED ? CODE_LOADED : CODE_UNLOADED;
	return range;
}

struct code_range dotnet_methods_read(struct dotnet_methods *methods, const struct event *event)
{
	struct cursor c = cursor_over(event->payload, event->payload_size);
	enum dotnet_role role = event->schema->role;
	struct code_range range = dotnet_code_of(event);

	if (role == DOTNET_MODULE)
		read_module(methods, c);
	if (role == DOTNET_MODULE || role == DOTNET_IL_MAP)
		return range;
	cursor_u64(&c); /* the method's id */
	if (role == DOTNET_METHOD_ENTRY) {
		range.id = read_names(methods, &c, 0);
		range.start = cursor_u64(&c);
	} else {
		uint64_t module_id = cursor_u64(&c);

		cursor_bytes(&c, 20); /* start, size, token, flags */
		range.id = read_names(methods, &c, module_id);
	}
	if (c.problem || (!range.size && role != DOTNET_METHOD_ENTRY))
		return (struct code_range){ 0 };
	code_map_add(&methods->code, range);
	return range;
}

uint32_t dotnet_methods_find(struct dotnet_methods *methods, uint64_t address, uint64_t time_ns)
{
	uint32_t index = code_map_find(&methods->code, address, time_ns);

	/* A call that never returns can be a method's last instruction. */
	return index != CODE_NONE ? index : code_map_find(&methods->code, address - 1, time_ns);
}

struct dotnet_method_name dotnet_methods_name(const struct dotnet_methods *methods, uint32_t index)
{
	const struct dotnet_method *method = &methods->methods.items[index];

	return (struct dotnet_method_name){ strtab_get(&methods->strings, method->type),
					    strtab_get(&methods->strings, method->name),
					    strtab_get(&methods->strings, method->signature) };
}

/* Append the parameters of the method called @origin with @stem, if there is no doubt which. */
static void add_origin_parameters(struct dotnet_methods *m, struct buffer *stem, uint32_t origin)
{
	const uint32_t *last = IDMAP_LOOKUP(&m->name_ids, &m->last_with_name, origin);
	SCOPED(buffer_deinit) struct buffer found = { 0 };
	struct buffer *text = &m->scratch;
	int searched = 0;

	for (uint32_t link = last ? *last : 0; link; link = m->methods.items[link - 1].same_name) {
		struct dotnet_method_name name = dotnet_methods_name(m, link - 1);

		text->size = 0;
		csharp_stem(text, &name);
		bool matches = !strcmp(buffer_text(text), buffer_text(stem));
		text->size = 0;
		if (matches)
			csharp_parameters(text, &name);
		if (++searched > MAX_OVERLOADS ||
		    (matches && found.size &&
		     strcmp(buffer_text(text), buffer_text(&found)) != 0)) {
			found.size = 0;
			break;
		}
		if (!found.size)
			buffer_add(&found, text->data, text->size);
	}
	buffer_add_text(stem, found.size ? buffer_text(&found) : "(...)");
}

void dotnet_methods_name_type(struct dotnet_methods *methods, uint64_t type, const char *name)
{
	*IDMAP_ITEM(&methods->type_addresses, &methods->type_names, type) =
		intern_text(methods, name);
}

static void add_parameters(const struct dotnet_methods *m, struct buffer *text,
			   struct dotnet_method_name name)
{
	SCOPED(buffer_deinit) struct buffer signature = { 0 };

	for (const char *at; signature.size < MAX_NAME_UNITS &&
			     (at = strstr(name.signature, CSHARP_TYPE_ADDRESS));) {
		char *end;
		uint64_t address = strtoull(at + strlen(CSHARP_TYPE_ADDRESS), &end, 16);
		const uint32_t *type = IDMAP_LOOKUP(&m->type_addresses, &m->type_names, address);

		buffer_add(&signature, name.signature,
			   (size_t)((type ? at : end) - name.signature));
		if (type)
			buffer_add_text(&signature, strtab_get(&m->strings, *type));
		name.signature = end;
	}
	buffer_add_text(&signature, name.signature);
	name.signature = buffer_text(&signature);
	csharp_parameters(text, &name);
}

static void name_readably(struct dotnet_methods *m, const struct dotnet_method_name *name,
			  struct dotnet_frame *frame, struct buffer *text)
{
	csharp_stem(text, name);
	frame->stem = strtab_intern(&m->strings, text->data, text->size);
	frame->starts_state_machine = csharp_starts_state_machine(name);
	m->scratch.size = 0;
	frame->is_state_machine = csharp_state_machine_origin(&m->scratch, name);
	if (frame->is_state_machine)
		add_origin_parameters(m, text, intern_scratch(m));
	else
		add_parameters(m, text, *name);
}

static const char *module_of(const struct dotnet_methods *m, uint32_t index)
{
	return strtab_get(&m->strings, m->module_names.items[m->methods.items[index].module]);
}

static char *plain_module(const char *module)
{
	return mem_strndup(module, strlen(module) - (text_ends_with(module, ".il") ? 3 : 0));
}

static void name_raw(const char *module, const struct dotnet_method_name *name, struct buffer *text)
{
	buffer_printf(text, "%s!%s.%s%s", *module ? module : "ManagedModule", name->type,
		      name->name, strchrnul(name->signature, '('));
}

static enum frame_kind kind_of(const struct dotnet_frame *frame)
{
	return frame->activity == ACTIVITY_APPLICATION ? FRAME_MANAGED : FRAME_LIBRARY;
}

struct dotnet_frame dotnet_methods_frame(struct dotnet_methods *methods, uint32_t index,
					 struct profile *profile)
{
	const struct dotnet_frame *known =
		IDMAP_LOOKUP(&methods->frame_ids, &methods->frames, index);

	if (known)
		return *known;
	struct dotnet_method_name name = dotnet_methods_name(methods, index);
	struct dotnet_frame frame = { .activity = dotnet_activity_of(&name),
				      .serves_session = dotnet_serves_session(&name) };
	SCOPED(mem_drop) char *module = plain_module(module_of(methods, index));
	SCOPED(buffer_deinit) struct buffer text = { 0 };

	if (profile->raw)
		name_raw(module_of(methods, index), &name, &text);
	else
		name_readably(methods, &name, &frame, &text);
	frame.frame = profile_frame(profile, buffer_text(&text), module, kind_of(&frame));
	idmap_add(&methods->frame_ids, index);
	VEC_PUSH(&methods->frames, frame);
	return frame;
}

uint32_t dotnet_methods_intern(struct dotnet_methods *methods, uint32_t index, const char *module,
			       struct frame_table *table)
{
	struct dotnet_method_name name = dotnet_methods_name(methods, index);
	struct dotnet_frame frame = { .activity = dotnet_activity_of(&name) };
	SCOPED(mem_drop)
	char *plain = plain_module(*module_of(methods, index) ? module_of(methods, index) : module);
	SCOPED(buffer_deinit) struct buffer readable = { 0 };
	SCOPED(buffer_deinit) struct buffer raw = { 0 };

	name_readably(methods, &name, &frame, &readable);
	name_raw(plain, &name, &raw);
	struct frame_text text = { kind_of(&frame), buffer_text(&readable), buffer_text(&raw),
				   plain };

	if (frame.is_state_machine)
		text.role = ROLE_STATE_MACHINE;
	else if (frame.starts_state_machine)
		text.role = ROLE_STARTS_STATE_MACHINE;
	return frame_table_intern(table, &text);
}
