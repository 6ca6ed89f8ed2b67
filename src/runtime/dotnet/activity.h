/* activity.h: what a thread is probably doing when a method is its innermost managed frame. */
#pragma once

#include "runtime/dotnet/csharp.h"

/* Each comment says what a sample outside managed code means there. */
enum dotnet_activity {
	ACTIVITY_APPLICATION, /* anything: the application's own native calls are unknown to us */
	ACTIVITY_LIBRARY, /* work, unless it stays there: most of the framework's waits are listed
			   */
	ACTIVITY_COMPUTATION, /* work, however long it takes */
	ACTIVITY_SYNCHRONIZATION, /* a wait; in managed code, though, it was spinning */
	ACTIVITY_WAIT, /* a wait; in managed code it had only just woken, and the sampler held it */
	ACTIVITY_IO, /* work or a wait, depending on the descriptor */
	ACTIVITY_SAFEPOINT, /* it was running its caller, and stopped here for the sampler */
};

enum dotnet_activity dotnet_activity_of(const struct dotnet_method_name *method);

/** Whether @method belongs to the parts of the framework that wrap the system's calls. */
bool dotnet_wraps_native_code(const struct dotnet_method_name *method);

/** Whether a thread whose outermost frame is @method is starting or stopping a session. */
bool dotnet_serves_session(const struct dotnet_method_name *method);
