#include "runtime/known_code.h"

#include "base/text.h"
#include "runtime/purposes.h"

#include <ctype.h>

/* Each list is of prefixes, with spaces between them. */

static const char platform[] =
	"System. Interop. Interop+ Internal. Microsoft.Win32. Microsoft.CSharp. Microsoft.FSharp. "
	"Microsoft.VisualBasic. dynamicClass. Mono. mscorlib. "
	"java. javax. jdk. sun. com.sun. kotlin. scala. clojure. groovy.";

static const char packages[] =
	"Microsoft. Windows. Azure. Amazon. Google. Grpc. Newtonsoft. Npgsql. MySql. MySqlConnector. "
	"Oracle. SQLitePCL. Dapper. NHibernate. MongoDB. StackExchange. Pipelines.Sockets. RabbitMQ. "
	"Confluent. MassTransit. MediatR. AutoMapper. FluentValidation. Autofac. Castle. Polly. "
	"Serilog. NLog. log4net. OpenTelemetry. Prometheus. Datadog. Sentry. Swashbuckle. Hangfire. "
	"Quartz. Orleans. Akka. Yarp. MessagePack. ProtoBuf. SixLabors. NuGet. Roslyn. Xunit. NUnit. "
	"BenchmarkDotNet. "
	"jakarta. kotlinx. akka. reactor. feign. okhttp3. okio. retrofit2. graphql. oracle. redis. "
	"org.apache. org.springframework. org.hibernate. org.eclipse. org.jboss. org.wildfly. "
	"org.xnio. org.glassfish. org.codehaus. org.sonatype. org.fusesource. org.gradle. org.junit. org.slf4j. org.postgresql. "
	"org.mariadb. org.h2. org.sqlite. org.jooq. org.mybatis. org.bson. org.yaml. org.json. "
	"org.aspectj. org.objectweb. org.bouncycastle. org.thymeleaf. org.quartz. org.jetbrains. "
	"org.openjdk. org.graalvm. org.w3c. org.xml. io.netty. io.grpc. io.vertx. io.undertow. "
	"io.quarkus. io.smallrye. io.micronaut. io.helidon. io.ktor. io.dropwizard. io.lettuce. "
	"io.micrometer. io.opentelemetry. io.prometheus. io.reactivex. com.google. com.fasterxml. "
	"tools.jackson. com.zaxxer. com.mysql. com.mongodb. com.microsoft. com.azure. com.amazonaws. "
	"software.amazon. com.rabbitmq. com.github.benmanes. ch.qos. net.bytebuddy. net.sf. datadog.";

/* Code that a framework generates from the application's own. */
static const char generated_applications[] = "org.apache.jsp.";

static const char top_level_domains[] = "com. org. net. io. dev. edu. gov. info. biz.";

/* Those under which the next word names the project. */
static const char shared_domains[] =
	"com.github. io.github. com.gitlab. org.apache. org.eclipse. com.sun. net.sf. uk.co. au.com.";

static const char runtime_modules[] =
	"libcoreclr.so libhostfxr.so libhostpolicy.so libjvm.so libjli.so libmonosgen mono-sgen";

static const char runtime_functions[] = "WKS:: SVR:: Rhp [.NET\truntime] [JVM] [allocation] "
					"[type\tloader] [runtime\tstub]";

static const char gc_functions[] =
	"[GC] WKS::GCHeap::GarbageCollect SVR::GCHeap::GarbageCollect WKS::gc_heap::garbage_collect "
	"SVR::gc_heap::gc_thread_ WKS::gc_heap::bgc_thread_ SVR::gc_heap::bgc_thread_ "
	"ConcurrentGCThread::run WorkerThread::run GangWorker:: GCTaskThread::run VM_G1 VM_GenCollect "
	"VM_Serial VM_Parallel VM_Z VM_Shenandoah VM_CMS sgen_perform_collection";

static const char jit_functions[] = "[JIT] CompileBroker:: mono_jit_compile_method";

static const char waits[] =
	"schedule futex __futex pthread_cond_ sem_wait sem_timedwait poll ppoll __poll epoll_ select "
	"accept read open nanosleep clock_nanosleep sigwait syscall "
	"System.Threading.LowLevelMonitor.Wait System.Threading.ManualResetEventSlim.Wait "
	"System.Threading.SemaphoreSlim.Wait System.Runtime.__Finalizer. Interop.Sys.Read "
	"Interop.Sys.Poll jdk.internal.misc.Unsafe.park sun.misc.Unsafe.park sun.nio.ch.EPoll "
	"sun.nio.ch.Net.accept sun.nio.ch.Net.poll sun.nio.ch.ServerSocketChannelImpl.accept "
	"java.net.PlainSocketImpl.socketAccept java.lang.ref.Reference.waitForReferencePendingList";

static const char waits_for_work[] =
	"System.Threading.LowLevelLifoSemaphore.Wait System.Threading.PortableThreadPool.GateThread. "
	"System.Threading.TimerQueue.TimerThread Interop.Sys.WaitForSocketEvents "
	"java.util.concurrent.ThreadPoolExecutor.getTask java.util.concurrent.ForkJoinPool.awaitWork "
	"org.apache.tomcat.util.threads.ThreadPoolExecutor.getTask "
	"org.eclipse.jetty.util.thread.QueuedThreadPool.Runner.idleJobPoll "
	"org.eclipse.jetty.util.thread.ReservedThreadExecutor.ReservedThread.reservedWait "
	"org.eclipse.jetty.util.thread.ReservedThreadExecutor.ReservedThread.waitForTask "
	"org.eclipse.jetty.io.ManagedSelector.select org.eclipse.jetty.server.ServerConnector.accept "
	"io.netty.channel.nio.NioEventLoop.select io.netty.channel.nio.NioIoHandler.select "
	"io.netty.channel.epoll.Native.epollWait "
	"io.netty.util.concurrent.SingleThreadEventExecutor.takeTask";

static const char servers[] =
	"Microsoft.Extensions.Hosting.HostingAbstractionsHostExtensions.Run System.Console.ReadLine "
	"System.Console.ReadKey "
	"org.apache.catalina.core.StandardServer.await org.eclipse.jetty.server.Server.join "
	"io.quarkus.runtime.Quarkus.waitForExit";

bool name_starts_with(const char *name, const char *prefix, size_t length)
{
	for (size_t i = 0; i < length; i++) {
		/* In the lists, a tab stands for a space within a name. */
		int wanted = prefix[i] == '\t' ? ' ' : prefix[i];

		if (name[i] != wanted && !(name[i] == '/' && wanted == '.'))
			return false;
	}
	return true;
}

/* The length of the prefix in @list that @name has, or 0. */
static size_t find_prefix(const char *list, const char *name)
{
	if (!name[0])
		return 0;
	/* As the lists spell them. No prefix is shorter. */
	const char first_two[] = { name[0],
				   (char)(name[1] == '/' ? '.' :
					  name[1] == ' ' ? '\t' :
							   name[1]),
				   0 };

	for (const char *at = list; (at = strstr(at, first_two));) {
		const char *end = strchrnul(at, ' ');

		if ((at == list || at[-1] == ' ') && name_starts_with(name, at, (size_t)(end - at)))
			return (size_t)(end - at);
		at = end + !!*end;
	}
	return 0;
}

enum owner known_library(const char *name)
{
	if (find_prefix(platform, name))
		return OWNER_PLATFORM;
	/* Proxies are in the package of the class that they stand for. */
	if (strstr(name, "CGLIB") || strstr(name, "HibernateProxy"))
		return OWNER_PACKAGE;
	return find_prefix(packages, name) && !find_prefix(generated_applications, name) ?
		       OWNER_PACKAGE :
		       OWNER_NONE;
}

enum owner known_runtime_code(const char *name, const char *module)
{
	if (find_prefix(gc_functions, name) || text_starts_with(module, "libclrgc"))
		return OWNER_GC;
	if (find_prefix(jit_functions, name) || text_starts_with(module, "libclrjit"))
		return OWNER_JIT;
	return find_prefix(runtime_modules, module) || find_prefix(runtime_functions, name) ?
		       OWNER_RUNTIME :
		       OWNER_NONE;
}

enum work_state known_work_state(const char *name)
{
	enum purpose purpose = runtime_purpose_of(name);

	if (find_prefix(waits_for_work, name))
		return WORK_AWAITED;
	if (find_prefix(servers, name))
		return WORK_SERVED;
	if (purpose == PURPOSE_POOL || strstr(name, ".main(") || strstr(name, ".Main("))
		return WORK_IN_HAND;
	return purpose == PURPOSE_SLEEP || find_prefix(waits, name) ? WORK_BLOCKED : WORK_UNKNOWN;
}

size_t known_vendor_length(const char *name)
{
	bool has_country = islower((unsigned char)name[0]) && islower((unsigned char)name[1]) &&
			   name[2] == '.';
	size_t length = find_prefix(shared_domains, name)	     ?:
				find_prefix(top_level_domains, name) ?:
				has_country			     ? 3 :
								       0;
	size_t word = strcspn(name + length, "./(");

	return length && islower((unsigned char)name[length]) && name[length + word] ?
		       length + word + 1 :
		       0;
}
