#include "runtime/hotspot/layout.h"

#define NEED(member, names) \
	{ \
		offsetof(struct jvm_layout, member), true, names \
	}
#define WANT(member, names) \
	{ \
		offsetof(struct jvm_layout, member), false, names \
	}

static const struct {
	size_t offset;
	bool is_needed;
	const char *names;
} members[] = {
	NEED(major_version, "Abstract_VM_Version::_vm_major_version"),
	WANT(security_version, "Abstract_VM_Version::_vm_security_version"),
	NEED(list_length, "GrowableArrayBase::_len GenericGrowableArray::_len"),
	NEED(list_items, "GrowableArray<int>::_data"),

	WANT(heap.all, "CodeCache::_heaps"),
	WANT(heap.only, "CodeCache::_heap"),
	NEED(heap.memory, "CodeHeap::_memory"),
	NEED(heap.map, "CodeHeap::_segmap"),
	NEED(heap.segment_shift, "CodeHeap::_log2_segment_size"),
	NEED(heap.space_start, "VirtualSpace::_low_boundary"),
	NEED(heap.space_end, "VirtualSpace::_high_boundary"),
	NEED(heap.block_size, "HeapBlock"),
	NEED(heap.block_is_used, "HeapBlock::Header::_used"),

	NEED(blob.name, "CodeBlob::_name"),
	NEED(blob.size, "CodeBlob::_size"),
	NEED(blob.frame_words, "CodeBlob::_frame_size"),
	NEED(blob.frame_complete, "CodeBlob::_frame_complete_offset"),
	WANT(blob.code_begin, "CodeBlob::_code_begin"),
	WANT(blob.code_offset, "CodeBlob::_code_offset"),
	NEED(blob.data_offset, "CodeBlob::_data_offset"),
	WANT(blob.mutable_data, "CodeBlob::_mutable_data"),
	WANT(blob.mutable_size, "CodeBlob::_mutable_data_size"),
	WANT(blob.relocation_size, "CodeBlob::_relocation_size"),
	NEED(blob.oop_maps, "CodeBlob::_oop_maps"),
	NEED(blob.oop_map_count, "ImmutableOopMapSet::_count OopMapSet::_om_count"),

	NEED(nmethod.method, "nmethod::_method CompiledMethod::_method"),
	NEED(nmethod.compile_id, "nmethod::_compile_id"),
	NEED(nmethod.original_pc, "nmethod::_orig_pc_offset"),
	WANT(nmethod.metadata, "nmethod::_metadata_offset"),
	WANT(nmethod.immutable_data, "nmethod::_immutable_data"),
	WANT(nmethod.stubs, "nmethod::_stub_offset"),
	WANT(nmethod.scopes_begin, "CompiledMethod::_scopes_data_begin"),
	WANT(nmethod.scopes_offset, "nmethod::_scopes_data_offset"),
	NEED(nmethod.pcs, "nmethod::_scopes_pcs_offset"),
	NEED(nmethod.after_pcs, "nmethod::_dependencies_offset nmethod::_scopes_data_offset"),
	WANT(nmethod.deopt_begin, "CompiledMethod::_deopt_handler_begin"),
	WANT(nmethod.deopt_offset,
	     "nmethod::_deopt_handler_entry_offset nmethod::_deopt_handler_offset "
	     "nmethod::_deoptimize_offset"),
	WANT(nmethod.handle_deopt_begin, "CompiledMethod::_deopt_mh_handler_begin"),
	WANT(nmethod.handle_deopt_offset,
	     "nmethod::_deopt_mh_handler_offset nmethod::_deoptimize_mh_offset"),

	NEED(pc_desc.size, "PcDesc"),
	NEED(pc_desc.pc, "PcDesc::_pc_offset"),
	NEED(pc_desc.scope, "PcDesc::_scope_decode_offset"),

	NEED(interpreter.queue, "AbstractInterpreter::_code"),
	NEED(interpreter.buffer, "StubQueue::_stub_buffer"),
	NEED(interpreter.end, "StubQueue::_queue_end"),
	NEED(interpreter.codelet_size, "InterpreterCodelet::_size"),
	NEED(interpreter.codelet_name, "InterpreterCodelet::_description"),

	NEED(stub.call_return, "StubRoutines::_call_stub_return_address"),
	NEED(stub.wrapper_anchor, "JavaCallWrapper::_anchor"),
	NEED(stub.anchor_sp, "JavaFrameAnchor::_last_Java_sp"),

	NEED(method.constant, "Method::_constMethod"),
	NEED(method.header_size, "ConstMethod"),
	NEED(method.words, "ConstMethod::_constMethod_size"),
	NEED(method.flags, "ConstMethod::_flags._flags ConstMethod::_flags"),
	NEED(method.pool, "ConstMethod::_constants"),
	NEED(method.code_size, "ConstMethod::_code_size"),
	NEED(method.name, "ConstMethod::_name_index"),
	NEED(method.signature, "ConstMethod::_signature_index"),
	WANT(method.profile, "Method::_method_data"),
	WANT(method.profile_size, "MethodData::_size"),

	NEED(pool.header_size, "ConstantPool"),
	NEED(pool.length, "ConstantPool::_length"),
	NEED(pool.holder, "ConstantPool::_pool_holder"),
	WANT(pool.source_file, "ConstantPool::_source_file_name_index"),
	WANT(pool.classes, "ConstantPool::_resolved_klasses"),

	WANT(cache.of_pool, "ConstantPool::_cache"),
	WANT(cache.header_size, "ConstantPoolCache"),
	WANT(cache.methods, "ConstantPoolCache::_resolved_method_entries"),
	WANT(cache.entry_size, "ResolvedMethodEntry ConstantPoolCacheEntry"),
	WANT(cache.index, "ResolvedMethodEntry::_cpool_index ConstantPoolCacheEntry::_indices"),
	WANT(cache.first, "ConstantPoolCacheEntry::_f1"),
	WANT(cache.second, "ConstantPoolCacheEntry::_f2"),

	NEED(klass.name, "Klass::_name"),
	NEED(klass.pool, "InstanceKlass::_constants"),
	WANT(klass.source_file, "InstanceKlass::_source_file_name_index"),
	WANT(klass.methods, "InstanceKlass::_methods"),
	WANT(klass.super, "Klass::_super"),
	WANT(klass.interfaces, "Klass::_secondary_supers"),
	WANT(klass.subclass, "Klass::_subklass"),

	NEED(symbol.length, "Symbol::_length"),
	NEED(symbol.body, "Symbol::_body"),
};

static bool has_either(uint64_t one, uint64_t other)
{
	return one != VM_ABSENT || other != VM_ABSENT;
}

const char *jvm_layout_init(struct jvm_layout *layout, struct vmstructs *tables)
{
	for (size_t i = 0; i < ARRAY_SIZE(members); i++) {
		uint64_t value = vmstructs_find(tables, members[i].names);

		if (value == VM_ABSENT && members[i].is_needed)
			return members[i].names;
		memcpy((char *)layout + members[i].offset, &value, sizeof(value));
	}
	if (!has_either(layout->heap.all, layout->heap.only))
		return "CodeCache::_heaps";
	if (!has_either(layout->blob.code_begin, layout->blob.code_offset))
		return "CodeBlob::_code_offset";
	if (!has_either(layout->nmethod.metadata, layout->blob.mutable_data))
		return "CodeBlob::_mutable_data";
	if (!has_either(layout->nmethod.scopes_begin, layout->nmethod.scopes_offset))
		return "nmethod::_scopes_data_offset";
	return layout->pc_desc.size ? NULL : "PcDesc";
}
