/* stubs.h: names for the code that the JVM generates for its own use. */
#pragma once

#include "runtime/hotspot/sites.h"

/** Set ->libjvm; the rest is zeroes. */
struct stub_names {
	const struct loaded_binary *libjvm;
	bool has_sought_list;
	uint64_t list, newest; /* where the JVM's list of routines starts, and what was there */
	VEC(struct routine) routines;

	struct idmap by_place;
	id_list frames;
};

void stub_names_deinit(struct stub_names *names);

/** Push the frame at @site, which is in a stub. */
void stub_names_push(struct stub_names *names, struct code_sites *sites, struct walk *walk,
		     const struct code_site *site);
