/* records.h: what the runtime's events say of collections, compilations, waits and its pool. */
#pragma once

#include "model/event.h"
#include "model/profile.h"

struct dotnet_records;

/** NULL unless @profile has ->records. The other functions accept that. */
struct dotnet_records *dotnet_records_create(struct profile *profile);
void dotnet_records_destroy(struct dotnet_records *r);

/** Take an event that has a role. Those of one thread come in order of time. */
void dotnet_records_take(struct dotnet_records *r, const struct event *event);

/** No event before @time_ns is still to come. */
void dotnet_records_settle(struct dotnet_records *r, uint64_t time_ns);

/** Call it when the profile's info has its samples and its engine. */
void dotnet_records_finish(struct dotnet_records *r);
