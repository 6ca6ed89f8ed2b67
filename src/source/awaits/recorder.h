/*
 * recorder.h: record the time that async methods and virtual threads wait, by looks from outside.
 */
#pragma once

#include "source/engine.h"

/** For an engine's ->fit. */
enum engine_fit awaits_fit(const struct subject *subject, const struct recording *recording);

/** As ->open of struct engine, for a subject that has its process. It takes over @memory_fd. */
MUST_CHECK struct error *awaits_open(const struct request *request, int memory_fd,
				     struct feed **feed_out);
