/* feeds.h: when a sampler wakes, and how it waits for what the runtimes have to tell it. */
#pragma once

#include "source/sampling/sampler.h"

/** Take what has arrived. Returns the state of the code feed that is furthest behind. */
enum feed_state feeds_advance(struct sampler *s);

/** Wait until all feeds and companions are in the state @wanted, or for an interrupt. */
void feeds_await(struct sampler *s, enum feed_state wanted);

/** After each batch of samples. If the runtime @tells_of_code, new code is no reason to hurry. */
void feeds_note_changes(struct sampler *s, uint64_t now_ns, bool tells_of_code);
