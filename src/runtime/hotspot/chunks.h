/*
 * chunks.h: the frames that a virtual thread keeps on the heap.
 *
 * When it yields, its frames move to a stack chunk; they come back a few at a time, as it returns
 * to them. The next yield overwrites the chunk, so only a copy made with the sample can be trusted.
 */
#pragma once

#include "runtime/hotspot/interpreter.h"
#include "runtime/hotspot/objects.h"

/** All zeroes is a new one. */
struct stack_chunks {
	struct heap_plan *plan; /* NULL unless objects can be copied with samples */
	bool is_set_up, is_unreadable;
	struct java_objects objects;
	struct java_field tail, parent, size, sp, bottom, argsize;
	uint64_t continuation_class, chunk_class; /* as java_object_type() gives them */
	uint32_t stack_at; /* in a chunk */
};

void stack_chunks_deinit(struct stack_chunks *chunks);

/** Whether the JVM's collector leaves chunks in place outside of its pauses. Ask this first. */
bool stack_chunks_can_read(struct stack_chunks *chunks, struct jvm *jvm);

/** Learn the layouts from a live @continuation that has a chunk, unless they are known. */
bool stack_chunks_learn(struct stack_chunks *chunks, struct jvm *jvm, uint64_t continuation);

/** Push the frames in the chunks of @continuation in @memory. Returns whether those were all. */
bool stack_chunks_push_all(const struct stack_chunks *chunks, struct code_sites *sites,
			   struct walk *walk, const struct process_access *memory,
			   uint64_t continuation);

/**
 * Push the frames that lie beyond the return barrier at @at. Returns whether those were all. The
 * first call fills the plan, so the samples until then have none.
 */
bool stack_chunks_push(struct stack_chunks *chunks, struct code_sites *sites, struct walk *walk,
		       const struct position *at);
