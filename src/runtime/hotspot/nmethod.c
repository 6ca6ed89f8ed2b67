#include "runtime/hotspot/nmethod.h"

/* Every method has a record before its code and one after it. */
#define SENTINELS 2
#define MAX_NUMBER_SIZE 5

static uint64_t pointer_at(struct jvm *jvm, const struct blob *blob, uint64_t field)
{
	return field == VM_ABSENT ? 0 : jvm_word(&jvm->memory, blob->start + field);
}

static uint32_t number_at(struct jvm *jvm, const struct blob *blob, uint64_t field)
{
	return field == VM_ABSENT ? 0 : jvm_u32(&jvm->memory, blob->start + field);
}

uint64_t nmethod_method(struct jvm *jvm, const struct blob *blob)
{
	return pointer_at(jvm, blob, jvm->layout.nmethod.method);
}

/* What the records' offsets count from. JDK 23 moved them out of the code cache. */
static uint64_t records_base(struct jvm *jvm, const struct blob *blob)
{
	return pointer_at(jvm, blob, jvm->layout.nmethod.immutable_data) ?: blob->start;
}

size_t nmethod_record_count(struct jvm *jvm, const struct blob *blob)
{
	uint32_t start = number_at(jvm, blob, jvm->layout.nmethod.pcs);
	uint32_t end = number_at(jvm, blob, jvm->layout.nmethod.after_pcs);

	return end > start ? (end - start) / jvm->layout.pc_desc.size : 0;
}

uint32_t nmethod_record(struct jvm *jvm, const struct blob *blob, size_t index, int32_t *offset_out)
{
	__auto_type desc = &jvm->layout.pc_desc;
	uint64_t record = records_base(jvm, blob) + number_at(jvm, blob, jvm->layout.nmethod.pcs) +
			  index * desc->size;

	*offset_out = (int32_t)jvm_u32(&jvm->memory, record + desc->pc);
	return jvm_u32(&jvm->memory, record + desc->scope);
}

uint32_t nmethod_find_record(struct jvm *jvm, const struct blob *blob, uint64_t address,
			     bool *is_exact_out)
{
	__auto_type desc = &jvm->layout.pc_desc;
	uint64_t first = records_base(jvm, blob) + number_at(jvm, blob, jvm->layout.nmethod.pcs);
	int32_t wanted = (int32_t)(address - blob->code);
	size_t low = 0, count = nmethod_record_count(jvm, blob);

	for (size_t high = count; low < high;) {
		size_t middle = low + (high - low) / 2;

		if ((int32_t)jvm_u32(&jvm->memory, first + middle * desc->size + desc->pc) < wanted)
			low = middle + 1;
		else
			high = middle;
	}

	uint64_t record = first + low * desc->size;
	uint32_t scope = low < count ? jvm_u32(&jvm->memory, record + desc->scope) : 0;

	*is_exact_out = scope && (int32_t)jvm_u32(&jvm->memory, record + desc->pc) == wanted;
	return scope;
}

uint64_t nmethod_metadata(struct jvm *jvm, const struct blob *blob)
{
	const struct jvm_layout *layout = &jvm->layout;

	if (layout->blob.mutable_data != VM_ABSENT) /* JDK 25 */
		return pointer_at(jvm, blob, layout->blob.mutable_data) +
		       number_at(jvm, blob, layout->blob.relocation_size);
	if (layout->nmethod.immutable_data != VM_ABSENT) /* 23 and 24 */
		return blob->start + number_at(jvm, blob, layout->blob.data_offset) +
		       jvm_u16(&jvm->memory, blob->start + layout->nmethod.metadata);
	return blob->start + number_at(jvm, blob, layout->nmethod.metadata);
}

static uint64_t scopes_start(struct jvm *jvm, const struct blob *blob)
{
	return pointer_at(jvm, blob, jvm->layout.nmethod.scopes_begin) ?:
									 records_base(jvm, blob) +
			       number_at(jvm, blob, jvm->layout.nmethod.scopes_offset);
}

size_t nmethod_metadata_count(struct jvm *jvm, const struct blob *blob)
{
	const struct jvm_layout *layout = &jvm->layout;
	uint64_t start = nmethod_metadata(jvm, blob), end = blob->end;

	if (layout->blob.mutable_data != VM_ABSENT)
		end = pointer_at(jvm, blob, layout->blob.mutable_data) +
		      number_at(jvm, blob, layout->blob.mutable_size);
	else if (layout->nmethod.immutable_data == VM_ABSENT)
		end = scopes_start(jvm, blob);
	return end > start ? (end - start) / 8 : 0;
}

uint64_t nmethod_code_end(struct jvm *jvm, const struct blob *blob)
{
	return blob->start + number_at(jvm, blob, jvm->layout.nmethod.stubs);
}

size_t nmethod_scopes(struct jvm *jvm, const struct blob *blob, uint32_t record,
		      struct scope scopes_out[MAX_SCOPES])
{
	uint64_t metadata = nmethod_metadata(jvm, blob), stream = scopes_start(jvm, blob);
	size_t count = 0;

	while (record && count < MAX_SCOPES) {
		/*
		 * Three numbers are wanted. At least three more follow, but memory may end there.
		 */
		uint8_t bytes[3 * MAX_NUMBER_SIZE];
		size_t size = sizeof(bytes);

		while (size && !jvm_read(&jvm->memory, stream + record, bytes, size))
			size--;

		struct cursor c = cursor_over(bytes, size);
		uint32_t caller = jvm_unsigned5(jvm, &c), index = jvm_unsigned5(jvm, &c);
		uint32_t bci_plus_one = jvm_unsigned5(jvm, &c);

		if (c.problem || !index || caller >= record || bci_plus_one > UINT16_MAX)
			return 0;
		scopes_out[count++] = (struct scope){
			jvm_word(&jvm->memory, metadata + 8 * (uint64_t)(index - 1)),
			(int32_t)bci_plus_one - 1
		};
		record = caller;
	}
	return count && !record && scopes_out[count - 1].method == nmethod_method(jvm, blob) ?
		       count :
		       0;
}

bool nmethod_has_detail(struct jvm *jvm, const struct blob *blob)
{
	/* Each safepoint has one record, and one map of where the objects are. */
	uint64_t maps = pointer_at(jvm, blob, jvm->layout.blob.oop_maps);
	size_t safepoints = jvm_u32(&jvm->memory, maps + jvm->layout.blob.oop_map_count);

	return nmethod_record_count(jvm, blob) > safepoints + SENTINELS;
}

bool nmethod_is_deopt_handler(struct jvm *jvm, const struct blob *blob, uint64_t address)
{
	__auto_type at = &jvm->layout.nmethod;

	return address == pointer_at(jvm, blob, at->deopt_begin) ||
	       address == pointer_at(jvm, blob, at->handle_deopt_begin) ||
	       address == blob->start + number_at(jvm, blob, at->deopt_offset) ||
	       address == blob->start + number_at(jvm, blob, at->handle_deopt_offset);
}

uint32_t nmethod_original_pc_offset(struct jvm *jvm, const struct blob *blob)
{
	return number_at(jvm, blob, jvm->layout.nmethod.original_pc);
}

uint64_t nmethod_body(struct jvm *jvm, const struct blob *blob)
{
	/* It has shrunk from 32 bits to 16, and is small or -1 in either. */
	int16_t offset =
		(int16_t)jvm_u16(&jvm->memory, blob->start + jvm->layout.blob.frame_complete);

	return offset > 0 ? blob->code + (uint64_t)offset : 0;
}
