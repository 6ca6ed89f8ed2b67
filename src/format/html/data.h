/* data.h: a profile as the JSON that viewer/profile.js describes and reads. */
#pragma once

#include "format/writer.h"

/** It holds every series of the profile that has samples; or, with a baseline, those two. */
void html_write_data(const struct view *view, struct buffer *out);

/** Only the sums of its series and baseline, as they are drawn. All text in it is packed. */
void html_write_sums(const struct view *view, struct buffer *out);
