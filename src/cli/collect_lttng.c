#include "cli/collect_lttng.h"

#include "base/folder.h"
#include "base/scratch.h"
#include "base/text.h"
#include "base/wait.h"
#include "cli/message.h"
#include "format/ctf/writer.h"
#include "format/zip/writer.h"
#include "runtime/dotnet/events.h"
#include "source/lttng/lttng.h"
#include "source/lttng/sampler.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#define ZIP_EXTENSION ".trace.zip" /* by which PerfView knows it */
#define ZIP_TRACE "lttngTrace"
#define KEYWORD_CONTENTION 0x4000

struct plan {
	char *path; /* of the result */
	struct output *zip;
	struct scratch scratch; /* if that is no file */
	char *folder, *trace, *samples, *streams; /* full paths; the last is to be removed */
	bool owns_folder; /* it is to be removed */
	struct lttng_options options;
};

static void plan_deinit(struct plan *plan)
{
	if (plan->owns_folder)
		folder_remove(plan->folder);
	else if (plan->streams)
		folder_remove(plan->streams);
	scratch_close(&plan->scratch);
	output_close(plan->zip);
	tracepoints_deinit(&plan->options.tracepoints);
	free(plan->path);
	free(plan->folder);
	free(plan->trace);
	free(plan->streams);
	free(plan->samples);
	free(plan->options.moved_to);
}

static bool wants_zip(const struct lttng_request *request)
{
	return request->format ? !strcasecmp(request->format, "perfcollect") :
				 request->path && text_ends_with(request->path, ZIP_EXTENSION);
}

bool collect_lttng_is_meant(const struct live *live, const struct lttng_request *request)
{
	return wants_zip(request) || request->tracepoints || live_means_engine(live, "lttng");
}

static struct error *check_request(const struct live *live, const struct lttng_request *request)
{
	const struct write_format *named =
		request->path && !request->format ? write_format_by_path(request->path) : NULL;
	const char *format = request->format ?: named ? named->name : "ctf";

	if (engine_find(live->engine) && !live_means_engine(live, "lttng"))
		return usage_error("%s needs the lttng engine",
				   request->tracepoints ? "--tracepoints" : "perfcollect's zip");
	if (live->eventpipe.stop_rule.provider)
		return usage_error("the lttng engine cannot stop at an event");
	if (!wants_zip(request) && strcasecmp(format, "ctf") != 0)
		return usage_error("the lttng engine writes ctf or perfcollect, not %s; "
				   "'sideflame profile' takes samples",
				   format);
	if (!wants_zip(request) && request->path && !strcmp(request->path, "-"))
		return usage_error(
			"a CTF trace is a folder; --format perfcollect can go to standard output");
	return NULL;
}

static struct error *choose_tracepoints(struct live *live, const struct lttng_request *request,
					struct lttng_options *options)
{
	struct providers *providers = &live->eventpipe.providers;
	struct tracepoints *tracepoints = &options->tracepoints;

	/* perfcollect has it by default. */
	if (!request->has_providers)
		providers_find(providers, DOTNET_RUNTIME_PROVIDER)->keywords |= KEYWORD_CONTENTION;
	if (request->has_providers || !request->tracepoints)
		TRY(tracepoints_add_providers(tracepoints, providers));
	if (request->tracepoints)
		TRY(tracepoints_add_names(tracepoints, request->tracepoints));
	options->has_own_names = request->tracepoints;
	if (!tracepoints->names.size && !tracepoints->sources.size)
		return usage_error(
			"LTTng has no sampler; --format perfcollect adds CPU samples to other events");
	return NULL;
}

static struct error *resolve_folder(struct plan *plan)
{
	char *full = realpath(plan->folder, NULL);

	if (!full)
		return error_os(errno, "cannot find %s", plan->folder);
	mem_replace(&plan->folder, full);
	return NULL;
}

/* The daemon writes straight into it, so the trace is there even if we are killed. */
static struct error *plan_folder(struct plan *plan, bool is_made_up)
{
	plan->folder = mem_strdup(plan->path);
	plan->owns_folder = !mkdir(plan->path, 0700);
	if (!plan->owns_folder && (errno != EEXIST || is_made_up))
		return error_os(errno, "cannot create %s", plan->path);
	if (!plan->owns_folder && !folder_is_empty(plan->path))
		return error_create(ERROR_FAILED, "%s exists, and is not an empty folder",
				    plan->path);
	TRY(resolve_folder(plan));
	plan->trace = mem_strdup(plan->folder);
	/* The daemon would open it to the group. A folder that the user made keeps its mode. */
	plan->streams = mem_printf("%s/ust", plan->folder);
	return mkdir(plan->streams, 0700) ? error_os(errno, "cannot create %s", plan->streams) :
					    NULL;
}

/* Its contents gather beside it, where there is room for a trace and where a kill leaves them. */
static struct error *plan_zip(struct plan *plan, bool is_made_up)
{
	if (strcmp(plan->path, "-") != 0 && !text_ends_with(plan->path, ZIP_EXTENSION))
		message_warning("PerfView opens it only if its name ends in " ZIP_EXTENSION);
	if (!strcmp(plan->path, "-") && isatty(STDOUT_FILENO))
		return usage_error(
			"a zip is binary, and standard output is a terminal; redirect it");
	TRY((is_made_up ? output_open_unfollowed : output_open)(plan->path, &plan->zip));
	plan->zip->is_irreplaceable = true;
	if (!plan->zip->path)
		TRY(scratch_open(&plan->scratch));
	plan->folder = plan->zip->path ? mem_printf("%s.XXXXXX", plan->path) :
					 mem_printf("%s/XXXXXX", plan->scratch.path);
	/* The folder around a bind-mounted file may be read-only. */
	if (!mkdtemp(plan->folder))
		mem_replace(&plan->folder, folder_make_temporary(0));
	if (!plan->folder)
		return error_os(errno, "cannot make a folder for the contents of %s",
				plan->zip->name);
	plan->owns_folder = true;
	TRY(resolve_folder(plan));
	plan->samples = mem_printf("%s/perf.data.txt", plan->folder);
	plan->trace = mem_printf("%s/" ZIP_TRACE, plan->folder);
	return mkdir(plan->trace, 0700) ? error_os(errno, "cannot create %s", plan->trace) : NULL;
}

static struct error *write_zip(struct plan *plan)
{
	const char *file = plan->zip->path ? text_basename(plan->path) : "sideflame" ZIP_EXTENSION;
	SCOPED(mem_drop)
	char *name = mem_strndup(file, strlen(file) - (text_ends_with(file, ".zip") ? 4 : 0));

	/* TraceEvent refuses streams without events. */
	if (!plan->options.totals.event_bytes)
		folder_remove(plan->trace);
	message_progress("Compressing");
	struct error *err = zip_write_folder(plan->zip, plan->folder, *name ? name : "trace") ?:
				    output_publish(plan->zip);

	if (err) {
		plan->owns_folder = false;
		folder_make_private(plan->folder);
		err->os_errno = 0; /* a closed pipe is a failure here */
		return plan->scratch.path ? err :
					    error_wrap(err, "the trace stays in %s", plan->folder);
	}
	TRY(output_finish(plan->zip));
	if (strcmp(plan->path, "-") != 0)
		message_note("Wrote %s (%s)", plan->path, units_size(output_size(plan->zip)).text);
	return NULL;
}

/* The trace was deleted while it was written, and the engine has put it in @trace. */
static struct error *gather_anew(struct plan *plan, const char *trace)
{
	SCOPED(mem_drop) char *folder = mem_printf("%s.XXXXXX", trace);
	SCOPED(mem_drop) char *inner = mkdtemp(folder) ? mem_printf("%s/" ZIP_TRACE, folder) : NULL;

	if (!inner || rename(trace, inner))
		return error_os(errno, "the trace stays in %s", trace);
	rmdir(plan->folder);
	mem_replace(&plan->folder, MOVE(folder));
	mem_replace(&plan->trace, MOVE(inner));
	return NULL;
}

static struct error *keep_result(struct plan *plan)
{
	const struct stream_totals *totals = &plan->options.totals;
	const char *moved_to = plan->options.moved_to;

	if (plan->zip && moved_to)
		TRY(gather_anew(plan, moved_to));
	if (plan->zip)
		return totals->event_bytes || !access(plan->samples, F_OK) ? write_zip(plan) : NULL;
	if (moved_to) {
		folder_make_private(moved_to);
		return error_create(ERROR_FAILED,
				    "%s was deleted; the trace is saved as %s instead", plan->path,
				    moved_to);
	}
	if (!totals->event_bytes)
		return NULL;
	folder_make_private(plan->owns_folder ? plan->folder : plan->streams);
	plan->owns_folder = false;
	mem_replace(&plan->streams, NULL);
	message_note("Wrote %s (%s)", plan->path, units_size(totals->size).text);
	return NULL;
}

/* The second may say where the trace is, so the first must not hide it. */
static struct error *keep_both(struct error *first, struct error *second)
{
	if (first && second)
		message_error("%s", second->message);
	return error_first(first, second);
}

static bool has_only_eventpipe(const struct live *live)
{
	const struct process *process = live->session.subject.process;

	return process && process->runtime.has_eventpipe && !process->runtime.has_tracepoints &&
	       !live_means_engine(live, "lttng");
}

static void show_warning(void *context, bool is_warning, const char *text)
{
	(void)context, (void)is_warning;
	message_warning("%s", text);
}

/* The same zip with no LTTng, for a runtime that has no tracepoints: we write its CTF ourselves. */
static struct error *zip_from_eventpipe(struct live *live, struct plan *plan)
{
	struct lttng_sampler sampler = { 0 };

	TRY(outputs_add(&live->outputs, plan->trace, &ctf_format));
	live->outputs.is_part_of_another = true;
	TRY(outputs_start(&live->outputs, &live->analysis, false));
	message_note("%s has no tracepoints, so PerfView will show the zip's CPU samples alone; "
		     "its events are for babeltrace and 'sideflame events'.",
		     live->session.subject.process->runtime.name);
	wait_catch_interrupts(); /* by one of which the sampler is stopped */
	lttng_sampler_start(&sampler, live->session.subject.process,
			    &(struct recording){ .symbols = &live->analysis.symbols,
						 .timeout_ns = live->recording.timeout_ns,
						 .notice = show_warning },
			    plan->samples);
	struct error *err = live_record(live);

	lttng_sampler_stop(&sampler);
	plan->options.totals.event_bytes = !folder_is_empty(plan->trace);
	return live->session.has_begun ? keep_both(err, keep_result(plan)) : err;
}

struct error *collect_lttng(struct live *live, const struct lttng_request *request, int *status_out)
{
	const struct write_format naming = { .extensions = { wants_zip(request) ? ZIP_EXTENSION :
										  ".ctf" } };
	SCOPED(plan_deinit) struct plan plan = { .options.buffer_mb = live->eventpipe.buffer_mb };
	bool uses_eventpipe = !request->tracepoints && has_only_eventpipe(live);

	TRY(check_request(live, request));
	if (!uses_eventpipe)
		TRY(choose_tracepoints(live, request, &plan.options));
	plan.path = request->path ? mem_strdup(request->path) :
				    live_default_path(live, true, &naming);
	TRY(wants_zip(request) ? plan_zip(&plan, !request->path) :
				 plan_folder(&plan, !request->path));
	if (uses_eventpipe)
		return zip_from_eventpipe(live, &plan);
	TRY(analysis_start(&live->analysis, false, 0));
	plan.options.folder = plan.trace;
	plan.options.samples = plan.samples;
	live->engine = "lttng";
	live->lttng = &plan.options;
	live->keeps_stdout = plan.zip && !plan.zip->path;
	message_set_quiet(live->shows_child_io);

	struct error *err = live_record(live);

	*status_out = live->child_status;
	if (live->session.has_begun)
		err = keep_both(err, keep_result(&plan));
	if (!err && live->analysis.strict &&
	    (plan.options.totals.lost_events || plan.options.is_cut_short))
		return error_create(ERROR_FAILED, "%s: %s, and --strict was given", plan.path,
				    plan.options.is_cut_short ? "the trace is not whole" :
								"events were lost");
	return err;
}
