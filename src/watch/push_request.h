/* push_request.h: a profile with its labels, as a spool holds it and as Pyroscope takes it. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "model/kind.h"

void push_request_encode(struct buffer *request, const struct buffer *labels, enum sample_kind kind,
			 const struct buffer *pprof);

/** Append the same profile to @out as an OTLP export request. */
MUST_CHECK struct error *push_request_to_otlp(const struct buffer *request, struct buffer *out);
