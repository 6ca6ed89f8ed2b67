/*
 * objects.h: a few Java objects, read from the heap while the collector may be moving them. Each
 * step checks the class of what it finds.
 */
#pragma once

#include "runtime/hotspot/jvm.h"

struct heap_plan;

/** A field of one of the JDK's own classes. Set the names; the rest is learnt from an object. */
struct java_field {
	const char *class_name, *name;
	uint64_t klass;
	uint32_t offset;
};

/** How this JVM lays objects out. */
struct java_objects {
	bool has_narrow_references, has_narrow_classes, has_compact_headers;
	bool has_stale_references; /* ZGC updates a reference only when the program next loads it */
	bool has_shifted_colors;
	bool moves_concurrently; /* its collector moves objects outside of pauses */
	uint64_t reference_base, class_base;
	unsigned reference_shift, class_shift;
	uint64_t super_at, fields_at; /* in a class */
	uint64_t is_paused, collections; /* the addresses of these fields of the heap */
	struct java_field string_value, string_coder;
	struct buffer symbol, fields;
};

/** @objects must be all zeroes. */
void java_objects_init(struct java_objects *objects, struct jvm *jvm);
void java_objects_deinit(struct java_objects *objects);

/**
 * A number that changes with each GC; or 0 during a GC pause. A GC updates references before it
 * moves objects, so one may then point to another object of the right class.
 */
uint64_t java_objects_epoch(const struct java_objects *objects, struct jvm *jvm);

/** The object that the full-width reference at @address is to; or 0. */
uint64_t java_object_at(const struct java_objects *objects, struct jvm *jvm, uint64_t address);

/** Say in @plan where the heap is, and how its objects are laid out. */
void java_objects_plan(const struct java_objects *objects, struct jvm *jvm, struct heap_plan *plan);

/** The class of @object in @memory as its header has it, which may be compressed; or 0. */
uint64_t java_object_type(const struct java_objects *objects, const struct process_access *memory,
			  uint64_t object);

/** The object that the field at @address in @memory refers to; or 0. Not for ZGC. */
uint64_t java_reference_at(const struct java_objects *objects, const struct process_access *memory,
			   uint64_t address);

/** Where @object has @field; 0 if it is of another class. */
uint64_t java_object_field_address(struct java_objects *objects, struct jvm *jvm, uint64_t object,
				   struct java_field *field);

/** The object in such a field; or 0. */
uint64_t java_object_field(struct java_objects *objects, struct jvm *jvm, uint64_t object,
			   struct java_field *field);

/** The class called @name of the boot loader; or 0. It searches them all. */
uint64_t java_boot_class(struct java_objects *objects, struct jvm *jvm, const char *name);

/** The object in the static @field, whose ->klass is set; or 0. */
uint64_t java_static_field(struct java_objects *objects, struct jvm *jvm, struct java_field *field);

/** Where the elements of @array begin. */
uint64_t java_array_elements(const struct java_objects *objects, struct jvm *jvm, uint64_t array,
			     uint32_t *count_out);

/** Append the start of @string, a String or a char[], as UTF-8. */
bool java_object_text(struct java_objects *objects, struct jvm *jvm, uint64_t string,
		      struct buffer *out);
