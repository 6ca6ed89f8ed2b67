/* naming.h: turn the stacks of addresses of a machine's processes into a profile's named stacks. */
#pragma once

#include "format/nettrace/universal/system.h"

/**
 * Name the stacks in @keys, each an idmap_pair() of a process's index and a version in its
 * ->stacks, under their processes' labels if @with_labels. The caller frees the array.
 * @threads has, for the first of them, one more than a thread that had the stack; or 0.
 */
uint32_t *universal_name_stacks(struct universal_system *system, const struct idmap *keys,
				const id_list *threads, bool with_labels, struct profile *profile);
