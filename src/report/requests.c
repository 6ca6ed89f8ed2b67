/* requests.c: the report on routes, outgoing calls and the slowest requests. */
#include "base/text.h"
#include "base/text_list.h"
#include "report/topics.h"

#define SLOWEST_TEXT_ROWS 5
#define SHORT_TARGET 48

/* Below this width, what would be a row's last cell gets a line of its own. */
#define WIDE_TERMINAL 150
#define INDENT "\n       "

static const char *keep(text_list *texts, char *text)
{
	VEC_PUSH(texts, text);
	return text;
}

static enum coverage requests_coverage(const struct figures *f)
{
	return f->served.requests->has_routes || f->served.requests->has_calls ? COVERAGE_RECORDED :
										 COVERAGE_NONE;
}

static void print_requests(struct sheet *s, const struct figures *f)
{
	const struct requests *requests = f->served.requests;
	uint64_t errors = 0, unfinished = 0;

	VEC_EACH (route, &requests->routes) {
		errors += route->outcomes.errors;
		unfinished += route->outcomes.unfinished;
	}
	if (s->json) {
		json_bool(s->json, "routes_recorded", requests->has_routes);
		json_number(s->json, "call_threshold_ns", requests->threshold_ns);
	}
	if (!requests->has_routes)
		sheet_line(s, "Routes", "not recorded: this runtime's events do not have them");
	else if (!f->served.count)
		sheet_line(s, "Requests", "ASP.NET Core told of none that began in this time");
	else
		sheet_line(s, "Requests", "%s in %s; %s failed, %s unfinished",
			   units_count(f->served.count).text, units_time(f->duration_ns).text,
			   units_count(errors).text, units_count(unfinished).text);
	if (!f->pool.tells_blocking)
		sheet_line(s, "Not checked",
			   "sync over async, since waiting threads were not seen");
	if (!requests->has_routes)
		sheet_line(s, "Calls", "%s read, write or wait of %s or more%s",
			   f->served.targets.count ? "each" : "no",
			   units_time(requests->threshold_ns).text,
			   f->served.targets.count ? " counts as one, once it has ended" :
						     " has ended");
	else if (!f->served.targets.count)
		sheet_line(s, "Calls", "none by HttpClient, Entity Framework, SqlClient or Npgsql");
}

static bool is_narrow(const struct sheet *s)
{
	return !s->json && s->width && s->width < WIDE_TERMINAL;
}

/* The sheet would cut names from their start, which suits only methods. */
static void close_uncut(struct sheet *s)
{
	size_t width = s->width;

	s->width = 0;
	sheet_close_table(s);
	s->width = width;
}

/* Text leaves out a column that has only zeroes. */
static struct cell unless_zero(const struct sheet *s, struct cell cell)
{
	return cell_if(s->json || cell.number, cell);
}

#define OUTCOME_CELLS(s, sum) \
	COUNT_CELL("count", "Count", (sum)->durations.count), \
		cell_if((sum)->errors || !(sum)->unknown, \
			COUNT_CELL("errors", "Errors", (sum)->errors)), \
		unless_zero(s, COUNT_CELL("unfinished", "Unfinished", (sum)->unfinished)), \
		cell_if((sum)->durations.count, \
			TIME_CELL("p50_ns", "p50", spread_percentile(&(sum)->durations, 50))), \
		cell_if((sum)->durations.count, \
			TIME_CELL("p99_ns", "p99", spread_percentile(&(sum)->durations, 99))), \
		cell_if((sum)->durations.count, \
			TIME_CELL("longest_ns", NULL, (sum)->durations.longest)), \
		TIME_CELL("total_ns", "Total", outcome_sum_ns(sum))

static void print_routes(struct sheet *s, const struct figures *f)
{
	sheet_open_table(s, "routes", "Routes");
	VEC_EACH (each, &f->served.routes) {
		const struct route_sum *route = *each;

		SHEET_ROW(s, OUTCOME_CELLS(s, &route->outcomes),
			  cell_if(f->served.requests->has_cpu,
				  TIME_CELL("cpu_ns", "CPU", route->times.cpu_ns)),
			  unless_zero(s, TIME_CELL("calls_ns", "In calls", route->times.calls_ns)),
			  TIME_CELL("pool_wait_ns", NULL, route->times.pool_wait_ns),
			  TIME_CELL("thread_ns", NULL, route->times.thread_ns),
			  TEXT_CELL("route", "Route", figures_text(f, route->route)));
	}
	close_uncut(s);
}

/* On a terminal, a statement's tables and conditions say more than its list of columns. */
static char *shorten(const struct sheet *s, const char *target)
{
	size_t most = is_narrow(s) ? MAX(s->width, SHORT_TARGET) - strlen(INDENT "database: ") :
				     SHORT_TARGET;
	const char *from = text_starts_with(target, "SELECT ") ? strstr(target, " FROM ") : NULL;

	if (!s->width || s->json || text_characters(target) <= most)
		return mem_strdup(target);
	SCOPED(mem_drop) char *text = from ? mem_printf("SELECT ...%s", from) : mem_strdup(target);

	if (text_characters(text) <= most)
		return MOVE(text);
	return mem_printf("%.*s...", (int)text_prefix_size(text, most - 3), text);
}

/* The application's method and line; else the route, which is the next best lead. */
static char *describe_caller(const struct figures *f, const struct target_figures *target)
{
	if (target->method == SITE_NONE)
		return mem_strdup(figures_text(f, target->sum.route));
	const struct frame *frame = &f->profile->frames.items[target->method];
	const char *name = figures_text(f, frame->name);
	int size = (int)strcspn(name, "(");

	return frame->line ? mem_printf("%.*s:%u", size, name, frame->line) :
			     mem_strndup(name, (size_t)size);
}

static void print_calls(struct sheet *s, const struct figures *f)
{
	SCOPED(text_list_deinit) text_list texts = { 0 };
	/* A JVM tells only of waits for a pool, and those are calls of their own. */
	bool has_parts = f->served.requests->has_routes;

	sheet_open_table(s, "calls", "Outgoing calls");
	VEC_EACH (target, &f->served.targets) {
		const struct call_sum *sum = &target->sum;
		struct frame frame = target->method == SITE_NONE ?
					     (struct frame){ 0 } :
					     f->profile->frames.items[target->method];
		bool has_pool = sum->kind == CALL_POOL || (has_parts && sum->kind == CALL_HTTP);
		const char *kind = call_kind_names[sum->kind];
		const char *caller = keep(&texts, describe_caller(f, target));
		const char *name = keep(&texts, shorten(s, figures_text(f, sum->target)));

		if (is_narrow(s))
			caller = keep(&texts, mem_printf("%s" INDENT "%s: %s", caller, kind, name));
		SHEET_ROW(s, OUTCOME_CELLS(s, &sum->outcomes),
			  cell_if(has_pool, unless_zero(s, TIME_CELL("pool_wait_ns", "Pool wait",
								     sum->pool_wait_ns))),
			  cell_if(has_parts && has_pool, TIME_CELL("dns_ns", NULL, sum->dns_ns)),
			  cell_if(has_parts && has_pool,
				  TIME_CELL("connect_ns", NULL, sum->connect_ns)),
			  TEXT_CELL("kind", is_narrow(s) ? NULL : "Kind", kind),
			  TEXT_CELL("caller", "Caller", caller),
			  TEXT_CELL("target", is_narrow(s) ? NULL : "Target", name),
			  TEXT_CELL("method", NULL, figures_text(f, frame.name)),
			  TEXT_CELL("file", NULL, figures_text(f, frame.file)),
			  cell_if(frame.line, ID_CELL("line", NULL, frame.line)),
			  TEXT_CELL("route", NULL, figures_text(f, sum->route)));
	}
	close_uncut(s);
}

static void print_blocked(struct sheet *s, const struct figures *f)
{
	sheet_open_table(s, "blocked", "Threads that waited for a task (sync over async)");
	VEC_EACH (site, &f->pool.sites.sums)
		SHEET_ROW(s, TIME_CELL("total_ns", "Total", site->total),
			  REAL_CELL("threads", "Threads", figures_share(f, site->total)),
			  TEXT_CELL("method", "Method", figures_text(f, site->name)));
	sheet_close_table(s);
}

static char *describe_status(const struct served_request *request)
{
	if (request->outcome == OUTCOME_UNFINISHED)
		return mem_strdup("unfinished");
	if (request->status)
		return mem_printf("%u", request->status);
	return mem_strdup(request->outcome == OUTCOME_ERROR ? "exception" : "");
}

static void print_slowest(struct sheet *s, const struct figures *f)
{
	SCOPED(text_list_deinit) text_list texts = { 0 };
	const struct requests *requests = f->served.requests;

	sheet_open_table(s, "slowest", "Slowest requests");
	for (size_t i = 0; i < MIN(requests->slowest.count,
				   s->json || s->max_rows > 10 ? s->max_rows : SLOWEST_TEXT_ROWS);
	     i++) {
		const struct served_request *r = &requests->slowest.items[i];
		const struct request_times *times = &r->times;
		uint64_t awaiting_ns = r->duration_ns - times->calls_ns - times->thread_ns;

		SHEET_ROW(
			s, TIME_CELL("start_ns", is_narrow(s) ? NULL : "At", r->start_ns),
			TIME_CELL("duration_ns", "Time", r->duration_ns),
			unless_zero(s, TIME_CELL("calls_ns", "In calls", times->calls_ns)),
			unless_zero(s, TIME_CELL("pool_wait_ns", "Pool wait", times->pool_wait_ns)),
			TIME_CELL("thread_ns", "On thread", times->thread_ns),
			cell_if(requests->has_cpu,
				unless_zero(s, TIME_CELL("cpu_ns", "CPU", times->cpu_ns))),
			cell_if(s->json || awaiting_ns > r->duration_ns / 1000,
				TIME_CELL("awaiting_ns", "Awaiting", awaiting_ns)),
			TEXT_CELL("status", "Status", keep(&texts, describe_status(r))),
			TEXT_CELL("route", "Route", figures_text(f, r->route)),
			TEXT_CELL("longest_call", is_narrow(s) ? NULL : "Longest call",
				  keep(&texts, shorten(s, figures_text(f, r->longest_call)))));
	}
	close_uncut(s);
}

static void print_request_tables(struct sheet *s, struct figures *f)
{
	print_routes(s, f);
	print_calls(s, f);
	print_blocked(s, f);
	print_slowest(s, f);
}

const struct topic requests_topic = {
	.name = "requests",
	.subject = "requests and calls",
	.record = RECORD_REQUEST,
	.advice = "sideflame collect --profile requests",
	.coverage = requests_coverage,
	.print_figures = print_requests,
	.print_tables = print_request_tables,
};
