/* threads.h: the names that Java gives its threads. The kernel has 15 bytes of them, or none. */
#pragma once

#include "runtime/hotspot/objects.h"

/** All zeroes is a new one. */
struct java_threads {
	bool is_set_up;
	struct java_objects objects;
	uint64_t living; /* the address of their number */
	uint64_t first, next_at; /* a linked list, until JDK 12 */
	uint64_t list, count_at, items_at;
	uint64_t os_thread_at, tid_at, object_at;
	bool object_is_handle;
	struct java_field name_field, address_field;

	struct idmap tids;
	VEC(struct java_thread) known;
	struct buffer name;
};

void java_threads_deinit(struct java_threads *threads);

/**
 * Call @visit with each JavaThread, newest first, until it returns true. Returns that thread, or 0.
 * In JDK 10 to 12, which keep two lists, a thread may come twice.
 */
uint64_t java_threads_each(struct java_threads *threads, struct jvm *jvm,
			   bool (*visit)(void *context, uint64_t thread, uint32_t tid),
			   void *context);

/**
 * The name of thread @tid, which lasts until the next call; NULL if it is not Java's. It is read
 * again only now and then.
 */
const char *java_threads_name(struct java_threads *threads, struct jvm *jvm, uint32_t tid,
			      const char *kernel_name);
