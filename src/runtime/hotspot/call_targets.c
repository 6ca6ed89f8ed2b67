#include "runtime/hotspot/call_targets.h"

#include "runtime/hotspot/nmethod.h"

#define MAX_REFERENCED 1024
#define MAX_PROFILE_SIZE (32 * KIB)
#define MAX_ANCESTORS 64
#define ARRAY_ITEMS 8 /* in an Array<> of pointers, after the length */

/* Of a ResolvedMethodEntry, whose Method comes first: from its index to its two bytecodes. */
#define ENTRY_BYTECODES 6

void referenced_init(struct referenced *referenced, struct jvm *jvm, const struct blob *blob)
{
	uint64_t array = nmethod_metadata(jvm, blob);
	size_t count = MIN(nmethod_metadata_count(jvm, blob), MAX_REFERENCED);

	*referenced = (struct referenced){ 0 };
	for (size_t i = 0; i < count; i++) {
		uint64_t entry = jvm_word(&jvm->memory, array + 8 * i);

		if (jvm_is_class(jvm, entry))
			VEC_PUSH(&referenced->classes, entry);
		else if (jvm_method_class(jvm, entry))
			VEC_PUSH(&referenced->methods, entry);
	}
}

void referenced_deinit(struct referenced *referenced)
{
	free(referenced->classes.items);
	free(referenced->methods.items);
}

/* A call as the JVM has resolved it. Equal names are one Symbol, so their addresses compare. */
struct call {
	uint64_t exact; /* the Method, unless it depends on the receiver */
	uint64_t klass, name, signature;
};

static uint64_t pool_entry(struct jvm *jvm, uint64_t pool, uint16_t index)
{
	return jvm_word(&jvm->memory, pool + jvm->layout.pool.header_size + 8 * (uint64_t)index);
}

/* Returns the call's index in the pool, or 0 if it has not been resolved. */
static uint16_t read_cache(struct jvm *jvm, uint64_t pool, enum bytecode_kind kind,
			   uint16_t operand, uint64_t *exact_out)
{
	struct jvm_memory *memory = &jvm->memory;
	__auto_type at = &jvm->layout.cache;
	uint64_t cache = jvm_word(memory, pool + at->of_pool);

	if (at->methods != VM_ABSENT) { /* since JDK 22 */
		uint64_t entry = jvm_word(memory, cache + at->methods) + ARRAY_ITEMS +
				 operand * at->entry_size;
		uint64_t method = jvm_word(memory, entry);

		*exact_out = kind == BYTECODE_CALL_INTERFACE ? 0 : method;
		return method || jvm_u16(memory, entry + at->index + ENTRY_BYTECODES) ?
			       jvm_u16(memory, entry + at->index) :
			       0;
	}

	uint64_t entry = cache + at->header_size + operand * at->entry_size;
	uint64_t first = jvm_word(memory, entry + at->first);
	uint64_t second = jvm_word(memory, entry + at->second); /* or an index in the vtable */
	uint32_t indices = jvm_u32(memory, entry + at->index);

	*exact_out = kind == BYTECODE_CALL_EXACT			  ? first :
		     kind == BYTECODE_CALL_VIRTUAL && second > UINT16_MAX ? second :
									    0;
	return first || indices >> 16 ? (uint16_t)indices : 0;
}

static bool read_call(struct jvm *jvm, uint64_t caller, enum bytecode_kind kind, uint16_t operand,
		      struct call *call)
{
	struct jvm_memory *memory = &jvm->memory;
	const struct jvm_layout *layout = &jvm->layout;
	uint64_t constant = jvm_word(memory, caller + layout->method.constant);
	uint64_t pool = jvm_word(memory, constant + layout->method.pool);
	uint16_t index = read_cache(jvm, pool, kind, operand, &call->exact);

	if (!index || call->exact)
		return index;

	/* Each of these entries is a pair of 16-bit indices. */
	uint64_t reference = pool_entry(jvm, pool, index);
	uint64_t name_and_type = pool_entry(jvm, pool, (uint16_t)(reference >> 16));

	call->name = pool_entry(jvm, pool, (uint16_t)name_and_type);
	call->signature = pool_entry(jvm, pool, (uint16_t)(name_and_type >> 16));
	call->klass = pool_entry(jvm, pool, (uint16_t)reference);
	if (layout->pool.classes != VM_ABSENT)
		call->klass =
			jvm_word(memory, jvm_word(memory, pool + layout->pool.classes) +
						 ARRAY_ITEMS + 8 * (call->klass & UINT16_MAX));
	return jvm_is_class(jvm, call->klass);
}

/* @part is the offset in a ConstMethod of the index of its name or its signature. */
static uint64_t symbol_of(struct jvm *jvm, uint64_t method, uint64_t part)
{
	uint64_t constant = jvm_word(&jvm->memory, method + jvm->layout.method.constant);

	return pool_entry(jvm, jvm_word(&jvm->memory, constant + jvm->layout.method.pool),
			  jvm_u16(&jvm->memory, constant + part));
}

static bool answers(struct jvm *jvm, uint64_t method, const struct call *call)
{
	return symbol_of(jvm, method, jvm->layout.method.name) == call->name &&
	       symbol_of(jvm, method, jvm->layout.method.signature) == call->signature;
}

/* A class keeps its methods in the order of the addresses of their names. */
static uint64_t own_method(struct jvm *jvm, uint64_t klass, const struct call *call)
{
	uint64_t array = jvm_word(&jvm->memory, klass + jvm->layout.klass.methods);
	size_t low = 0, count = jvm_u16(&jvm->memory, array);

	for (size_t high = count; low < high;) {
		size_t middle = (low + high) / 2;
		uint64_t method = jvm_word(&jvm->memory, array + ARRAY_ITEMS + 8 * middle);

		if (symbol_of(jvm, method, jvm->layout.method.name) < call->name)
			low = middle + 1;
		else
			high = middle;
	}
	for (; low < count; low++) {
		uint64_t method = jvm_word(&jvm->memory, array + ARRAY_ITEMS + 8 * low);

		if (answers(jvm, method, call))
			return method;
		if (symbol_of(jvm, method, jvm->layout.method.name) != call->name)
			break;
	}
	return 0;
}

/* @klass and its superclasses in order, then its interfaces. Returns how many there are. */
static size_t list_ancestors(struct jvm *jvm, uint64_t klass, uint64_t out[MAX_ANCESTORS])
{
	struct jvm_memory *memory = &jvm->memory;
	uint64_t interfaces = jvm_word(memory, klass + jvm->layout.klass.interfaces);
	size_t count = 0;

	for (; klass && count < MAX_ANCESTORS;
	     klass = jvm_word(memory, klass + jvm->layout.klass.super))
		out[count++] = klass;
	for (size_t i = 0; i < jvm_u16(memory, interfaces) && count < MAX_ANCESTORS; i++)
		out[count++] = jvm_word(memory, interfaces + ARRAY_ITEMS + 8 * i);
	return count;
}

static bool has_code(struct jvm *jvm, uint64_t method)
{
	uint64_t constant = jvm_word(&jvm->memory, method + jvm->layout.method.constant);

	return jvm_u16(&jvm->memory, constant + jvm->layout.method.code_size);
}

/* The method that @call dispatches to for an object of @klass; 0 if that cannot be its receiver. */
static uint64_t dispatch(struct jvm *jvm, uint64_t klass, const struct call *call)
{
	uint64_t ancestors[MAX_ANCESTORS], method = 0;
	size_t count = list_ancestors(jvm, klass, ancestors);
	bool is_receiver = false;

	for (size_t i = 0; i < count; i++)
		is_receiver |= ancestors[i] == call->klass;
	for (size_t i = 0; is_receiver && i < count && !method; i++)
		method = own_method(jvm, ancestors[i], call);
	return method;
}

/* Returns false if there is no room. */
static bool add_target(struct call_targets *targets, struct jvm *jvm, uint64_t method)
{
	for (size_t i = 0; i < targets->count; i++)
		if (targets->methods[i] == method)
			return true;
	if (!method || !has_code(jvm, method))
		return true;
	if (targets->count == MAX_CALL_TARGETS)
		return false;
	targets->methods[targets->count++] = method;
	return true;
}

/* The profiling data of @caller lists the receiver classes that its calls have seen. */
static bool add_profiled(struct call_targets *targets, struct jvm *jvm, uint64_t caller,
			 const struct call *call)
{
	uint64_t profile = jvm_word(&jvm->memory, caller + jvm->layout.method.profile);
	uint32_t size = jvm_u32(&jvm->memory, profile + jvm->layout.method.profile_size);
	bool is_whole = size <= MAX_PROFILE_SIZE;

	for (uint32_t at = 0; is_whole && at < size; at += 8) {
		uint64_t word = jvm_word(&jvm->memory, profile + at);

		if (word >= MIB && word % 8 == 0 && jvm_is_class(jvm, word))
			is_whole = add_target(targets, jvm, dispatch(jvm, word, call));
	}
	return is_whole;
}

struct call_targets call_targets_find(struct jvm *jvm, const struct referenced *referenced,
				      uint64_t caller, enum bytecode_kind kind, uint16_t operand)
{
	struct call_targets targets = { 0 };
	struct call call;

	if (kind == BYTECODE_CALL_DYNAMIC || !read_call(jvm, caller, kind, operand, &call))
		return targets;
	if (call.exact)
		return (struct call_targets){ { call.exact }, 1 };

	uint64_t declared = dispatch(jvm, call.klass, &call);
	bool has_subclass = jvm_word(&jvm->memory, call.klass + jvm->layout.klass.subclass);
	bool is_whole = true;

	if (kind == BYTECODE_CALL_VIRTUAL && !has_subclass)
		return (struct call_targets){ { declared }, declared != 0 };
	VEC_EACH (klass, &referenced->classes)
		is_whole &= add_target(&targets, jvm, dispatch(jvm, *klass, &call));
	VEC_EACH (method, &referenced->methods)
		if (*method == declared || (answers(jvm, *method, &call) &&
					    dispatch(jvm, jvm_method_class(jvm, *method), &call)))
			is_whole &= add_target(&targets, jvm, *method);
	/* A receiver that is a constant needs neither a test nor a dependency. */
	if (!targets.count)
		is_whole = add_profiled(&targets, jvm, caller, &call);
	return targets.count && is_whole ?
		       targets :
		       (struct call_targets){ { declared }, declared != 0, .is_open = true };
}
