#include "watch/watch.h"

#include "base/text.h"
#include "cli/analysis.h"
#include "cli/message.h"
#include "cli/verbs.h"
#include "watch/labels.h"
#include "watch/receiver.h"

#include <errno.h>
#include <unistd.h>

#define MAX_PERIOD_NS (3600 * NS_PER_S)
#define MIN_SIZE 10000

struct call {
	struct args args;
	struct watch_options options;
	string_list labels, triggers;
	const char *engine, *events, *otlp;
};

static void call_deinit(struct call *call)
{
	args_deinit(&call->args);
	choice_deinit(&call->options.choice);
	buffer_deinit(&call->options.labels);
	string_list_deinit(&call->options.symbols.paths);
	string_list_deinit(&call->labels);
	string_list_deinit(&call->triggers);
	free(call->options.triggers.items);
}

static void show_notice(bool is_warning, const char *text)
{
	if (is_warning)
		message_warning("%s", text);
	else
		message_note("%s", text);
}

static struct error *run_verb(char **argv)
{
	const struct verb *verb = strcmp(*argv, heap_verb.name) ? &stacks_verb : &heap_verb;

	message_set_quiet(true);
	return verb->run(verb, argv + 1, &(int){ 0 });
}

static struct error *parse_events(const char *text, unsigned *kinds_out)
{
	SCOPED(mem_drop) char *list = mem_strdup(text ?: "cpu");

	*kinds_out = 1U << SAMPLE_CPU;
	for (char *rest = list, *name; (name = strsep(&rest, ","));) {
		enum sample_kind kind = sample_kind_find(text_trim(name));

		if (kind != SAMPLE_CPU && !sample_kind_is_from_runtime(kind))
			return usage_error(
				"watch takes the events cpu, alloc, lock and exception, not '%s'",
				name);
		*kinds_out |= 1U << kind;
	}
	return NULL;
}

static struct error *check_sampling(struct call *call)
{
	struct watch_options *o = &call->options;

	TRY(parse_events(call->events, &o->kinds));
	TRY(engine_check_name(call->engine));
	o->engine = engine_find(call->engine);
	if (o->engine && !o->engine->format)
		return usage_error("the %s engine cannot sample continuously", o->engine->name);
	if (o->forbids_agent && o->engine && o->engine->loads_agent)
		return usage_error("--no-agent rules out --engine agent");
	if (o->interval_ns < NS_PER_MS || o->interval_ns > NS_PER_S)
		return usage_error("--interval must be from 1ms (1000hz) to 1s");
	if (o->period_ns < NS_PER_S || o->period_ns > MAX_PERIOD_NS)
		return usage_error("--period must be from 1s to 1h");
	VEC_EACH (path, &o->symbols.paths)
		if (access(*path, R_OK))
			return error_os(errno, "--symbols %s", *path);
	return NULL;
}

/* The variables alone send nothing: a pod often has them for its application's sake. */
static struct error *choose_otlp(struct push_options *push, const char *url)
{
	if (push->url)
		return usage_error("--push and --push-otlp cannot be used together");
	push->is_otlp = true;
	push->url = url;
	if (strcmp(url, "env") != 0)
		return NULL;
	const char *protocol = receiver_otlp_setting("PROTOCOL");

	if (protocol && strcmp(protocol, "http/protobuf") != 0)
		return usage_error("OTEL_EXPORTER_OTLP_PROTOCOL is %s, but only http/protobuf is "
				   "sent; give --push-otlp the HTTP address, usually at port 4318",
				   protocol);
	push->url = receiver_otlp_setting("ENDPOINT");
	push->is_exact = push->url == getenv("OTEL_EXPORTER_OTLP_PROFILES_ENDPOINT");
	return push->url ? NULL : usage_error("--push-otlp env needs OTEL_EXPORTER_OTLP_ENDPOINT");
}

static struct error *check_sinks(struct call *call)
{
	struct watch_options *o = &call->options;
	const struct push_options *push = &o->push;

	if (o->max_size < MIN_SIZE || push->spool_size < MIN_SIZE)
		return usage_error(
			"--max-size and --spool-size must be at least 10kB; a plain number is bytes");
	if (call->otlp)
		TRY(choose_otlp(&o->push, call->otlp));
	if (!push->url && (push->auth_file || push->ca_file || push->tenant || push->spool))
		return usage_error(
			"--push-auth, --push-ca, --push-tenant and --spool need --push or --push-otlp");
	if (!call->triggers.count)
		return NULL;
	VEC_EACH (rule, &call->triggers) {
		struct trigger trigger;

		TRY(trigger_parse(&trigger, *rule));
		VEC_PUSH(&o->triggers, trigger);
	}
	if (!o->trigger_duration_ns)
		return usage_error("--trigger-duration must be above 0");
	return o->folder ? NULL : usage_error("--trigger needs --dir, for what it captures");
}

static struct error *check(struct call *call)
{
	VEC_EACH (word, &call->args.words)
		TRY(choice_add(&call->options.choice, *word, false));
	if (call->labels.count > LABELS_MAX_OWN)
		return usage_error("--label may be given %d times at most", LABELS_MAX_OWN);
	VEC_EACH (label, &call->labels)
		TRY(labels_parse(&call->options.labels, *label));
	return check_sampling(call) ?: check_sinks(call);
}

static struct error *run(const struct verb *verb, char **argv, int *status_out)
{
	SCOPED(call_deinit)
	struct call call = { .options = {
				     .pod_logs = "/var/log/pods",
				     .symbols.maps_files = true,
				     .interval_ns = NS_PER_S / 19,
				     .period_ns = 15 * NS_PER_S,
				     .trigger_duration_ns = 30 * NS_PER_S,
				     .cool_down_ns = 600 * NS_PER_S,
				     .max_size = 1000000000,
				     .push.spool_size = 100000000,
				     .notice = show_notice,
				     .run_verb = run_verb,
			     } };
	struct watch_options *o = &call.options;
	const struct option options[] = {
		{ "-e, --event", "EVENT", OPTION_TEXT, &call.events,
		  "What to profile beside cpu: alloc, lock, exception; or several" },
		{ "-i, --interval", "INTERVAL", OPTION_INTERVAL, &o->interval_ns,
		  "Between samples (default 19hz)" },
		{ "--period", "DURATION", OPTION_DURATION, &o->period_ns,
		  "The time that each profile covers (default 15s)" },
		{ "-d, --duration", "DURATION", OPTION_DURATION, &o->duration_ns,
		  "Stop after this long (default: at SIGTERM or Ctrl-C)" },
		{ "--engine", "ENGINE", OPTION_TEXT, &call.engine,
		  "auto (default), perf, agent, jfr or eventpipe" },
		{ "--no-agent", NULL, OPTION_FLAG, &o->forbids_agent,
		  "Load nothing into the processes" },
		ANALYSIS_SYMBOLS_OPTIONS(o),
		{ "--label", "KEY=VALUE", OPTION_LIST, &call.labels,
		  "Add a label, or replace one. May be repeated" },
		{ "--pod-logs", "DIR", OPTION_TEXT, &o->pod_logs,
		  "The kubelet's folder that names the pods (default /var/log/pods)" },
		{ "--dir", "DIR", OPTION_TEXT, &o->folder,
		  "Keep profiles here, and each process's last minute when it ends" },
		{ "--max-size", "SIZE", OPTION_SIZE, &o->max_size, "Of the folder (default 1GB)" },
		{ "--max-age", "DURATION", OPTION_DURATION, &o->max_age_ns,
		  "Remove files that are older (default: no limit)" },
		{ "--push", "URL", OPTION_TEXT, &o->push.url, "Push profiles to this Pyroscope" },
		{ "--push-otlp", "URL", OPTION_TEXT, &call.otlp,
		  "Or to this OTLP/HTTP receiver; 'env' takes OTEL_EXPORTER_OTLP_ENDPOINT" },
		{ "--push-auth", "FILE", OPTION_TEXT, &o->push.auth_file,
		  "Holds USER:PASSWORD or a bearer token" },
		{ "--push-ca", "FILE", OPTION_TEXT, &o->push.ca_file,
		  "The certificates to trust, in place of the system's" },
		{ "--push-tenant", "ID", OPTION_TEXT, &o->push.tenant, "Sent as X-Scope-OrgID" },
		{ "--spool", "DIR", OPTION_TEXT, &o->push.spool,
		  "Where profiles wait to be pushed (default: in ~/.local/state)" },
		{ "--spool-size", "SIZE", OPTION_SIZE, &o->push.spool_size,
		  "Its limit (default 100MB)" },
		{ "--listen", "[ADDRESS:]PORT", OPTION_TEXT, &o->address,
		  "Where to serve HTTP (default 127.0.0.1:6061), or off" },
		{ "--token-file", "FILE", OPTION_TEXT, &o->token_file,
		  "The token that clients must send; required beyond loopback" },
		{ "--trigger", "RULE", OPTION_LIST, &call.triggers,
		  "When to capture, and what: 'cpu>80%:30s', 'memory>80%:heap'. May be repeated" },
		{ "--trigger-duration", "DURATION", OPTION_DURATION, &o->trigger_duration_ns,
		  "How long a recording goes on after its trigger (default 30s)" },
		{ "--cool-down", "DURATION", OPTION_DURATION, &o->cool_down_ns,
		  "The pause before a rule can fire again for a process (default 10m)" },
		{ "--with-arguments", NULL, OPTION_FLAG, &o->with_arguments,
		  "Keep the process's arguments in recordings" },
		{ 0 },
	};

	(void)status_out;
	TRY(args_parse(&call.args, verb, options, argv));
	return check(&call) ?: watch_run(o);
}

const struct verb watch_verb = {
	.name = "watch",
	.summary = "Profile processes continuously, for a folder, a profile store or a scraper",
	.usage =
		"[SELECTOR]... [--dir DIR] [--push URL] [--listen [ADDRESS:]PORT] [--trigger RULE]",
	.details =
		"It takes the managed processes that any SELECTOR matches, or all of them. A SELECTOR is\n"
		"terms such as namespace=shop-*,container!=proxy, with the keys name, service, pod,\n"
		"namespace, container, runtime, pid, ancestor and cgroup; or just a name or a pid.\n"
		"It serves /debug/pprof/profile, /metrics and /healthz.\n\n"
		"A RULE is METRIC>VALUE[:DURATION][:CAPTURE,...], or the same with <. METRIC is any that\n"
		"stats --json has, with or without its unit. With a DURATION, the mean over that counts.\n"
		"A CAPTURE is recording (default), stacks or heap. A recording begins 30 s before.\n"
		"'sideflame report DIR' tells what happened.",
	.run = run,
};
