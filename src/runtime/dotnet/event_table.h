/* event_table.h: the layouts of the runtime's own events. */
#pragma once

#include "base/util.h"

struct runtime_event {
	uint32_t id;
	const char *name; /* in the manifest, less its _V suffix */
	const char *alias; /* in TraceEvent, and so in dotnet-trace's flags; or NULL */

	/*
	 * Words, each a type letter and a name: b, w, u, q for unsigned integers of 1, 2, 4 and 8
	 * bytes; i, l for signed ones of 4 and 8; d double, t bool, p pointer, g GUID, s string,
	 * a UTF-8 string, x raw byte. C alone is wClrInstanceID. The type { is a struct, which the
	 * word } ends. [Count] after a name makes an array as long as that earlier field says.
	 */
	const char *fields;
};

struct runtime_provider {
	const char *name, *lttng_name;
	const struct runtime_event *events;
	size_t count;
};

/** The runtime provider comes first, and a zeroed entry last. */
extern const struct runtime_provider runtime_providers[];

/** The events whose version 0 is not the start of the later ones; then a zeroed entry. */
extern const struct runtime_event runtime_first_versions[];
