/* java_calls.h: what a Java thread's read, write or wait is for, by the libraries in its stack. */
#pragma once

#include "model/profile.h"
#include "model/requests.h"

struct java_call {
	enum call_kind kind; /* CALL_KINDS if it is no outgoing call */
	const char *target; /* static; of a wait, since the event has none */
};

/** For a read or write of a socket at the profile's @stack. */
struct java_call java_call_of_socket(const struct profile *profile, uint32_t stack);

/** For a thread that was parked there. */
struct java_call java_call_of_park(const struct profile *profile, uint32_t stack);
