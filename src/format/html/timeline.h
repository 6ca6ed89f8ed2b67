/* timeline.h: what a page draws on its time axis beside the samples: GC pauses and metrics. */
#pragma once

#include "model/grid.h"

/** Write the members "start", "bucket", "duration", "pauses" and "metrics". */
void page_write_timeline(const struct profile *profile, const struct time_axis *axis,
			 struct buffer *out);
