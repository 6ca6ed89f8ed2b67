#include "runtime/purposes.h"

#include "base/text.h"

#include <stdlib.h>

#define FIRST_WITH_MANAGED_MONITORS 10
#define THREADING "System.Threading."
#define CONCURRENT "java.util.concurrent."

/* A rule matches if the method starts with its prefix and has its word. The first counts. */
static const struct {
	const char *start, *word;
	enum purpose purpose;
} rules[] = {
	{ THREADING "ThreadPoolWorkQueue.", "Dispatch", PURPOSE_POOL },
	{ THREADING "Tasks.Task", ".InternalWait", PURPOSE_AWAIT },
	{ THREADING "Tasks.Task", ".SpinThenBlockingWait", PURPOSE_AWAIT },
	{ THREADING "Tasks.Task", ".WaitAllCore", PURPOSE_AWAIT },
	{ THREADING "Tasks.Task", ".WaitAnyCore", PURPOSE_AWAIT },
	{ THREADING "Monitor.", "Enter", PURPOSE_LOCK },
	{ THREADING "Lock.", "Enter", PURPOSE_LOCK },
	{ THREADING "ReaderWriterLock", "Enter", PURPOSE_LOCK },
	{ THREADING "Thread.", "Sleep", PURPOSE_SLEEP },
	{ THREADING "Thread.", "Join", PURPOSE_SLEEP },
	{ THREADING "Monitor.", "Wait", PURPOSE_SLEEP },
	{ THREADING "WaitHandle.", "Wait", PURPOSE_SLEEP },
	{ "AwareLock::", "Enter", PURPOSE_LOCK },
	{ "libcoreclr.so+", "", PURPOSE_RUNTIME },
	{ "[.NET runtime]", "", PURPOSE_RUNTIME },
	{ "System.Runtime.EH.", "", PURPOSE_THROW },
	{ "System.", "", PURPOSE_LIBRARY },
	{ "Interop.", "", PURPOSE_LIBRARY },
	{ "Interop+", "", PURPOSE_LIBRARY },
	{ "Internal.", "", PURPOSE_LIBRARY },
	{ "Microsoft.AspNetCore.", "", PURPOSE_LIBRARY },
	{ "Microsoft.Extensions.", "", PURPOSE_LIBRARY },
	{ "dynamicClass.", "", PURPOSE_LIBRARY },

	/* These pools' workers have the same frames while they wait for work. */
	{ CONCURRENT "ThreadPoolExecutor.runWorker", "", PURPOSE_POOL },
	{ CONCURRENT "ForkJoinPool.runWorker", "", PURPOSE_POOL },
	{ "org.apache.tomcat.util.threads.ThreadPoolExecutor.runWorker", "", PURPOSE_POOL },
	{ "org.eclipse.jetty.util.thread.QueuedThreadPool.runJob", "", PURPOSE_POOL },
	{ "io.netty.util.concurrent.SingleThreadEventExecutor", ".run", PURPOSE_POOL },
	{ CONCURRENT "FutureTask.awaitDone", "", PURPOSE_AWAIT },
	{ CONCURRENT "CompletableFuture.waitingGet", "", PURPOSE_AWAIT },
	{ CONCURRENT "CompletableFuture.timedGet", "", PURPOSE_AWAIT },
	{ "reactor.core.publisher.BlockingSingleSubscriber.blockingGet", "", PURPOSE_AWAIT },
	{ CONCURRENT "locks.Reentrant", ".lock", PURPOSE_LOCK },
	{ CONCURRENT "locks.StampedLock", ".acquire", PURPOSE_LOCK },
	{ "ObjectMonitor::", "enter", PURPOSE_LOCK },
	{ "libjvm.so+", "", PURPOSE_RUNTIME },
	{ "[JVM]", "", PURPOSE_RUNTIME },
	{ "java.lang.Thread.sleep", "", PURPOSE_SLEEP },
	{ "java.lang.Object.wait", "", PURPOSE_SLEEP },
	{ "java.lang.Throwable.fillInStackTrace", "", PURPOSE_THROW },
	{ "java.", "", PURPOSE_LIBRARY },
	{ "javax.", "", PURPOSE_LIBRARY },
	{ "jdk.", "", PURPOSE_LIBRARY },
	{ "sun.", "", PURPOSE_LIBRARY },
	{ "com.sun.", "", PURPOSE_LIBRARY },
	{ "reactor.core.", "", PURPOSE_LIBRARY },
};

bool runtime_names_lock_waits(const char *runtime)
{
	return runtime && text_starts_with(runtime, ".NET ") &&
	       strtoul(runtime + strlen(".NET "), NULL, 10) >= FIRST_WITH_MANAGED_MONITORS;
}

enum purpose runtime_purpose_of(const char *method)
{
	const char *end = strchrnul(method, '(');
	const char *mark = memchr(method, '!', (size_t)(end - method));

	method = mark ? mark + 1 : method;
	for (size_t i = 0; i < ARRAY_SIZE(rules); i++) {
		if (!text_starts_with(method, rules[i].start))
			continue;
		const char *word = strstr(method + strlen(rules[i].start), rules[i].word);

		if (word && word <= end)
			return rules[i].purpose;
	}
	return PURPOSE_APPLICATION;
}

bool runtime_is_finalizer_thread(const char *name)
{
	return !strcmp(name, ".NET Finalizer") || !strcmp(name, "Finalizer");
}

bool runtime_is_finalizer(const char *method)
{
	return text_ends_with(method, ".Finalize()") ||
	       text_starts_with(method, "java.lang.ref.Finalizer.runFinalizer");
}
