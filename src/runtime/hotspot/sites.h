/* sites.h: all that a walk needs of one address in generated code, worked out once. */
#pragma once

#include "runtime/hotspot/blobs.h"
#include "runtime/hotspot/inlining.h"
#include "runtime/hotspot/methods.h"
#include "runtime/hotspot/shape.h"

struct code_site {
	uint64_t address;
	uint64_t call_target; /* of the call that returns here, if the instructions say */
	uint32_t blob, blob_serial;
	uint32_t record; /* see nmethod_find_record() */
	uint32_t first_frame; /* in ->frames */
	uint16_t frame_count; /* 0 until it is named for good */
	uint8_t shape; /* an enum shape, where the thread was interrupted */
	uint8_t pushed; /* bytes that are on the stack besides a full frame, as far as is known */
	bool is_interrupted : 1;
	bool is_exact : 1; /* a safepoint, such as the return from a call to Java */
	bool follows_call : 1;
	bool is_deopt_handler : 1;
	bool is_barrier : 1; /* see shape_is_return_barrier() */
	bool is_vague : 1; /* its first frame lists the methods that it may be in */
};

/** Set up ->jvm and ->blobs; the rest is zeroes. */
struct code_sites {
	struct jvm jvm;
	struct blobs blobs;
	struct java_methods methods;
	struct inlining inlining;

	struct idmap by_address;
	VEC(struct code_site) list;
	id_list frames;
};

void code_sites_deinit(struct code_sites *sites);

/** Between walks: start afresh if the caches have grown large. */
void code_sites_trim(struct code_sites *sites);

/** Look up @address, which is a return address unless @is_interrupted. */
bool code_site_at(struct code_sites *sites, struct walk *walk, uint64_t address,
		  bool is_interrupted, struct code_site *site_out);

/** It lasts until the next look-up. */
static inline const struct blob *code_site_blob(const struct code_sites *sites,
						const struct code_site *site)
{
	return &sites->blobs.list.items[site->blob];
}

/** Push the Java frames at @site, which is in a compiled or a native method, and update it. */
void code_site_push_frames(struct code_sites *sites, struct walk *walk, struct code_site *site);

/** Push @method, or a frame that says that it is not known. @method may be NULL. */
bool code_sites_push_method(struct code_sites *sites, struct walk *walk,
			    const struct java_method *method, int32_t bci, enum execution how);
