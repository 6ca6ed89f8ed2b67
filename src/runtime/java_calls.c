#include "runtime/java_calls.h"

#include "base/text.h"

struct rule {
	const char *start; /* of a method's name */
	struct java_call call;
};

static const struct rule socket_rules[] = {
	{ "org.postgresql.", { CALL_DATABASE } },
	{ "com.mysql.", { CALL_DATABASE } },
	{ "org.mariadb.", { CALL_DATABASE } },
	{ "oracle.net.", { CALL_DATABASE } },
	{ "com.microsoft.sqlserver.", { CALL_DATABASE } },
	{ "com.mongodb.", { CALL_DATABASE } },
	{ "redis.clients.", { CALL_DATABASE } },
	{ "sun.net.www.", { CALL_HTTP } },
	{ "org.apache.http.", { CALL_HTTP } },
	{ "org.apache.hc.", { CALL_HTTP } },
	{ "okhttp3.", { CALL_HTTP } },

	/* These talk to a server's own clients. */
	{ "org.apache.tomcat.util.net.NioChannel.", { CALL_KINDS } },
	{ "org.apache.tomcat.util.net.SecureNioChannel.", { CALL_KINDS } },
	{ "org.eclipse.jetty.io.", { CALL_KINDS } },
	{ "org.xnio.nio.", { CALL_KINDS } },
	{ "sun.net.httpserver.", { CALL_KINDS } },
	{ 0 },
};

static const struct rule park_rules[] = {
	{ "com.zaxxer.hikari.util.ConcurrentBag.borrow", { CALL_POOL, "HikariCP" } },
	{ "org.apache.tomcat.jdbc.pool.ConnectionPool.borrowConnection",
	  { CALL_POOL, "Tomcat JDBC" } },
	{ "org.apache.commons.dbcp2.PoolingDataSource.getConnection", { CALL_POOL, "DBCP" } },
	{ "org.apache.tomcat.dbcp.dbcp2.PoolingDataSource.getConnection", { CALL_POOL, "DBCP" } },
	{ "io.agroal.pool.ConnectionPool.getConnection", { CALL_POOL, "Agroal" } },
	{ "redis.clients.jedis.util.Pool.getResource", { CALL_POOL, "Jedis" } },
	{ "org.apache.http.pool.AbstractConnPool.getPoolEntryBlocking",
	  { CALL_POOL, "Apache HttpClient" } },
	{ "jdk.internal.net.http.HttpClientImpl.send(", { CALL_HTTP, "java.net.http.HttpClient" } },
	{ 0 },
};

/* The innermost frame that has a rule decides. */
static struct java_call find(const struct rule *rules, const struct profile *profile,
			     uint32_t stack, enum call_kind otherwise)
{
	for (; stack; stack = stacks_parent(&profile->stacks, stack)) {
		const char *name =
			profile_frame_name(profile, stacks_frame(&profile->stacks, stack));

		for (const struct rule *rule = rules; rule->start; rule++)
			if (text_starts_with(name, rule->start))
				return rule->call;
	}
	return (struct java_call){ otherwise };
}

struct java_call java_call_of_socket(const struct profile *profile, uint32_t stack)
{
	return find(socket_rules, profile, stack, CALL_SOCKET);
}

struct java_call java_call_of_park(const struct profile *profile, uint32_t stack)
{
	return find(park_rules, profile, stack, CALL_KINDS);
}
