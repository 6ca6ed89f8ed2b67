#include "runtime/dotnet/activity.h"

#include "base/text.h"

/*
 * A rule matches if the method's type starts with the rule's, and its name has one of the words, if
 * there are any. The first match counts.
 */
static const struct {
	const char *type, *words;
	enum dotnet_activity activity;
} rules[] = {
	{ "System.Threading.Thread", "PollGC", ACTIVITY_SAFEPOINT },
	{ "System.Threading.Thread", "Sleep Join", ACTIVITY_WAIT },
	{ "System.Threading.Thread", "Start", ACTIVITY_SYNCHRONIZATION },
	{ "System.Threading.Monitor", "Wait", ACTIVITY_WAIT },
	{ "System.Threading.WaitHandle", "Wait", ACTIVITY_WAIT },
	{ "System.Threading.WaitSubsystem+ThreadWaitInfo", "Wait Sleep", ACTIVITY_WAIT },
	{ "System.Threading.LowLevelLifoSemaphore", "WaitNative WaitCore WaitForSignal Block",
	  ACTIVITY_WAIT },
	{ "System.Threading.LowLevelThreadBlocker", "Wait", ACTIVITY_WAIT },
	{ "System.Threading.LowLevelMonitor", "Wait", ACTIVITY_WAIT },
	{ "System.Threading.PortableThreadPool+", "ThreadStart Poll", ACTIVITY_SYNCHRONIZATION },
	{ "System.Threading.", "Wait Sleep Join Enter Yield Acquire SpinOnce TimerThread",
	  ACTIVITY_SYNCHRONIZATION },
	{ "System.Runtime.__Finalizer", "ProcessFinalizers", ACTIVITY_WAIT }, /* NativeAOT's */
	{ "System.GC", "Wait", ACTIVITY_WAIT },
	{ "System.Collections.Concurrent.BlockingCollection", "Take Add",
	  ACTIVITY_SYNCHRONIZATION },
	{ "System.Diagnostics.Tracing.", "Wait PollForValues", ACTIVITY_WAIT },
	{ "System.Diagnostics.Process", "Wait", ACTIVITY_WAIT },
	{ "System.Net.Sockets.SocketAsyncEngine", "EventLoop", ACTIVITY_SYNCHRONIZATION },
	{ "System.IO.StdInReader", "Read", ACTIVITY_WAIT },
	{ "System.ConsolePal", "Read", ACTIVITY_WAIT },
	{ "System.IO.FileSystemWatcher", "ReadEvent ProcessEvents WatchForFileSystemEvents",
	  ACTIVITY_WAIT },
	{ "Interop+",
	  "Wait Sleep Poll Select select Stdin ReadConsole LowLevelMonitor_Acquire SchedYield "
	  "GetQueuedCompletionStatus ReadEvents ConnectNamedPipe GetMessage RunLoop",
	  ACTIVITY_WAIT },
	{ "Interop+Sys", "Read Receive Accept Connect FSync FLock GetHostEntry GetNameInfo",
	  ACTIVITY_IO },
	{ "Interop+Kernel32", "ReadFile FlushFileBuffers GetOverlappedResult", ACTIVITY_IO },
	{ "Interop+Winsock", "recv Recv accept Connect GetAddrInfo", ACTIVITY_IO },
	{ "System.Net.Sockets.", "Receive Accept Connect Poll Select", ACTIVITY_IO },
	{ "System.Net.NameResolutionPal", "Get", ACTIVITY_IO },
	{ "System.IO.Pipes.", "Read WaitForConnection", ACTIVITY_IO },
	{ "System.IO.RandomAccess", "Read", ACTIVITY_IO },
	{ "System.IO.FileStream", "Read", ACTIVITY_IO },
	{ "System.IO.Compression.", "", ACTIVITY_COMPUTATION },
	{ "Interop+ZLib", "", ACTIVITY_COMPUTATION },
	{ "Interop+Brotli", "", ACTIVITY_COMPUTATION },
	{ "Interop+Zstd", "", ACTIVITY_COMPUTATION },
	{ "System.Security.Cryptography.", "", ACTIVITY_COMPUTATION },
	{ "Interop+Crypto", "", ACTIVITY_COMPUTATION },
	{ "Interop+BCrypt", "", ACTIVITY_COMPUTATION },
	{ "Interop+NCrypt", "", ACTIVITY_COMPUTATION },
	{ "Interop+AppleCrypto", "", ACTIVITY_COMPUTATION },
	{ "Interop+Ssl", "", ACTIVITY_COMPUTATION },
	{ "System.Globalization.", "", ACTIVITY_COMPUTATION },
	{ "Interop+Globalization", "", ACTIVITY_COMPUTATION },
	{ "System.Numerics.", "", ACTIVITY_COMPUTATION },
	{ "System.Text.", "", ACTIVITY_COMPUTATION },
	{ "System.Buffer", "", ACTIVITY_COMPUTATION },
	{ "System.SpanHelpers", "", ACTIVITY_COMPUTATION },
	{ "System.Array", "", ACTIVITY_COMPUTATION },
	{ "System.GC", "", ACTIVITY_COMPUTATION },
};

static bool has_a_word(const char *name, const char *words)
{
	for (struct slice rest = slice_of(words); rest.size;) {
		struct slice word = slice_split(&rest, ' ');

		if (memmem(name, strlen(name), word.text, word.size))
			return true;
	}
	return !*words;
}

enum dotnet_activity dotnet_activity_of(const struct dotnet_method_name *method)
{
	static const char *const libraries[] = {
		"System.",
		"Interop+",
		"Internal.",
		"Microsoft.AspNetCore.",
		"Microsoft.Extensions.",
		"Microsoft.Win32.",
	};

	for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
		if (text_starts_with(method->type, rules[i].type) &&
		    has_a_word(method->name, rules[i].words))
			return rules[i].activity;
	for (size_t i = 0; i < ARRAY_SIZE(libraries); i++)
		if (text_starts_with(method->type, libraries[i]))
			return ACTIVITY_LIBRARY;
	return ACTIVITY_APPLICATION;
}

bool dotnet_serves_session(const struct dotnet_method_name *method)
{
	return text_starts_with(method->type, "System.Diagnostics.Tracing.Event") &&
	       strstr(method->type, "Provider") && strstr(method->name, "Callback");
}

bool dotnet_wraps_native_code(const struct dotnet_method_name *method)
{
	static const char *const wrappers[] = {
		"Interop+",
		"System.Net.",
		"System.IO.",
		"System.Security.Cryptography.",
		"System.ConsolePal",
		"System.Diagnostics.Process",
		"Microsoft.Win32.SafeHandles.",
	};

	for (size_t i = 0; i < ARRAY_SIZE(wrappers); i++)
		if (text_starts_with(method->type, wrappers[i]))
			return true;
	return false;
}
