/*
 * layout.h: where one JVM keeps what a walk needs. Each member is an offset, the address of a
 * static field, or a size; an optional one may be VM_ABSENT.
 */
#pragma once

#include "protocol/jvm/vmstructs.h"

struct jvm_layout {
	uint64_t major_version, security_version;
	uint64_t list_length, list_items; /* GrowableArray */

	struct {
		uint64_t all, only, memory, map, segment_shift;
		uint64_t space_start, space_end;
		uint64_t block_size, block_is_used;
	} heap;
	struct {
		uint64_t name, size, frame_words, frame_complete, code_begin, code_offset;
		uint64_t data_offset, mutable_data, mutable_size, relocation_size;
		uint64_t oop_maps, oop_map_count;
	} blob;
	struct {
		uint64_t method, compile_id, original_pc, metadata, immutable_data, stubs;
		uint64_t scopes_begin, scopes_offset, pcs, after_pcs;
		uint64_t deopt_begin, deopt_offset, handle_deopt_begin, handle_deopt_offset;
	} nmethod;
	struct {
		uint64_t size, pc, scope;
	} pc_desc;
	struct {
		uint64_t queue, buffer, end, codelet_size, codelet_name;
	} interpreter;
	struct {
		uint64_t call_return, wrapper_anchor, anchor_sp;
	} stub;
	struct {
		uint64_t constant, header_size, words, flags, pool, code_size, name, signature;
		uint64_t profile, profile_size;
	} method;
	struct {
		uint64_t header_size, length, holder, source_file, classes;
	} pool;
	struct {
		uint64_t of_pool, header_size, methods, entry_size, index, first, second;
	} cache; /* of what a pool's calls were resolved to */
	struct {
		uint64_t name, pool, source_file, methods, super, interfaces, subclass;
	} klass;
	struct {
		uint64_t length, body;
	} symbol;
};

/** Fill @layout in. Returns NULL, or the name of something essential that the tables lack. */
const char *jvm_layout_init(struct jvm_layout *layout, struct vmstructs *tables);
