#include "runtime/dotnet_requests/events.h"

#include "base/text.h"
#include "model/statement.h"
#include "runtime/dotnet/events.h"
#include "runtime/dotnet_requests/route.h"
#include "target/mappings.h"

#include <arpa/inet.h>
#include <xxhash.h>

#define TASKS "System.Threading.Tasks.TplEventSource"
#define HOSTING "Microsoft.AspNetCore.Hosting"
#define HTTP "System.Net.Http"
#define SOCKETS "System.Net.Sockets"
#define DNS "System.Net.NameResolution"
#define TLS "System.Net.Security"
#define NPGSQL "Npgsql.Sql"
#define BRIDGE "Microsoft-Diagnostics-DiagnosticSource"

/* Activity ids follow awaits, and each thread tells when its own changes. */
#define FLOW_ACTIVITY_IDS 0x80
#define TELL_ACTIVITY_IDS 0x40000

/* EventSource sets these bits in every event. Older runtimes send nothing for no keywords. */
#define PLAIN_EVENTS 0xf00000000000

#define WAIT_HANDLES 0x40000000000

/* The bridge forwards what its arguments ask for, and nothing else. */
#define BRIDGE_KEYWORDS 0x802
#define BEGINS "@RecursiveActivity1Start:-"
#define ENDS "@RecursiveActivity1Stop:-"
#define ASPNET "Microsoft.AspNetCore/Microsoft.AspNetCore."
#define EF_SOURCE "Microsoft.EntityFrameworkCore"
#define EF EF_SOURCE "/" EF_SOURCE ".Database."
#define SQL_CLIENT_EVENTS(prefix) \
	prefix "WriteCommandBefore" BEGINS "Id=OperationId;Command.CommandText\n" prefix \
	       "WriteCommandAfter" ENDS "Id=OperationId\n" prefix "WriteCommandError" ENDS \
	       "Id=OperationId\n" prefix "WriteConnectionOpenBefore" BEGINS \
	       "Id=OperationId;Connection.DataSource\n" prefix "WriteConnectionOpenAfter" ENDS \
	       "Id=OperationId\n" prefix "WriteConnectionOpenError" ENDS "Id=OperationId\n"

#define FIRST_ERROR_STATUS 500
#define STATUS_NOT_FOUND 404
#define STATUS_WRONG_METHOD 405
#define STATUS_WRONG_MEDIA_TYPE 415
#define MAX_HOST_SIZE 255

// clang-format off
static const char bridge_arguments[] = "FilterAndPayloadSpecs=\""
	ASPNET "Routing.EndpointMatched:-Request.Method;Path=Request.Path.Value;"
		"Values=Request.RouteValues.*Enumerate\n"
	ASPNET "Hosting.EndRequest:-httpContext.Response.StatusCode\n"
	EF "Command.CommandExecuting" BEGINS "Command.CommandText\n"
	EF "Command.CommandExecuted" ENDS "\n"
	EF "Command.CommandError" ENDS "\n"
	EF "Command.CommandCanceled" ENDS "\n"
	EF "Connection.ConnectionOpening" BEGINS "Connection.DataSource\n"
	EF "Connection.ConnectionOpened" ENDS "\n"
	EF "Connection.ConnectionError" ENDS "\n"
	EF "Connection.ConnectionCanceled" ENDS "\n"
	SQL_CLIENT_EVENTS("SqlClientDiagnosticListener/Microsoft.Data.SqlClient.")
	SQL_CLIENT_EVENTS("SqlClientDiagnosticListener/System.Data.SqlClient.")
	"[AS]Npgsql/-Record:-Id;Status\"";
// clang-format on

const struct request_provider request_providers[] = {
	{ TASKS, FLOW_ACTIVITY_IDS | TELL_ACTIVITY_IDS, .other_ids = { 25 } },
	{ BRIDGE, BRIDGE_KEYWORDS, true, bridge_arguments },
	{ NPGSQL, PLAIN_EVENTS, true },
	{ HTTP, PLAIN_EVENTS, true, NULL, 1, { 2, 3, 6 } },
	{ SOCKETS, PLAIN_EVENTS, true, NULL, 1, { 2, 3 } },
	{ DNS, PLAIN_EVENTS, true, NULL, 1, { 2, 3 } },
	{ TLS, PLAIN_EVENTS, .other_ids = { 1, 2 } },
	{ HOSTING, PLAIN_EVENTS, .other_ids = { 3, 4, 5 } },
	{ 0 },
};

const struct request_provider blocking_provider = {
	DOTNET_RUNTIME_PROVIDER, WAIT_HANDLES, true, NULL, 301, { 302 }
};

/* An assembly that is not precompiled is mapped as data. */
static bool has_assembly(const struct mappings *mappings, const char *prefix)
{
	return mappings_find(mappings, prefix) || mappings_find_data(mappings, prefix);
}

/* An assembly is loaded at its first use, so one that lies beside the loaded ones counts too. */
static bool may_use_bridged_database(const struct target *target, const struct mappings *mappings)
{
	static const char *const files[] = { EF_SOURCE ".dll", "Microsoft.Data.SqlClient.dll",
					     "System.Data.SqlClient.dll" };
	const char *folder = "";
	size_t length = 0;

	for (size_t i = 0; i < ARRAY_SIZE(files); i++)
		if (has_assembly(mappings, files[i]))
			return true;
	VEC_EACH (mapping, &mappings->list) {
		size_t size = (size_t)(text_basename(mapping->path) - mapping->path);

		if (!text_ends_with(mapping->path, ".dll") ||
		    (size == length && !strncmp(mapping->path, folder, size)))
			continue;
		for (size_t i = 0; i < ARRAY_SIZE(files); i++)
			if (mapping_has_sibling(target, mapping, files[i]))
				return true;
		folder = mapping->path;
		length = size;
	}
	return false;
}

bool request_bridge_needs_stacks(const struct target *target)
{
	SCOPED(mappings_deinit) struct mappings mappings = { 0 };

	/* A program in one file does not show what it has. */
	return !mappings_read(&mappings, target) || !has_assembly(&mappings, HOSTING ".dll") ||
	       may_use_bridged_database(target, &mappings);
}

/* One event, being read. */
struct reading {
	struct request_tracker *tracker;
	const struct library_event *event;
	struct cursor c;
	struct activity_path path;
};

static char *read_string(struct cursor *c)
{
	SCOPED(buffer_deinit) struct buffer text = { 0 };

	text_read_utf16z(c, &text);
	return buffer_take(&text);
}

/* The value of @key among the bridge's arguments, which are at the cursor; or NULL. */
static char *find_argument(const struct reading *r, const char *key)
{
	SCOPED(buffer_deinit) struct buffer name = { 0 };
	struct cursor c = r->c;

	for (size_t count = cursor_u16(&c); count-- && !c.problem; cursor_utf16z(&c))
		if (!strcmp(text_read_utf16z(&c, &name), key))
			return read_string(&c);
	return NULL;
}

/* The key of the call that the event names by an id; or 0. */
static uint64_t key_of_id(const struct reading *r)
{
	SCOPED(mem_drop) char *id = find_argument(r, "Id");

	return id ? XXH3_64bits(id, strlen(id)) : 0;
}

static struct open_request *request_of(const struct reading *r)
{
	return tracker_find_request(r->tracker, &r->path);
}

static struct open_call *own_call(const struct reading *r)
{
	return tracker_call(r->tracker, activity_path_key(&r->path));
}

static void switch_activity(struct reading *r)
{
	const uint8_t *id = cursor_bytes(&r->c, ACTIVITY_ID_SIZE);

	if (r->c.problem)
		return;
	activity_path_read(&r->path, id);
	tracker_switch_thread(r->tracker, r->event->tid, request_of(r), r->event->time_ns);
}

static void begin_request(struct reading *r)
{
	SCOPED(mem_drop) char *method = read_string(&r->c);
	SCOPED(mem_drop) char *path = read_string(&r->c);

	if (!r->path.depth)
		return;
	struct open_request *request =
		tracker_begin_request(r->tracker, activity_path_key(&r->path), r->event->time_ns,
				      route_of_path(method, path));

	tracker_switch_thread(r->tracker, r->event->tid, request, r->event->time_ns);
}

static void fail_request(struct reading *r)
{
	struct open_request *request = request_of(r);

	if (request)
		request->event.outcome = OUTCOME_ERROR;
}

static bool has_found_no_endpoint(const struct open_request *request)
{
	uint64_t status = request->event.status;

	return request->presumed_route ?
		       status == STATUS_WRONG_METHOD || status == STATUS_WRONG_MEDIA_TYPE :
		       status == STATUS_NOT_FOUND;
}

static void end_request(struct reading *r)
{
	struct open_request *request = request_of(r);

	if (!request || request->key != activity_path_key(&r->path))
		return;
	if (has_found_no_endpoint(request))
		tracker_set_route(r->tracker, request, route_of_unknown(request->event.route));
	tracker_end_request(r->tracker, request, r->event->time_ns);
}

/* Returns the name of what the bridge has forwarded, and leaves the cursor at its arguments. */
static char *read_bridged_name(struct reading *r)
{
	cursor_utf16z(&r->c); /* its source */
	return read_string(&r->c);
}

/*
 * Routing also matches endpoints of its own, which refuse a wrong method or media type. They have
 * no values, so the path's secrets would pass for literals. Only the status tells them from the
 * application's, and not even that for a CORS preflight, which middleware answers.
 */
static void match_endpoint(const struct reading *r, struct open_request *request)
{
	SCOPED(mem_drop) char *method = find_argument(r, "Method");
	SCOPED(mem_drop) char *path = find_argument(r, "Path");
	SCOPED(mem_drop) char *values = find_argument(r, "Values");

	/* An error page is matched after the route that failed. */
	if (request->has_route || request->presumed_route)
		return;
	if (!method || !path || !values || (!*values && !strcasecmp(method, "OPTIONS")))
		tracker_set_route(r->tracker, request, NULL);
	else if (*values)
		tracker_set_route(r->tracker, request, route_of_endpoint(method, path, values));
	else
		request->presumed_route = route_of_endpoint(method, path, values);
}

static void describe_request(struct reading *r)
{
	SCOPED(mem_drop) char *name = read_bridged_name(r);
	struct open_request *request = request_of(r);

	if (request && text_ends_with(name, ".EndpointMatched")) {
		match_endpoint(r, request);
	} else if (request && text_ends_with(name, ".EndRequest")) {
		SCOPED(mem_drop) char *status = find_argument(r, "StatusCode");

		request->event.status = strtoul(status ?: "", NULL, 10);
		if (request->event.status)
			request->event.outcome = request->event.status >= FIRST_ERROR_STATUS ?
							 OUTCOME_ERROR :
							 OUTCOME_SUCCESS;
	}
}

/* It takes the target of @call, and has the key of the event's activity unless it has another. */
static void begin_call(const struct reading *r, struct open_call call)
{
	if (!r->path.depth) {
		free((char *)call.event.target);
		return;
	}
	call.key = call.key ?: activity_path_key(&r->path);
	call.event.start_ns = r->event->time_ns;
	call.request = call.whole ? NULL : request_of(r);
	call.depth = r->event->depth;
	tracker_begin_call(r->tracker, &call, r->event->addresses);
}

static void fail_call(struct reading *r)
{
	struct open_call *call = own_call(r);

	if (call)
		call->event.outcome = OUTCOME_ERROR;
}

/* Without an open activity of its own, an event has that of whatever it is in. */
static void end_call_of_kind(struct reading *r, enum call_kind kind)
{
	struct open_call *call = own_call(r);

	if (call && call->event.kind == kind)
		tracker_end_call(r->tracker, call, r->event->time_ns);
}

static void begin_http(struct reading *r)
{
	cursor_utf16z(&r->c); /* the scheme */
	SCOPED(mem_drop) char *host = read_string(&r->c);
	const char *bracket = strchr(host, ':') && *host != '[' ? "[" : "";

	begin_call(r, (struct open_call){
			      { .kind = CALL_HTTP,
				.target = mem_printf("%s%.*s%s:%u", bracket, MAX_HOST_SIZE, host,
						     *bracket ? "]" : "", cursor_u32(&r->c)) } });
}

static void leave_queue(struct reading *r)
{
	struct open_call *call = tracker_find_call(r->tracker, &r->path);
	uint64_t bits = cursor_u64(&r->c);
	double ms;

	memcpy(&ms, &bits, sizeof(ms));
	if (call && call->event.kind == CALL_HTTP && ms > 0 && ms * NS_PER_MS < RECORD_MAX_VALUE)
		tracker_count_queue(call, (uint64_t)(ms * NS_PER_MS), r->event->time_ns);
}

/* It has the status from .NET 8 on. */
static void end_http(struct reading *r)
{
	if ((int32_t)cursor_u32(&r->c) >= FIRST_ERROR_STATUS)
		fail_call(r);
	end_call_of_kind(r, CALL_HTTP);
}

/* A step is a call of its own if it is part of none. */
static void begin_step(const struct reading *r, enum call_kind kind, char *target)
{
	const struct open_call *outer = tracker_find_call(r->tracker, &r->path);

	begin_call(r, (struct open_call){ { .kind = kind, .target = target },
					  .whole = outer ? outer->whole ?: outer->key : 0 });
}

/* "InterNetwork:16:{0,80,127,0,0,1,0,...}" has the bytes of a sockaddr that follow its family. */
static char *describe_address(const char *text)
{
	bool is_v6 = text_starts_with(text, "InterNetworkV6:");
	char *at = strchr(text, '{'), host[INET6_ADDRSTRLEN];
	uint8_t bytes[22] = { 0 };

	if (!text_starts_with(text, "InterNetwork") || !at)
		return mem_strdup("[local socket]");
	for (size_t i = 0; i < sizeof(bytes) && (*at == '{' || *at == ','); i++)
		bytes[i] = (uint8_t)strtoul(at + 1, &at, 10);
	bool is_mapped = is_v6 && !memcmp(bytes + 6, "\0\0\0\0\0\0\0\0\0\0\xff\xff", 12);

	is_v6 &= !is_mapped;
	inet_ntop(is_v6 ? AF_INET6 : AF_INET,
		  bytes + (is_mapped ? 18 :
			   is_v6     ? 6 :
				       2),
		  host, sizeof(host));
	return mem_printf(is_v6 ? "[%s]:%d" : "%s:%d", host, bytes[0] << 8 | bytes[1]);
}

static void begin_connect(struct reading *r)
{
	SCOPED(mem_drop) char *address = read_string(&r->c);

	begin_step(r, CALL_CONNECT, describe_address(address));
}

static void end_connect(struct reading *r)
{
	end_call_of_kind(r, CALL_CONNECT);
}

static void begin_lookup(struct reading *r)
{
	SCOPED(mem_drop) char *host = read_string(&r->c);

	begin_step(r, CALL_DNS, mem_strndup(*host ? host : "[own name]", MAX_HOST_SIZE));
}

static void end_lookup(struct reading *r)
{
	end_call_of_kind(r, CALL_DNS);
}

/* Others are the server's own. */
static void begin_handshake(struct reading *r)
{
	if (tracker_find_call(r->tracker, &r->path))
		begin_step(r, CALL_CONNECT, NULL);
}

static char *describe_statement(const char *sql)
{
	SCOPED(buffer_deinit) struct buffer text = { 0 };

	statement_scrub(&text, sql);
	return text.size ? buffer_take(&text) : mem_strdup("[batch]");
}

/* Some drivers give a URL, which may have a user and options. */
static char *describe_data_source(const char *source)
{
	source = strstr(source, "://") ? strstr(source, "://") + 3 : source;
	source = strrchr(source, '@') ? strrchr(source, '@') + 1 : source;
	size_t size = strcspn(source, "?;");

	return size && !memchr(source, '=', size) ? mem_strndup(source, MIN(size, MAX_HOST_SIZE)) :
						    mem_strdup("[database]");
}

static bool is_wrapped(const struct reading *r)
{
	const struct open_call *outer = tracker_find_call(r->tracker, &r->path);

	return outer && outer->is_wrapper;
}

static void begin_bridged(struct reading *r)
{
	SCOPED(mem_drop) char *name = read_bridged_name(r);
	bool is_wrapper = text_starts_with(name, EF_SOURCE),
	     is_open = strstr(name, "ConnectionOpen");
	SCOPED(mem_drop) char *text = find_argument(r, is_open ? "DataSource" : "CommandText");

	if ((!is_wrapper && is_wrapped(r)) || (!is_open && !text))
		return;
	begin_call(r, (struct open_call){ { .kind = is_open ? CALL_POOL : CALL_DATABASE,
					    .target = is_open ? describe_data_source(text ?: "") :
								describe_statement(text) },
					  .alias = key_of_id(r),
					  .is_wrapper = is_wrapper });
}

static void end_bridged(struct reading *r)
{
	SCOPED(mem_drop) char *name = read_bridged_name(r);
	struct open_call *call =
		tracker_call(r->tracker, key_of_id(r) ?: activity_path_key(&r->path));

	if (!call || call->event.kind != (strstr(name, "Command") ? CALL_DATABASE : CALL_POOL))
		return;
	if (text_ends_with(name, "Error") || text_ends_with(name, "Canceled"))
		call->event.outcome = OUTCOME_ERROR;
	tracker_end_call(r->tracker, call, r->event->time_ns);
}

/*
 * Npgsql's CommandStart has the statement, but its CommandStop does not say which command ended.
 * So the call is known by its thread until the Activity that follows at once gives it an id.
 */
static void begin_npgsql(struct reading *r)
{
	SCOPED(mem_drop) char *sql = read_string(&r->c);

	if (!is_wrapped(r))
		begin_call(r, (struct open_call){
				      { .kind = CALL_DATABASE, .target = describe_statement(sql) },
				      .key = r->event->tid,
				      .is_tentative = true });
}

static void identify_npgsql(struct reading *r)
{
	struct open_call *call = tracker_call(r->tracker, r->event->tid);

	free(read_bridged_name(r));
	if (call && key_of_id(r))
		tracker_rekey_call(r->tracker, call, key_of_id(r));
}

static void end_npgsql(struct reading *r)
{
	free(read_bridged_name(r));
	struct open_call *call = tracker_call(r->tracker, key_of_id(r));
	SCOPED(mem_drop) char *status = find_argument(r, "Status");

	if (!call)
		return;
	if (status && !strcmp(status, "Error"))
		call->event.outcome = OUTCOME_ERROR;
	tracker_end_call(r->tracker, call, r->event->time_ns);
}

static uint64_t key_of_wait(const struct reading *r)
{
	return ~r->event->tid;
}

static void begin_wait(struct reading *r)
{
	if (request_of(r))
		begin_call(r,
			   (struct open_call){ { .kind = CALL_BLOCKED, .target = mem_strdup("") },
					       .key = key_of_wait(r) });
}

static void end_wait(struct reading *r)
{
	struct open_call *call = tracker_call(r->tracker, key_of_wait(r));

	if (call)
		tracker_end_call(r->tracker, call, r->event->time_ns);
}

static const struct {
	const char *provider, *name;
	void (*take)(struct reading *r);
} meanings[] = {
	{ TASKS, "SetActivityId", switch_activity },
	{ HOSTING, "RequestStart", begin_request },
	{ HOSTING, "RequestStop", end_request },
	{ HOSTING, "UnhandledException", fail_request },
	{ BRIDGE, "Event", describe_request },
	{ BRIDGE, "RecursiveActivity1Start", begin_bridged },
	{ BRIDGE, "RecursiveActivity1Stop", end_bridged },
	{ BRIDGE, "ActivityStart", identify_npgsql },
	{ BRIDGE, "ActivityStop", end_npgsql },
	{ NPGSQL, "CommandStart", begin_npgsql },
	{ HTTP, "RequestStart", begin_http },
	{ HTTP, "RequestStop", end_http },
	{ HTTP, "RequestFailed", fail_call },
	{ HTTP, "RequestLeftQueue", leave_queue },
	{ SOCKETS, "ConnectStart", begin_connect },
	{ SOCKETS, "ConnectStop", end_connect },
	{ SOCKETS, "ConnectFailed", fail_call },
	{ DNS, "ResolutionStart", begin_lookup },
	{ DNS, "ResolutionStop", end_lookup },
	{ DNS, "ResolutionFailed", fail_call },
	{ TLS, "HandshakeStart", begin_handshake },
	{ TLS, "HandshakeStop", end_connect },
	{ DOTNET_RUNTIME_PROVIDER, "WaitHandleWaitStart", begin_wait },
	{ DOTNET_RUNTIME_PROVIDER, "WaitHandleWaitStop", end_wait },
};

static size_t meaning_of(const struct event_schema *schema)
{
	size_t i = 0;

	while (i < ARRAY_SIZE(meanings) && (strcmp(meanings[i].name, schema->name) != 0 ||
					    strcmp(meanings[i].provider, schema->provider) != 0))
		i++;
	return i;
}

bool request_events_need(const struct event_schema *schema)
{
	return meaning_of(schema) < ARRAY_SIZE(meanings);
}

void request_events_take(struct request_tracker *tracker, const struct library_event *event)
{
	struct reading r = { tracker, event, event->payload };

	activity_path_read(&r.path, event->activity);
	meanings[meaning_of(event->schema)].take(&r);
}
