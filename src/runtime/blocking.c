#include "runtime/blocking.h"

#include "base/text.h"

#define SOCKETS "System.Net.Sockets."
#define CONCURRENT "java.util.concurrent."

/* A rule matches if the method starts with its prefix and has its word. The first counts. */
static const struct {
	const char *start, *word;
	enum blocker blocker;
} rules[] = {
	{ "System.Collections.Concurrent.BlockingCollection", "Take", BLOCKER_WORK },
	{ "System.Collections.Concurrent.BlockingCollection", "Consuming", BLOCKER_WORK },
	{ "System.Console.", "Read", BLOCKER_WORK },
	{ "System.IO.SyncTextReader.", "", BLOCKER_WORK },
	{ SOCKETS, ".Accept", BLOCKER_WORK },
	{ "Npgsql.PoolingDataSource.", "Rent", BLOCKER_POOL },
	{ "Npgsql.PoolingDataSource.", "Get", BLOCKER_POOL },
	{ "Npgsql.NpgsqlConnection.", "Open", BLOCKER_POOL },
	{ "Microsoft.Data.", "ConnectionPool.TryGetConnection", BLOCKER_POOL },
	{ "System.Data.", "ConnectionPool.TryGetConnection", BLOCKER_POOL },
	{ "System.Threading.Semaphore", ".Wait", BLOCKER_SEMAPHORE },
	{ "Npgsql.NpgsqlCommand.", "Execute", BLOCKER_CALL },
	{ "Microsoft.Data.SqlClient.SqlCommand.", "Execute", BLOCKER_CALL },
	{ "MySqlConnector.MySqlCommand.", "Execute", BLOCKER_CALL },
	{ "System.Net.Http.HttpClient.Send(", "", BLOCKER_CALL },
	{ "System.Net.Http.HttpConnectionPool.Send", "", BLOCKER_CALL },
	{ "System.Net.HttpWebRequest.GetResponse(", "", BLOCKER_CALL },
	{ SOCKETS "Socket.Connect(", "", BLOCKER_CALL },
	{ SOCKETS "Socket.Receive", "", BLOCKER_READ },
	{ SOCKETS "Socket.Send", "", BLOCKER_WRITE },
	{ "Interop.Sys.", "Read(", BLOCKER_READ },
	{ "Interop.Sys.", "Write(", BLOCKER_WRITE },
	{ "Interop.Sys.FSync", "", BLOCKER_WRITE },
	{ "System.IO.RandomAccess.ReadAtOffset", "", BLOCKER_READ },
	{ "System.IO.RandomAccess.WriteAtOffset", "", BLOCKER_WRITE },
	{ "System.ConsolePal.Write", "", BLOCKER_WRITE },
	{ "System.Threading.Thread.Sleep", "", BLOCKER_SLEEP },

	{ CONCURRENT, "Queue.take", BLOCKER_WORK },
	{ CONCURRENT, "Queue.poll", BLOCKER_WORK },
	{ "java.net.ServerSocket.accept", "", BLOCKER_WORK },
	{ "sun.nio.ch.SelectorImpl.", "elect", BLOCKER_WORK },
	{ "com.zaxxer.hikari.util.ConcurrentBag.borrow", "", BLOCKER_POOL },
	{ "org.apache.tomcat.jdbc.pool.FairBlockingQueue.poll", "", BLOCKER_POOL },
	{ "org.apache.commons.pool2.impl.LinkedBlockingDeque.", "First", BLOCKER_POOL },
	{ "org.apache.tomcat.dbcp.pool2.impl.LinkedBlockingDeque.", "First", BLOCKER_POOL },
	{ "org.apache.http.pool.AbstractConnPool.getPoolEntryBlocking", "", BLOCKER_POOL },
	{ "org.apache.hc.", "PoolingHttpClientConnectionManager$", BLOCKER_POOL },
	{ CONCURRENT "Semaphore.", "cquire", BLOCKER_SEMAPHORE },
	{ "org.postgresql.core.", "QueryExecutorImpl.execute", BLOCKER_CALL },
	{ "com.mysql.cj.NativeSession.execSQL", "", BLOCKER_CALL },
	{ "sun.net.www.http.HttpClient.parseHTTP", "", BLOCKER_CALL },
	{ "jdk.internal.net.http.HttpClientImpl.send(", "", BLOCKER_CALL },
	{ "okhttp3.", "RealCall.execute", BLOCKER_CALL },
	{ "org.apache.", "HttpRequestExecutor.execute", BLOCKER_CALL },
	{ "java.net.Socket.connect", "", BLOCKER_CALL },
	{ "java.net.", "SocketInputStream.read", BLOCKER_READ },
	{ "java.net.", "SocketOutputStream.write", BLOCKER_WRITE },
	{ "java.io.FileInputStream.read", "", BLOCKER_READ },
	{ "java.io.FileOutputStream.write", "", BLOCKER_WRITE },
	{ "java.io.FileDescriptor.sync", "", BLOCKER_WRITE },
	{ "sun.nio.ch.", "ChannelImpl.read", BLOCKER_READ },
	{ "sun.nio.ch.", "ChannelImpl.write", BLOCKER_WRITE },
	{ "sun.nio.ch.FileChannelImpl.force", "", BLOCKER_WRITE },
	{ "java.lang.Thread.sleep", "", BLOCKER_SLEEP },
};

enum blocker runtime_blocker_of(const char *method)
{
	const char *end = strchrnul(method, '(');

	for (size_t i = 0; i < ARRAY_SIZE(rules); i++) {
		if (!text_starts_with(method, rules[i].start))
			continue;
		const char *word = strstr(method, rules[i].word);

		if (word && word <= end)
			return rules[i].blocker;
	}
	return BLOCKER_NONE;
}

bool runtime_asks_for_gc(const char *method)
{
	return text_starts_with(method, "System.GC.Collect") ||
	       text_starts_with(method, "System.GC.GetTotalMemory") ||
	       text_starts_with(method, "java.lang.Runtime.gc(");
}
