/* descriptors.h: count the descriptors that a target has open. */
#pragma once

#include "base/fd.h"
#include "target/target.h"

struct descriptor_counts {
	uint64_t all, sockets;
	bool knows_sockets;
};

/** The target's list of descriptors, for fd_close_folder(); or NULL if we may not read it. */
DIR *descriptors_open(const struct target *target);

/** How many there are, by one system call; 0 before Linux 6.2. */
uint64_t descriptors_total(DIR *list);

/** Count @list anew. Sockets take a system call for each descriptor, so among very many they are
 * unknown. */
struct descriptor_counts descriptors_count(DIR *list);
