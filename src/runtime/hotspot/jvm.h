/* jvm.h: one running HotSpot JVM as it is seen from outside, and what all its readers share. */
#pragma once

#include "base/cursor.h"
#include "runtime/hotspot/layout.h"

#define JVM_COLLECTORS 3

/** Set ->memory.process and zero the rest. */
struct jvm {
	struct jvm_memory memory;
	struct vmstructs tables;
	struct jvm_layout layout;
	uint64_t first_try_ns; /* at reading the tables */
	uint32_t version; /* of the JDK: 8, 11... */

	uint64_t unload_counter; /* its address; 0 with -XX:-UsePerfData */
	uint64_t collection_counter; /* used instead, once a class is seen to have been unloaded */
	uint32_t unloads;
	uint64_t unload_seen_ns; /* no class is known to have been unloaded after this */

	uint64_t gc_start_counters[JVM_COLLECTORS]; /* their addresses; 0 for those that it lacks */
	uint64_t started_ns; /* the JVM's clock was zero no later than this; 0 until a GC is seen */
};

struct clr_image;

enum jvm_state { JVM_READY, JVM_STARTING, JVM_UNREADABLE };

/** Learn the layout. If that cannot be done, *@problem_out is a heap string that says why. */
enum jvm_state jvm_open(struct jvm *jvm, const struct loaded_binary *libjvm, char **problem_out);

/** The same, in the memory of @image, whose file is libjvm. *@problem_out may stay unset. */
enum jvm_state jvm_open_image(struct jvm *jvm, const struct clr_image *image, char **problem_out);
void jvm_deinit(struct jvm *jvm);

/** Forget what was read. */
void jvm_refresh(struct jvm *jvm);

/** Make sure that what is read next is no older than @time_ns. */
static inline void jvm_catch_up(struct jvm *jvm, uint64_t time_ns)
{
	if (time_ns > jvm->memory.since_ns)
		jvm_refresh(jvm);
}

/** The address of a field of the CollectedHeap; 0, which reads as 0, if this JVM lacks it. */
uint64_t jvm_heap_field(struct jvm *jvm, const char *names);

/** Record that a known method has been unloaded. */
void jvm_note_unload(struct jvm *jvm);

/** Bring ->unload_seen_ns up to this instant. */
void jvm_check_unloads(struct jvm *jvm);

/**
 * Whether all code and classes that were on a stack at @time_ns are sure to be there still. From
 * JDK 20 on, only a GC that begins later can free them.
 */
bool jvm_has_freed_nothing_since(struct jvm *jvm, uint64_t time_ns);

/** Whether @address is that of a class, but not of an array: its constant pool leads back to it. */
bool jvm_is_class(struct jvm *jvm, uint64_t address);

/** The class of the Method at @address; 0 if there is no method. */
uint64_t jvm_method_class(struct jvm *jvm, uint64_t address);

/** Replace the contents of @out with the text of the Symbol at @address, which is not empty. */
bool jvm_symbol(struct jvm *jvm, uint64_t address, struct buffer *out);

/** The same for the Symbol that is entry @index of the ConstantPool at @pool. */
bool jvm_pool_symbol(struct jvm *jvm, uint64_t pool, uint32_t index, struct buffer *out);

/** An integer in the UNSIGNED5 encoding of HotSpot's compressed streams. */
uint32_t jvm_unsigned5(const struct jvm *jvm, struct cursor *c);
