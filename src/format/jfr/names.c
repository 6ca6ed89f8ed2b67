#include "format/jfr/names.h"

#include "base/text.h"
#include "format/jfr/shape.h"
#include "runtime/hotspot/java_name.h"

#include <stdio.h>
#include <xxhash.h>

#define NO_METHOD UINT32_MAX
#define MAX_LINE ((1U << 28) - 1)

/* Past this many stacks or frames, what was kept of earlier chunks is forgotten. */
#define MAX_KEPT 200000

static void forget_kept(struct jfr_names *names)
{
	idmap_deinit(&names->kept_index);
	stacks_deinit(&names->kept_tree);
	names->kept.count = 0;
}

void jfr_names_deinit(struct jfr_names *names)
{
	struct idmap *maps[] = { &names->method_index, &names->frame_index, &names->class_index,
				 &names->trimmed_index };

	for (size_t i = 0; i < ARRAY_SIZE(maps); i++)
		idmap_deinit(maps[i]);
	for (size_t i = 0; i < ARRAY_SIZE(names->texts); i++)
		buffer_deinit(&names->texts[i]);
	buffer_deinit(&names->storage);
	id_list_deinit(&names->frames);
	id_list_deinit(&names->trimmed);
	forget_kept(names);
	id_list_deinit(&names->kept);
	id_list_deinit(&names->kept_frames);
	free(names->methods.items);
	free(names->classes.items);
	free(names->walk.items);
}

/* FRAME_MANAGED stands for whichever kind the method itself has. */
static void name_frame_kinds(struct jfr_names *names)
{
	static const struct {
		const char *description;
		enum frame_kind kind;
	} kinds[] = {
		{ "Interpreted", FRAME_INTERPRETED },
		{ "Inlined", FRAME_INLINED },
		{ "C++", FRAME_NATIVE },
		{ "Kernel", FRAME_KERNEL },
		{ "Native", FRAME_NATIVE },
	};
	const struct jfr_type *type = names->frame_kind_type;
	struct jfr_row row;

	names->has_c_frames = false;
	VEC_EACH (constant, &type->constants) {
		jfr_constant_row(names->chunk, type, constant, &row);
		struct slice text =
			jfr_row_text(names->chunk, type, &row, "description", names->texts);

		constant->memo = FRAME_MANAGED + 1;
		for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
			if (slice_is(text, kinds[i].description))
				constant->memo = kinds[i].kind + 1;
		names->has_c_frames |= constant->memo == FRAME_KERNEL + 1;
	}
	/* To the JDK, a native frame is that of a Java method that is declared native. */
	VEC_EACH (constant, &type->constants)
		if (constant->memo == FRAME_NATIVE + 1 && !names->has_c_frames)
			constant->memo = FRAME_MANAGED + 1;
}

void jfr_names_begin_chunk(struct jfr_names *names)
{
	struct jfr_types *types = &names->chunk->types;
	const struct jfr_type *stack = jfr_type_by_name(types, "jdk.types.StackTrace");

	names->stack_type = (struct jfr_type *)stack;
	names->method_type = jfr_type_by_name(types, "jdk.types.Method");
	names->class_type = jfr_type_by_name(types, "java.lang.Class");
	names->thread_type = jfr_type_by_name(types, "java.lang.Thread");
	names->group_type = jfr_type_by_name(types, "jdk.types.ThreadGroup");
	names->frame_kind_type = jfr_type_by_name(types, "jdk.types.FrameType");
	names->at.is_cut = jfr_field_index(stack, "truncated");
	names->at.frames = jfr_field_index(stack, "frames");

	const struct jfr_field *frames =
		names->at.frames == JFR_NAMED_FIELDS ? NULL : &stack->fields[names->at.frames];
	names->frame_type = NULL;
	if (frames && frames->is_array && !frames->is_pooled && frames->type->kind == JFR_STRUCT) {
		names->frame_type = frames->type;
		names->at.method = jfr_field_index(frames->type, "method");
		names->at.line = jfr_field_index(frames->type, "lineNumber");
		names->at.kind = jfr_field_index(frames->type, "type");
	}
	name_frame_kinds(names);
	idmap_deinit(&names->trimmed_index);
	names->trimmed.count = 0;
	memset(names->frame_cache, 0, sizeof(names->frame_cache));
}

static uint64_t row_number(const struct jfr_type *type, const struct jfr_row *row, const char *name)
{
	return row->at[jfr_field_index(type, name)];
}

static struct slice class_name(struct jfr_names *names, uint64_t key, struct buffer *out)
{
	const struct jfr_constant *constant = jfr_constant(names->class_type, key);
	struct jfr_row row;

	if (!constant)
		return slice_of("");
	jfr_constant_row(names->chunk, names->class_type, constant, &row);
	return jfr_row_text(names->chunk, names->class_type, &row, "name", out);
}

static uint64_t hash_of(struct slice text, uint64_t seed)
{
	return XXH3_64bits_withSeed(text.text, text.size, seed);
}

/* async-profiler gives a C function its library for a class, and marks the kernel's by a suffix. */
static struct frame_text c_frame(struct jfr_names *names, const struct java_method_name *method,
				 enum frame_kind kind)
{
	struct buffer *name = &names->storage;

	name->size = 0;
	slice_print(name, slice_to(method->name, JAVA_MAX_NAME));
	if (!names->profile->raw && text_ends_with(buffer_text(name), "_[k]"))
		name->size -= strlen("_[k]");
	return (struct frame_text){ kind == FRAME_KERNEL ? kind : FRAME_NATIVE, buffer_text(name),
				    .module = method->class_name.text };
}

static bool is_locking(const struct java_method_name *method)
{
	return slice_starts(method->class_name, "java/util/concurrent/locks/") ||
	       slice_is(method->class_name, "java/util/concurrent/Semaphore") ||
	       (slice_is(method->name, "park") &&
		(slice_is(method->class_name, "jdk/internal/misc/Unsafe") ||
		 slice_is(method->class_name, "sun/misc/Unsafe")));
}

static uint32_t name_method(struct jfr_names *names, const struct jfr_constant *constant,
			    enum frame_kind kind)
{
	const struct jfr_type *type = names->method_type;
	struct profile *profile = names->profile;
	struct jfr_row row;

	jfr_constant_row(names->chunk, type, constant, &row);
	struct java_method_name name = {
		class_name(names, row_number(type, &row, "type"), &names->texts[0]),
		jfr_row_text(names->chunk, type, &row, "name", &names->texts[1]),
		jfr_row_text(names->chunk, type, &row, "descriptor", &names->texts[2]),
	};
	if (!name.name.size)
		return NO_METHOD;
	bool is_c = !frame_kind_is_managed(kind) || !name.class_name.size;
	uint64_t class_hash = hash_of(name.class_name, 0);
	uint32_t id = idmap_intern(&names->method_index,
				   hash_of(name.descriptor, hash_of(name.name, class_hash)) + is_c);

	if (id < names->methods.count)
		return id;
	struct frame_text text = is_c ? c_frame(names, &name, kind) :
					java_frame(&names->storage, &name);
	VEC_PUSH(&names->methods,
		 (struct jfr_method){
			 .name = profile_string(profile,
						profile->raw && !is_c ? text.raw_name : text.name),
			 .module = profile_string(profile, text.module ?: ""),
			 .kind = text.kind,
			 .constructs = slice_is(name.name, "<init>") ? class_hash : 0,
			 .is_locking = is_locking(&name),
		 });
	return id;
}

static ALWAYS_INLINE uint32_t method_of(struct jfr_names *names, uint64_t key, enum frame_kind kind)
{
	struct jfr_constant *constant = jfr_constant(names->method_type, key);

	if (UNLIKELY(constant && !constant->memo))
		constant->memo = name_method(names, constant, kind) + 1;
	return constant ? constant->memo - 1 : NO_METHOD;
}

const char *jfr_method_name(struct jfr_names *names, uint64_t key)
{
	uint32_t method = method_of(names, key, FRAME_MANAGED);

	return method == NO_METHOD ?
		       NULL :
		       strtab_get(&names->profile->strings, names->methods.items[method].name);
}

static uint32_t name_frame(struct jfr_names *names, uint32_t id, uint32_t line,
			   enum frame_kind kind)
{
	struct profile *profile = names->profile;

	if (id == NO_METHOD)
		return profile_frame(profile, "[unknown method]", "", FRAME_UNNAMED);
	const struct jfr_method *method = &names->methods.items[id];
	bool has_own_kind = kind == FRAME_MANAGED || !frame_kind_is_managed(method->kind);

	return profile_intern_frame(profile,
				    (struct frame){ method->name, method->module,
						    has_own_kind ? method->kind : kind,
						    .line = line },
				    IDMAP_NONE);
}

static struct jfr_frame decode_frame(struct jfr_names *names, struct cursor *c)
{
	struct jfr_row row;

	jfr_read_row(c, names->frame_type, &row);
	const struct jfr_constant *how =
		jfr_constant(names->frame_kind_type, row.at[names->at.kind]);
	enum frame_kind kind = how ? how->memo - 1 : FRAME_MANAGED;
	uint32_t method = method_of(names, row.at[names->at.method], kind);
	uint32_t line = row.at[names->at.line] <= MAX_LINE ? (uint32_t)row.at[names->at.line] : 0;
	uint32_t id = idmap_intern(&names->frame_index, idmap_pair(method, line << 4 | kind));

	if (UNLIKELY(id == names->frames.count))
		VEC_PUSH(&names->frames, name_frame(names, method, line, kind));
	return (struct jfr_frame){ method, names->frames.items[id] };
}

/* Most frames are in many stacks, so a frame of a few integers is looked up by its bytes. */
static ALWAYS_INLINE struct jfr_frame read_frame(struct jfr_names *names, struct cursor *c)
{
	const unsigned __int128 tops = (unsigned __int128)JFR_TOP_BITS << 64 | JFR_TOP_BITS;
	unsigned __int128 bytes;
	size_t start = c->pos;

	if (UNLIKELY(cursor_left(c) < sizeof(bytes) || !names->frame_type->is_integers))
		return decode_frame(names, c);
	memcpy(&bytes, c->data + start, sizeof(bytes));
	unsigned __int128 ends = ~bytes & tops;

	for (uint32_t i = 1; i < names->frame_type->field_count && ends; i++)
		ends &= ends - 1;
	if (UNLIKELY(!ends))
		return decode_frame(names, c);
	bytes &= ends ^ (ends - 1);
	uint64_t low = (uint64_t)bytes, high = (uint64_t)(bytes >> 64);
	uint32_t bits = (uint64_t)ends ? __builtin_ctzll((uint64_t)ends) :
					 64 + __builtin_ctzll((uint64_t)(ends >> 64));
	uint32_t size = bits / 8 + 1;
	struct jfr_cached_frame *cached =
		&names->frame_cache[(low + high) * FIBONACCI_FACTOR >> (64 - JFR_FRAME_CACHE_BITS)];

	if (LIKELY(cached->low == low && cached->high == high && cached->size == size)) {
		c->pos += size;
		return cached->frame;
	}
	struct jfr_frame frame = decode_frame(names, c);

	if (c->pos - start == size) /* else an integer of nine bytes ended sooner */
		*cached = (struct jfr_cached_frame){ low, high, frame, size };
	return frame;
}

/* Put the frames of @stack in ->walk, leaf first. Returns whether its root end is missing. */
static bool walk_stack(struct jfr_names *names, const struct jfr_constant *stack)
{
	struct jfr_row row;

	names->walk.count = 0;
	if (!stack || !names->frame_type)
		return false;
	jfr_constant_row(names->chunk, names->stack_type, stack, &row);
	struct cursor c = jfr_chunk_cursor(names->chunk, row.at[names->at.frames]);
	size_t depth = jfr_count(&c), kept = MIN(depth, STACK_MAX_DEPTH - 3);

	VEC_RESERVE(&names->walk, kept);
	for (size_t i = 0; i < kept; i++)
		names->walk.items[i] = read_frame(names, &c);
	names->walk.count = kept;
	return row.at[names->at.is_cut] || kept < depth;
}

static uint32_t push_label(struct profile *profile, const char *name, enum frame_kind kind)
{
	return stacks_push(&profile->stacks, STACK_EMPTY, profile_frame(profile, name, "", kind));
}

/* The stack of ->walk without its first @skipped frames. */
static uint32_t push_walk(struct jfr_names *names, size_t skipped, bool is_cut)
{
	struct profile *profile = names->profile;
	uint32_t stack = STACK_EMPTY;

	if (error_ignore(profile_check_stack_nodes(profile, stacks_count(&profile->stacks))))
		return push_label(profile, "[too many distinct stacks]", FRAME_CUT);
	if (is_cut && !profile->raw) {
		char label[48];

		snprintf(label, sizeof(label), "[stack cut at %zu frames]", names->walk.count);
		stack = push_label(profile, label, FRAME_CUT);
	}
	for (size_t i = names->walk.count; i-- > skipped;)
		stack = stacks_push(&profile->stacks, stack, names->walk.items[i].frame);
	return stack ?: push_label(profile, "[no stack]", FRAME_LABEL);
}

uint32_t jfr_name_stack(struct jfr_names *names, struct jfr_constant *stack, uint64_t key)
{
	if (!stack && key) {
		names->lacks_stacks = true;
		return push_label(names->profile, "[stack not in the file]", FRAME_UNNAMED);
	}
	bool is_cut = walk_stack(names, stack);
	uint32_t named = push_walk(names, 0, is_cut);

	if (stack)
		stack->memo = named + 1;
	return named;
}

void jfr_names_prepare_stacks(struct jfr_names *names)
{
	VEC_EACH (stack, &names->stack_type->constants) {
		jfr_name_stack(names, stack, 0);
		jfr_chunk_reached(names->chunk, stack->pos);
	}
}

static uint32_t copy_stack(struct jfr_names *names, const struct stacks *from, uint32_t stack,
			   struct stacks *to)
{
	uint32_t copy = STACK_EMPTY;

	stacks_unfold(from, stack, &names->kept_frames);
	for (size_t i = names->kept_frames.count; i--;)
		copy = stacks_push(to, copy, names->kept_frames.items[i]);
	return copy;
}

void jfr_names_keep_stacks(struct jfr_names *names)
{
	if (MAX(names->kept.count, stacks_count(&names->kept_tree)) > MAX_KEPT)
		forget_kept(names);
	VEC_EACH (key, &names->stack_type->keys.keys) {
		uint32_t copy = copy_stack(names, &names->profile->stacks, jfr_stack(names, *key),
					   &names->kept_tree);

		*IDMAP_ITEM(&names->kept_index, &names->kept, *key) = copy;
	}
}

uint32_t jfr_monitor_stack(struct jfr_names *names, uint64_t key)
{
	const uint32_t *kept = IDMAP_LOOKUP(&names->kept_index, &names->kept, key);

	if (!kept || jfr_constant(names->stack_type, key))
		return jfr_stack(names, key);
	return copy_stack(names, &names->kept_tree, *kept, &names->profile->stacks);
}

static struct jfr_method method_at(const struct jfr_names *names, size_t depth)
{
	uint32_t method = depth < names->walk.count ? names->walk.items[depth].method : NO_METHOD;

	return method == NO_METHOD ? (struct jfr_method){ 0 } : names->methods.items[method];
}

static uint32_t name_trimmed(struct jfr_names *names, const struct jfr_constant *stack,
			     uint64_t class_hash, enum jfr_trim trim)
{
	bool is_cut = walk_stack(names, stack);
	size_t skipped = 0;

	/* Throwable's constructor writes the event, and Error's writes it again. */
	if (trim == JFR_TRIM_EXCEPTION &&
	    method_at(names, 0).constructs == hash_of(slice_of("java/lang/Error"), 0))
		return STACK_DROPPED;
	for (size_t depth = 0; trim != JFR_TRIM_PARK && method_at(names, depth).constructs; depth++)
		if (method_at(names, depth).constructs == class_hash)
			skipped = depth + 1;
	while (trim == JFR_TRIM_PARK && method_at(names, skipped).is_locking)
		skipped++;
	return push_walk(names, skipped, is_cut);
}

uint32_t jfr_trimmed_stack(struct jfr_names *names, uint64_t key, uint64_t class_key,
			   enum jfr_trim trim)
{
	const struct jfr_constant *stack = jfr_constant(names->stack_type, key);
	const struct jfr_class *class = jfr_class(names, class_key);

	if (!stack || !class || names->profile->raw)
		return jfr_stack(names, key);
	uint32_t id =
		idmap_intern(&names->trimmed_index,
			     idmap_pair((uint32_t)(stack - names->stack_type->constants.items),
					(uint32_t)(class - names->classes.items) << 2 | trim));

	if (id == names->trimmed.count)
		VEC_PUSH(&names->trimmed, name_trimmed(names, stack, class->hash, trim));
	return names->trimmed.items[id];
}

/* A thread that is parked on anything else, such as a queue's condition, is idle. */
static bool is_lock(struct slice name)
{
	return slice_eat(&name, "java/util/concurrent/") &&
	       (slice_starts(name, "locks/Reentrant") || slice_starts(name, "locks/StampedLock") ||
		slice_starts(name, "Semaphore"));
}

const struct jfr_class *jfr_class(struct jfr_names *names, uint64_t key)
{
	struct jfr_constant *constant = jfr_constant(names->class_type, key);

	if (!constant)
		return NULL;
	if (constant->memo)
		return &names->classes.items[constant->memo - 1];
	struct slice name = class_name(names, key, &names->texts[0]);
	uint64_t hash = hash_of(name, 0);
	uint32_t id = idmap_intern(&names->class_index, hash);

	if (id == names->classes.count) {
		names->storage.size = 0;
		(names->profile->raw ? java_raw_class_name : java_class_name)(&names->storage,
									      name);
		const char *label = name.size ? buffer_text(&names->storage) : "[unknown class]";

		VEC_PUSH(&names->classes,
			 (struct jfr_class){ profile_frame(names->profile, label, "", FRAME_LABEL),
					     hash, is_lock(name) });
	}
	constant->memo = id + 1;
	return &names->classes.items[id];
}

static const char *name_in(struct jfr_names *names, const struct jfr_row *thread)
{
	const struct jfr_type *type = names->thread_type;
	struct slice name = jfr_row_text(names->chunk, type, thread, "javaName", names->texts);

	return name.size ? name.text :
			   jfr_row_text(names->chunk, type, thread, "osName", names->texts).text;
}

const char *jfr_thread_name(struct jfr_names *names, uint64_t key)
{
	const struct jfr_constant *constant = jfr_constant(names->thread_type, key);
	struct jfr_row row;

	if (!constant)
		return NULL;
	jfr_constant_row(names->chunk, names->thread_type, constant, &row);
	return name_in(names, &row);
}

uint32_t jfr_name_thread(struct jfr_names *names, struct jfr_constant *constant)
{
	const struct jfr_type *type = names->thread_type;
	struct profile *profile = names->profile;
	struct jfr_row row;

	if (!constant)
		return profile_thread(profile, 0);
	jfr_constant_row(names->chunk, type, constant, &row);
	bool is_virtual = row_number(type, &row, "virtual");
	uint32_t thread =
		profile_thread(profile, is_virtual ? 0 : row_number(type, &row, "osThreadId"));
	uint32_t name =
		profile_string(profile, is_virtual ? "virtual threads" : name_in(names, &row));

	profile->threads.items[thread].name = name ?: profile->threads.items[thread].name;
	constant->memo = thread + 1;
	names->virtual_thread = is_virtual ? thread + 1 : names->virtual_thread;
	return thread;
}

static bool is_carrier(struct jfr_names *names, const struct jfr_constant *thread)
{
	const struct jfr_type *groups = names->group_type;
	struct jfr_row row;

	jfr_constant_row(names->chunk, names->thread_type, thread, &row);
	if (row_number(names->thread_type, &row, "virtual"))
		return false;
	const struct jfr_constant *group =
		jfr_constant(groups, row_number(names->thread_type, &row, "group"));

	if (!group)
		return false;
	jfr_constant_row(names->chunk, groups, group, &row);
	return slice_is(jfr_row_text(names->chunk, groups, &row, "name", names->texts),
			"CarrierThreads");
}

bool jfr_thread_is_carrier(struct jfr_names *names, uint64_t key)
{
	const struct jfr_constant *thread = jfr_constant(names->thread_type, key);

	return thread && is_carrier(names, thread);
}

void jfr_names_count_carriers(struct jfr_names *names)
{
	size_t count = 0;

	VEC_EACH (thread, &names->thread_type->constants)
		count += is_carrier(names, thread);
	names->carriers = MAX(names->carriers, count);
}
