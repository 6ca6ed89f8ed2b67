#include "watch/watch.h"

#include "base/wait.h"
#include "watch/black_box.h"
#include "watch/metrics.h"

#include <sys/wait.h>

#define PATROL_NS (2 * NS_PER_S)
#define PATROLS_PER_PERIOD 4

/* With the sender's time, this is well within the 30 s that a pod has to end. */
#define FAREWELL_NS (10 * NS_PER_S)

struct watch {
	const struct watch_options *options;
	struct journal journal;
	struct sinks sinks;
	struct worker_pool pool;
	struct scrapes scrapes;
	struct server *server;
	VEC(struct pollfd) fds;
	uint64_t black_box_due_ns;
};

static void watch_deinit(struct watch *w)
{
	worker_pool_deinit(&w->pool);
	scrapes_deinit(&w->scrapes);
	server_close(w->server);
	sinks_deinit(&w->sinks);
	journal_deinit(&w->journal);
	free(w->fds.items);
}

static void route(void *context, struct exchange *exchange, const char *path)
{
	SCOPED(buffer_deinit) struct buffer text = { 0 };
	struct watch *w = context;

	if (!strcmp(path, SERVER_PROFILE_PATH)) {
		scrapes_begin(&w->scrapes, exchange);
	} else if (!strcmp(path, "/metrics")) {
		metrics_write(&w->scrapes, exchange_may_see_names(exchange), &text);
		exchange_answer(exchange, 200, METRICS_TYPE, &text);
	} else if (!strcmp(path, SERVER_HEALTH_PATH)) {
		exchange_say(exchange, 200, "ok");
	} else {
		exchange_say(exchange, 404,
			     "there are only /debug/pprof/profile, /metrics and /healthz");
	}
}

/* Where profiles have somewhere else to go, a server that nobody asked for may be missing. */
static struct error *serve(struct watch *w)
{
	const struct watch_options *options = w->options;
	bool has_sink = options->folder || options->push.url;

	if (options->address && !strcmp(options->address, "off"))
		return has_sink ?
			       NULL :
			       error_create(ERROR_USAGE, "with --listen off, give --dir or --push");
	struct error *err =
		server_open(&(struct server_options){ options->address ?: SERVER_DEFAULT_ADDRESS,
						      options->token_file, route, w },
			    &w->server);

	if (!err || options->address || options->token_file)
		return err;
	if (!has_sink)
		return error_wrap(err, "with no --dir or --push, profiles have nowhere to go");
	journal_note(&w->journal, "Not serving HTTP: %s.", err->message);
	error_destroy(err);
	return NULL;
}

/* Wait until @due_ns at most, and deal with what has come. */
static void step(struct watch *w, uint64_t due_ns)
{
	struct pollfd server = { -1, POLLIN, 0 };
	uint64_t scrapes_due_ns = scrapes_advance(&w->scrapes, wait_now_ns());
	uint64_t server_due_ns = w->server ? server_watch(w->server, &server.fd) : WAIT_FOREVER;

	/* As the first process of a container, we also inherit the orphans of others. */
	while (waitpid(-1, NULL, WNOHANG) > 0)
		continue;
	w->fds.count = 0;
	VEC_PUSH(&w->fds, server);
	VEC_EACH (member, &w->pool.members)
		VEC_PUSH(&w->fds, (struct pollfd){ member->channel, POLLIN, 0 });
	due_ns = MIN(due_ns, w->black_box_due_ns);
	wait_poll(w->fds.items, w->fds.count, MIN(due_ns, MIN(scrapes_due_ns, server_due_ns)));
	worker_pool_listen(&w->pool, w->fds.items + 1);
	w->black_box_due_ns = black_box_tend(&w->pool, wait_now_ns());
	if (w->fds.items[0].revents || wait_now_ns() >= server_due_ns)
		server_run(w->server);
}

static void loop(struct watch *w)
{
	const struct watch_options *options = w->options;
	uint64_t now_ns = wait_now_ns(), patrol_ns = now_ns,
		 period_ns = now_ns + options->period_ns;
	uint64_t end_ns = options->duration_ns ? now_ns + options->duration_ns : WAIT_FOREVER;

	for (; now_ns < end_ns && !wait_interrupts(); now_ns = wait_now_ns()) {
		if (now_ns >= period_ns) {
			worker_pool_cut(&w->pool, (struct cut){ now_ns, true });
			period_ns += ((now_ns - period_ns) / options->period_ns + 1) *
				     options->period_ns;
		}
		if (now_ns >= patrol_ns) {
			journal_warn(&w->journal, worker_pool_patrol(&w->pool, now_ns));
			sinks_tend(&w->sinks);
			patrol_ns =
				now_ns + MIN(PATROL_NS, options->period_ns / PATROLS_PER_PERIOD);
		}
		worker_pool_recruit(&w->pool, now_ns);
		step(w, MIN(end_ns, MIN(period_ns, patrol_ns)));
	}
}

/* A further interrupt ends the wait. */
static void stop(struct watch *w)
{
	uint64_t deadline_ns = wait_now_ns() + FAREWELL_NS;
	unsigned interrupts = wait_interrupts();

	worker_pool_stop(&w->pool);
	black_box_tend(&w->pool, wait_now_ns());
	while (w->pool.members.count && wait_now_ns() < deadline_ns &&
	       wait_interrupts() == interrupts)
		step(w, deadline_ns);
	worker_pool_kill(&w->pool);
}

struct error *watch_run(const struct watch_options *options)
{
	SCOPED(watch_deinit)
	struct watch w = { options,
			   { options->notice },
			   SINKS_INIT,
			   { options, &w.sinks, &w.journal, scrapes_overhear, &w.scrapes },
			   { &w.pool } };

	wait_catch_interrupts();
	wait_use_long_slices();
	TRY(finder_scan(&w.pool.finder));
	TRY(serve(&w));
	TRY(sinks_open(&w.sinks, options, &w.journal));
	worker_pool_init(&w.pool);
	if (w.server)
		journal_note(&w.journal, "Listening on %s", server_url(w.server));
	journal_note(&w.journal, "Looking for managed processes; Ctrl-C stops.");
	loop(&w);
	stop(&w);
	if (!w.pool.counts.attachments)
		journal_warn(
			&w.journal,
			error_create(ERROR_FAILED,
				     "no process was sampled; 'sideflame doctor' may tell why"));
	return sinks_finish(&w.sinks);
}
