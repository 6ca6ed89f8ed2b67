/* dotnet.h: the records and the stackless samples in the LTTng events of CoreCLR and Mono. */
#pragma once

#include "runtime/dotnet_trace/occurrences.h"
#include "runtime/dotnet_trace/records.h"

/** All zeroes is one that does nothing. */
struct ctf_dotnet {
	struct dotnet_records *records;
	struct occurrences occurrences;
	struct buffer payload;
};

/** It does nothing unless @profile has ->records. */
void ctf_dotnet_init(struct ctf_dotnet *d, struct profile *profile, uint32_t pointer_size);
void ctf_dotnet_deinit(struct ctf_dotnet *d);

/** Take an event that has a role. They come in order of time. */
void ctf_dotnet_take(struct ctf_dotnet *d, struct event event);
void ctf_dotnet_finish(struct ctf_dotnet *d);
