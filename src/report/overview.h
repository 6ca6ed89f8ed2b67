/* overview.h: what is in a trace, for 'sideflame info'. */
#pragma once

#include "base/buffer.h"
#include "model/facts.h"

void overview_print_table(struct buffer *out, const struct profile *profile,
			  const struct facts *facts);
void overview_print_json(struct buffer *out, const struct profile *profile);
