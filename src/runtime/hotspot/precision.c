#include "runtime/hotspot/precision.h"

#include "base/text.h"
#include "runtime/hotspot/call_targets.h"
#include "runtime/hotspot/nmethod.h"

#define FLAG "DebugNonSafepoints"
#define NORMAL_ENTRY UINT32_MAX /* the bytecode index of a method that is entered by a call */

uint64_t precision_flag(struct jvm *jvm)
{
	return vmstructs_find_flag(&jvm->tables, &jvm->memory, FLAG);
}

void compiled_code_deinit(struct compiled_code *code)
{
	buffer_deinit(&code->class_name);
	buffer_deinit(&code->callee);
}

/* Fails unless @method is one. */
static bool read_class(struct jvm *jvm, uint64_t method, struct buffer *out)
{
	uint64_t klass = jvm_method_class(jvm, method);

	return klass &&
	       jvm_symbol(jvm, jvm_word(&jvm->memory, klass + jvm->layout.klass.name), out) &&
	       *buffer_text(out);
}

/* Nearly all code depends on these. */
static bool is_basic(const char *name)
{
	return text_starts_with(name, "java/lang/") || text_starts_with(name, "jdk/") ||
	       text_starts_with(name, "sun/");
}

static void find_callee(struct jvm *jvm, const struct blob *blob, struct compiled_code *code)
{
	SCOPED(referenced_deinit) struct referenced referenced = { 0 };

	referenced_init(&referenced, jvm, blob);
	VEC_EACH (method, &referenced.methods)
		if (read_class(jvm, *method, &code->callee) && !is_basic(code->callee.data) &&
		    strcmp(code->callee.data, code->class_name.data) != 0)
			return;
	code->callee.size = 0;
}

bool precision_at(struct jvm *jvm, struct blobs *blobs, uint64_t address, uint64_t time_ns,
		  struct compiled_code *code)
{
	jvm_catch_up(jvm, time_ns);
	uint32_t index = blobs_cover(blobs, address) ? blobs_find(blobs, jvm, address, time_ns) :
						       IDMAP_NONE;
	const struct blob *blob = index == IDMAP_NONE ? NULL : &blobs->list.items[index];
	uint64_t entry = vmstructs_find(&jvm->tables, "nmethod::_entry_bci");

	if (!blob || blob->kind != BLOB_COMPILED ||
	    !read_class(jvm, nmethod_method(jvm, blob), &code->class_name))
		return false;
	code->is_vague = !nmethod_has_detail(jvm, blob);
	code->is_loop = entry == VM_ABSENT ||
			jvm_u32(&jvm->memory, blob->start + entry) != NORMAL_ENTRY;
	code->callee.size = 0;
	if (code->is_loop)
		find_callee(jvm, blob, code);
	return true;
}
