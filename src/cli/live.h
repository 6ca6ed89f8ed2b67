/* live.h: what collect and profile share: find the target, record it, and write the outputs. */
#pragma once

#include "cli/outputs.h"
#include "cli/select.h"
#include "format/reader.h"
#include "session/session.h"
#include "source/agent/recorder.h"
#include "source/eventpipe/recorder.h"
#include "source/jfr/recorder.h"

struct live {
	struct args args;
	struct selection selection;
	struct analysis analysis;
	struct outputs outputs;
	struct eventpipe_options eventpipe;
	struct agent_options agent;
	struct jfr_options jfr;
	struct lttng_options *lttng; /* NULL unless the outputs are planned for that engine */
	struct recording recording;
	const char *engine, *port;
	bool shows_child_io;
	bool is_retry; /* so why an engine is passed over has been said */
	bool only_metrics; /* of a process, in place of what ->recording asks for */
	bool answers_end; /* ->conclude is called even if the process ends before recording begins
			   */
	bool keeps_stdout; /* for an output that is not among ->outputs */

	/** If set, it is called several times a second, in place of showing progress. */
	void (*tick)(void *context);
	void *tick_context;
	bool reads_keys; /* ->tick does, so Enter stops nothing */

	/** If set, it takes the place of writing the outputs, once the reader has finished. */
	struct error *(*conclude)(void *context);

	/** If set, it prints what was found, before the details and the outputs. */
	struct error *(*answer)(const struct live *live);

	char *found_port; /* of a process that only a shared temporary folder shows us */
	struct session session;
	struct reader *reader;
	int child_status; /* of a launched command that ended by itself; else 0 */
};

#define LIVE_INIT ((struct live){ .recording.timeout_ns = 10 * NS_PER_S, .session = SESSION_INIT })

#define LIVE_SETTINGS_OPTION(l, help) \
	{ \
		"--settings", "NAME|FILE", OPTION_TEXT, &(l)->jfr.settings, help \
	}

#define LIVE_OPTIONS(l) \
	{ "--engine", "ENGINE", OPTION_TEXT, &(l)->engine, \
	  "auto (default), perf, agent, procmem, jfr, eventpipe or lttng" }, \
		{ "--diagnostic-port, --dport", "PATH[,connect]", OPTION_TEXT, &(l)->port, \
		  "Wait for a process at this socket, or connect to it" }, \
		{ "--buffersize", "MB", OPTION_NUMBER, &(l)->eventpipe.buffer_mb, \
		  "The buffer in the process (default 256, or less if memory is short)" }, \
		{ "--max-size", "SIZE", OPTION_SIZE, &(l)->recording.max_size, \
		  "Stop before the trace exceeds this, such as 100MB" }, \
	{ \
		"--timeout", "DURATION", OPTION_DURATION, &(l)->recording.timeout_ns, \
			"How long the process may take over each step (default 10s)" \
	}

void live_deinit(struct live *live);

/** Check the parsed options, and find the target unless it is to be launched or awaited. */
MUST_CHECK struct error *live_choose_target(struct live *live);

/** "Shop (pid 4242)", clean. The caller frees it. */
char *live_describe_target(const struct live *live);

/** Whether --engine names @engine or, if it names none, the chosen target is made for it. */
bool live_means_engine(const struct live *live, const char *engine);

/**
 * "NAME_yyyyMMdd_HHmmss" with the extension of @format. NAME is the application's if
 * @by_application, else the program's, as dotnet-trace has it. The caller frees it.
 */
char *live_default_path(const struct live *live, bool by_application,
			const struct write_format *format);

/** Record, then write the outputs, which have been added and the analysis started by now. */
MUST_CHECK struct error *live_record(struct live *live);
