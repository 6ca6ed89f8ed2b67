/* purposes.h: what the methods of .NET's and Java's libraries are for. */
#pragma once

#include "model/sites.h"

/** A purpose_finder. It takes readable names and raw ones. */
enum purpose runtime_purpose_of(const char *method);
