/* names.h: a chunk's stacks, classes and threads as the profile has them, named on first use. */
#pragma once

#include "format/jfr/chunk.h"
#include "model/profile.h"

struct jfr_method {
	uint32_t name, module; /* strings of the profile */
	enum frame_kind kind;
	uint64_t constructs; /* the hash of its class's name if it is a constructor; else 0 */
	bool is_locking; /* part of how java.util.concurrent waits for a lock */
};

struct jfr_class {
	uint32_t frame; /* a label */
	uint64_t hash; /* of its name */
	bool is_lock; /* one of java.util.concurrent */
};

struct jfr_frame {
	uint32_t method, frame;
};

#define JFR_FRAME_CACHE_BITS 12

/** A frame, and the bytes that it is stored as. */
struct jfr_cached_frame {
	uint64_t low, high;
	struct jfr_frame frame;
	uint32_t size; /* of the bytes; 0 if the entry is free */
};

/** Set the first two members. */
struct jfr_names {
	struct profile *profile;
	struct jfr_chunk *chunk;

	/* For the whole trace. */
	struct idmap method_index, frame_index, class_index;
	VEC(struct jfr_method) methods;
	id_list frames;
	VEC(struct jfr_class) classes;
	bool lacks_stacks;
	uint32_t virtual_thread; /* the one that stands for all, plus one; 0 before the first */
	size_t carriers; /* the most that a chunk has named; see jfr_names_count_carriers() */

	/*
	 * Of earlier chunks, by key. They are in a tree apart, since the profile's may be emptied.
	 */
	struct idmap kept_index;
	id_list kept, kept_frames;
	struct stacks kept_tree;

	/* For the chunk at hand. */
	struct jfr_type *stack_type, *method_type, *class_type, *thread_type, *frame_kind_type;
	const struct jfr_type *group_type;
	const struct jfr_type *frame_type; /* NULL if stacks are not as we know them */
	struct {
		uint8_t is_cut, frames, method, line, kind;
	} at;
	bool has_c_frames; /* as async-profiler's stacks do */
	struct idmap trimmed_index;
	id_list trimmed;
	struct jfr_cached_frame
		frame_cache[1 << JFR_FRAME_CACHE_BITS]; /* the latest with each hash */

	VEC(struct jfr_frame) walk;
	struct buffer texts[3], storage;
};

void jfr_names_deinit(struct jfr_names *names);

/** Call when the chunk has been surveyed. */
void jfr_names_begin_chunk(struct jfr_names *names);

/** Name all stacks in the order in which they are stored, which suits a chunk that is on file. */
void jfr_names_prepare_stacks(struct jfr_names *names);

/**
 * Keep the chunk's stacks for jfr_monitor_stack(). A JVM stores the stack of a wait for a monitor
 * when the wait begins, and its event when it ends, which may be chunks later.
 */
void jfr_names_keep_stacks(struct jfr_names *names);

/** As jfr_stack(), but it may be one that was kept. */
uint32_t jfr_monitor_stack(struct jfr_names *names, uint64_t key);

uint32_t jfr_name_stack(struct jfr_names *names, struct jfr_constant *stack, uint64_t key);
uint32_t jfr_name_thread(struct jfr_names *names, struct jfr_constant *constant);

/** The stack of @key. It is never empty: a label stands for one that is missing. */
static ALWAYS_INLINE uint32_t jfr_stack(struct jfr_names *names, uint64_t key)
{
	struct jfr_constant *stack = jfr_constant(names->stack_type, key);

	return LIKELY(stack && stack->memo) ? stack->memo - 1 : jfr_name_stack(names, stack, key);
}

/** The thread of @key. Virtual threads are all one, since there may be millions. */
static ALWAYS_INLINE uint32_t jfr_thread(struct jfr_names *names, uint64_t key)
{
	struct jfr_constant *thread = jfr_constant(names->thread_type, key);

	return LIKELY(thread && thread->memo) ? thread->memo - 1 : jfr_name_thread(names, thread);
}

/** The name of the thread of @key, a virtual one's too, until the next call; or NULL. */
const char *jfr_thread_name(struct jfr_names *names, uint64_t key);

/** Whether the thread of @key is one of those on which the JDK runs virtual threads. */
bool jfr_thread_is_carrier(struct jfr_names *names, uint64_t key);

/** Raise ->carriers to the number that the chunk names. */
void jfr_names_count_carriers(struct jfr_names *names);

/** The index of the field that tells whose event one of @type is. */
static inline uint8_t jfr_thread_field(const struct jfr_type *type)
{
	uint8_t sampled = jfr_field_index(type, "sampledThread");

	return sampled == JFR_NAMED_FIELDS ? jfr_field_index(type, "eventThread") : sampled;
}

/** The class of @key, which lasts until the next call; or NULL. */
const struct jfr_class *jfr_class(struct jfr_names *names, uint64_t key);

/** The readable name of the method of @key; or NULL. */
const char *jfr_method_name(struct jfr_names *names, uint64_t key);

enum jfr_trim {
	JFR_TRIM_PARK, /* the insides of a lock */
	JFR_TRIM_ERROR, /* the constructors of the class, and of those above it */
	JFR_TRIM_EXCEPTION, /* the same; but STACK_DROPPED for an event that repeats another */
};

/** The stack of @key in an event about @class_key, ending at the code that caused the event. */
uint32_t jfr_trimmed_stack(struct jfr_names *names, uint64_t key, uint64_t class_key,
			   enum jfr_trim trim);
