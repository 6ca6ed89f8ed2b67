#include "runtime/hotspot/methods.h"

#include "base/wait.h"
#include "runtime/hotspot/java_name.h"

#define HAS_LINE_NUMBERS 1 /* of a ConstMethod's flags */
#define MAX_LINE_TABLE (64 * KIB)

struct line_start {
	uint16_t bci, line;
};

void java_methods_deinit(struct java_methods *methods)
{
	idmap_deinit(&methods->by_address);
	idmap_deinit(&methods->by_place);
	free(methods->list.items);
	id_list_deinit(&methods->frames);
	strtab_deinit(&methods->strings);
	arena_deinit(&methods->lines);
	buffer_deinit(&methods->class_name);
	buffer_deinit(&methods->name);
	buffer_deinit(&methods->descriptor);
	buffer_deinit(&methods->file);
	buffer_deinit(&methods->body);
	buffer_deinit(&methods->text);
	*methods = (struct java_methods){ 0 };
}

static struct slice slice_of_buffer(const struct buffer *buffer)
{
	return (struct slice){ buffer->data, buffer->size };
}

static uint32_t intern(struct java_methods *methods, const char *text)
{
	size_t count = strtab_count(&methods->strings);
	uint32_t id = strtab_intern(&methods->strings, text, strlen(text));

	if (id >= count)
		methods->size += strlen(text) + 32;
	return id;
}

/* "shop/Cart.java", which is where tools look for it under a folder of sources; or nothing. */
static uint32_t read_file_name(struct java_methods *methods, struct jvm *jvm, uint64_t pool,
			       uint64_t klass)
{
	const struct jvm_layout *layout = &jvm->layout;
	uint64_t index_at = layout->pool.source_file != VM_ABSENT ?
				    pool + layout->pool.source_file :
				    klass + layout->klass.source_file;

	if (!jvm_pool_symbol(jvm, pool, jvm_u16(&jvm->memory, index_at), &methods->file))
		return 0;

	const char *class_name = buffer_text(&methods->class_name);
	size_t size = strcspn(class_name, "$"); /* JDK 8 puts a slash in a lambda's own name */

	while (size && class_name[size - 1] != '/')
		size--;
	methods->text.size = 0;
	buffer_add(&methods->text, class_name, size);
	buffer_add_text(&methods->text, buffer_text(&methods->file));
	return intern(methods, buffer_text(&methods->text));
}

/* Fails unless the pointers from the ConstMethod to its class and back are consistent. */
static bool read_names(struct java_methods *methods, struct jvm *jvm, struct java_method *method)
{
	struct jvm_memory *memory = &jvm->memory;
	const struct jvm_layout *layout = &jvm->layout;
	uint64_t pool = jvm_word(memory, method->constant + layout->method.pool);
	uint64_t klass = jvm_word(memory, pool + layout->pool.holder);

	if (!jvm_is_class(jvm, klass) ||
	    !jvm_symbol(jvm, jvm_word(memory, klass + layout->klass.name), &methods->class_name) ||
	    !jvm_pool_symbol(jvm, pool, jvm_u16(memory, method->constant + layout->method.name),
			     &methods->name) ||
	    !jvm_pool_symbol(jvm, pool,
			     jvm_u16(memory, method->constant + layout->method.signature),
			     &methods->descriptor))
		return false;
	if (methods->descriptor.data[0] != '(' || !strchr(buffer_text(&methods->descriptor), ')') ||
	    strpbrk(buffer_text(&methods->name), ".;[/") ||
	    strpbrk(buffer_text(&methods->class_name), ";["))
		return false;

	struct java_method_name name = { slice_of_buffer(&methods->class_name),
					 slice_of_buffer(&methods->name),
					 slice_of_buffer(&methods->descriptor) };
	struct frame_text frame = java_frame(&methods->text, &name);

	method->kind = frame.kind;
	method->name = intern(methods, frame.name);
	method->raw_name = intern(methods, frame.raw_name ? frame.raw_name : frame.name);
	method->file = read_file_name(methods, jvm, pool, klass);
	return true;
}

static uint32_t read_signed(const struct jvm *jvm, struct cursor *c)
{
	uint32_t value = jvm_unsigned5(jvm, c);

	return value >> 1 ^ -(value & 1);
}

/* Each entry adds to the index and the line: five and three bits of a byte, or two numbers. */
static void decode_lines(struct java_methods *methods, const struct jvm *jvm, struct cursor *c,
			 struct java_method *method)
{
	struct buffer *table = &methods->text;
	uint32_t bci = 0, line = 0;

	table->size = 0;
	for (uint8_t byte; (byte = cursor_u8(c));) {
		bci += byte == 0xff ? read_signed(jvm, c) : byte >> 3;
		line += byte == 0xff ? read_signed(jvm, c) : byte & 7U;
		buffer_add(table, &(struct line_start){ (uint16_t)bci, (uint16_t)line },
			   sizeof(struct line_start));
	}
	if (c->problem || !table->size)
		return;
	method->lines = memcpy(arena_alloc(&methods->lines, table->size), table->data, table->size);
	method->line_count = table->size / sizeof(struct line_start);
	methods->size += table->size;
}

/* The bytecodes follow the ConstMethod, and the line numbers follow them. */
static void read_body(struct java_methods *methods, struct jvm *jvm, struct java_method *method)
{
	struct jvm_memory *memory = &jvm->memory;
	const struct jvm_layout *layout = &jvm->layout;
	uint64_t size = 8 * (uint64_t)jvm_u32(memory, method->constant + layout->method.words);

	size = MIN(size - layout->method.header_size, method->code_size + MAX_LINE_TABLE);
	if (size < method->code_size ||
	    !jvm_read_buffer(memory, method->bytecodes, size, &methods->body))
		return;

	struct cursor c = cursor_over(methods->body.data, size);

	cursor_bytes(&c, method->code_size);
	if (jvm_u16(memory, method->constant + layout->method.flags) & HAS_LINE_NUMBERS)
		decode_lines(methods, jvm, &c, method);
}

static void read_method(struct java_methods *methods, struct jvm *jvm, uint64_t constant,
			struct java_method *method)
{
	struct java_method fresh = {
		.constant = constant,
		.bytecodes = constant + jvm->layout.method.header_size,
		.code_size = jvm_u16(&jvm->memory, constant + jvm->layout.method.code_size),
	};

	if (!constant || !read_names(methods, jvm, &fresh)) {
		if (method->constant)
			jvm_note_unload(jvm);
		method->constant = 0;
		return;
	}
	if (fresh.constant != method->constant || fresh.code_size != method->code_size ||
	    fresh.name != method->name || fresh.raw_name != method->raw_name) {
		read_body(methods, jvm, &fresh);
		fresh.serial = ++methods->serial;
		fresh.found_ns = wait_now_ns();
		if (method->constant)
			jvm_note_unload(jvm);
		*method = fresh;
	}
	jvm_check_unloads(jvm);
}

const struct java_method *java_method_at(struct java_methods *methods, struct jvm *jvm,
					 uint64_t address, uint64_t time_ns)
{
	if (!address || address % 8)
		return NULL;

	struct java_method *method = IDMAP_ITEM(&methods->by_address, &methods->list, address);

	if (method->checked_ns < time_ns) {
		uint64_t constant = jvm_word(&jvm->memory, address + jvm->layout.method.constant);

		methods->size += method->checked_ns ? 0 : 2 * sizeof(*method);
		method->checked_ns = jvm->memory.since_ns;
		/* One that was on a stack after the last unloading is still loaded. */
		if (constant != method->constant || !jvm->unload_counter ||
		    method->running_ns < jvm->unload_seen_ns) {
			read_method(methods, jvm, constant, method);
			method->running_ns = time_ns;
		}
	}
	return method->constant ? method : NULL;
}

/* The entries are in no order. */
static uint32_t line_of(const struct java_method *method, int32_t bci)
{
	const struct line_start *best = NULL;

	for (size_t i = 0; i < method->line_count; i++) {
		const struct line_start *start = &method->lines[i];

		if (start->bci <= MAX(bci, 0) && (!best || start->bci > best->bci))
			best = start;
	}
	return best ? best->line : 0;
}

uint32_t java_method_frame(struct java_methods *methods, struct walk *walk,
			   const struct java_method *method, int32_t bci, enum execution how)
{
	uint64_t place = idmap_pair(method->serial, (uint32_t)(bci + 1) << 2 | how);
	uint32_t id = idmap_intern(&methods->by_place, place);

	if (id < methods->frames.count)
		return methods->frames.items[id];

	struct frame_text frame = {
		.kind = how == RUNS_INLINED	? FRAME_INLINED :
			how == RUNS_INTERPRETED ? FRAME_INTERPRETED :
						  method->kind,
		.name = strtab_get(&methods->strings, method->name),
		.raw_name = strtab_get(&methods->strings, method->raw_name),
		.file = method->file ? strtab_get(&methods->strings, method->file) : NULL,
		.line = line_of(method, bci),
	};

	VEC_PUSH(&methods->frames, walk_intern(walk, &frame));
	methods->size += 40;
	return methods->frames.items[id];
}
