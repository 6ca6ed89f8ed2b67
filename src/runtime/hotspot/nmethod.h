/* nmethod.h: what a compiled method records of its own code. */
#pragma once

#include "runtime/hotspot/blobs.h"

/** A method that is running at some address, by itself or inlined into the next. */
struct scope {
	uint64_t method;
	int32_t bci;
};

#define MAX_SCOPES 256

/** The Method that was compiled. */
uint64_t nmethod_method(struct jvm *jvm, const struct blob *blob);

/**
 * The first record for @address or beyond, as an offset for nmethod_scopes(); or 0. Records are for
 * the ends of instructions, and there is one for exactly each return from a call to Java.
 */
uint32_t nmethod_find_record(struct jvm *jvm, const struct blob *blob, uint64_t address,
			     bool *is_exact_out);

/** All records in turn, each with its offset in the code. */
size_t nmethod_record_count(struct jvm *jvm, const struct blob *blob);
uint32_t nmethod_record(struct jvm *jvm, const struct blob *blob, size_t index,
			int32_t *offset_out);

/** Where its own instructions end, and stubs and data follow. */
uint64_t nmethod_code_end(struct jvm *jvm, const struct blob *blob);

/** The array of the Methods and classes that it refers to or depends on. */
uint64_t nmethod_metadata(struct jvm *jvm, const struct blob *blob);
size_t nmethod_metadata_count(struct jvm *jvm, const struct blob *blob);

/** Decode a @record, innermost scope first. Returns how many there are; 0 if it makes no sense. */
size_t nmethod_scopes(struct jvm *jvm, const struct blob *blob, uint32_t record,
		      struct scope scopes_out[MAX_SCOPES]);

/** Whether there are records for more than its safepoints, as DebugNonSafepoints gives. */
bool nmethod_has_detail(struct jvm *jvm, const struct blob *blob);

/** Whether the JVM puts @address in the place of a return address, to throw the code away. */
bool nmethod_is_deopt_handler(struct jvm *jvm, const struct blob *blob, uint64_t address);

/** Where in the frame the true return address is kept then. */
uint32_t nmethod_original_pc_offset(struct jvm *jvm, const struct blob *blob);

/** Where the prologue ends; 0 if that is not recorded. */
uint64_t nmethod_body(struct jvm *jvm, const struct blob *blob);
