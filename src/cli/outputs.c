#include "cli/outputs.h"

#include "base/text.h"
#include "base/wait.h"
#include "cli/message.h"
#include "report/findings.h"
#include "runtime/purposes.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

/* A timeline of this size takes long enough to write to be worth a word. */
#define SLOW_TIMELINE_BYTES 100000000

/* For a live process: nettrace or JFR, as the engine makes it. With no name, it rules none out. */
static const struct write_format any_recording = { NULL, { ".recording" } };

void outputs_deinit(struct outputs *outputs)
{
	VEC_EACH (planned, &outputs->list) {
		output_close(planned->output);
		free(planned->path);
	}
	free(outputs->list.items);
	event_queue_destroy(outputs->events);
	ctf_writer_close(outputs->ctf);
	free(outputs->ctf_path);
}

struct error *outputs_find_format(const char *name, const struct write_format **format_out)
{
	SCOPED(buffer_deinit) struct buffer known = { 0 };

	*format_out = write_format_by_name(name);
	if (*format_out)
		return NULL;
	write_format_list(&known);
	return usage_error("unknown format '%s'; use one of %s", name, buffer_text(&known));
}

static void cut_extension(char *path)
{
	char *dot = strrchr(text_basename(path), '.');

	if (dot && dot != text_basename(path))
		*dot = '\0';
}

char *outputs_rename(const char *path, const struct write_format *format)
{
	static const char *const outer[] = { ".gz", ".zst", ".zip" };
	/* A folder may be given as "trace/" or as ".". */
	bool is_folder = !*text_basename(path) || text_ends_with(path, ".");
	SCOPED(mem_drop) char *stem = (is_folder ? realpath(path, NULL) : NULL) ?: mem_strdup(path);

	for (size_t i = 0; i < ARRAY_SIZE(outer); i++)
		if (text_ends_with(stem, outer[i]))
			cut_extension(stem);
	if (text_ends_with(stem, ".speedscope.json") || text_ends_with(stem, ".chromium.json"))
		cut_extension(stem);
	cut_extension(stem);
	return mem_printf("%s%s", stem, format->extensions[0]);
}

static struct error *add_ctf(struct outputs *outputs, const char *path)
{
	if (outputs->ctf)
		return usage_error("only one output can be CTF");
	if (!strcmp(path, "-"))
		return usage_error("a CTF trace is a folder, and cannot go to standard output");
	outputs->ctf_path = mem_strdup(path);
	return ctf_writer_open(path, outputs->are_irreplaceable, &outputs->ctf);
}

static struct error *add(struct outputs *outputs, const char *path,
			 const struct write_format *format, bool is_made_up)
{
	struct planned_output planned = { .format = format ?: write_format_by_path(path) };

	if (outputs->are_irreplaceable && text_ends_with(path, any_recording.extensions[0]))
		planned.format = &any_recording;
	if (!planned.format)
		return usage_error(
			"the name '%s' does not tell which format to write; add --format", path);
	if (planned.format == &ctf_format)
		return add_ctf(outputs, path);
	VEC_EACH (other, &outputs->list) {
		if (!strcmp(other->path, path))
			return usage_error("two outputs would both go to '%s'", path);
		if (!other->format->write && !planned.format->write)
			return usage_error("only one output can be the trace itself");
	}
	if (!strcmp(path, "-") && planned.format->is_binary && isatty(STDOUT_FILENO))
		return usage_error("%s is binary, and standard output is a terminal; redirect it "
				   "(with kubectl or docker, leave out -t)",
				   planned.format->name);
	TRY(is_made_up ? output_open_unfollowed(path, &planned.output) :
			 output_open(path, &planned.output));
	planned.output->is_irreplaceable = outputs->are_irreplaceable;
	planned.path = mem_strdup(path);
	VEC_PUSH(&outputs->list, planned);
	return NULL;
}

struct error *outputs_add(struct outputs *outputs, const char *path,
			  const struct write_format *format)
{
	return add(outputs, path, format, false);
}

struct error *outputs_add_made_up(struct outputs *outputs, const char *path,
				  const struct write_format *format)
{
	return add(outputs, path, format, true);
}

struct output *outputs_trace(const struct outputs *outputs)
{
	VEC_EACH (planned, &outputs->list)
		if (!planned->format->write)
			return planned->output;
	return NULL;
}

const char *outputs_trace_format(const struct outputs *outputs)
{
	VEC_EACH (planned, &outputs->list)
		if (!planned->format->write)
			return planned->format->name;
	return NULL;
}

bool outputs_use_stdout(const struct outputs *outputs)
{
	VEC_EACH (planned, &outputs->list)
		if (!strcmp(planned->path, "-") || !strcmp(planned->path, "/dev/stdout"))
			return true;
	return false;
}

static bool outputs_need_samples(const struct outputs *outputs)
{
	return outputs->list.count > (outputs_trace(outputs) ? 1U : 0U);
}

/* The bits of enum sample_detail that the outputs need. */
static unsigned outputs_details(const struct outputs *outputs)
{
	unsigned details = outputs->by_thread ? DETAIL_THREADS : 0;

	VEC_EACH (planned, &outputs->list) {
		bool is_timeless = planned->format->is_interactive &&
				   outputs->timeline == TRISTATE_FALSE;

		details |= planned->format->details & ~(is_timeless ? DETAIL_TIMELINE : 0U);
	}
	return details;
}

struct error *outputs_start(struct outputs *outputs, struct analysis *analysis, bool with_samples)
{
	if (outputs->with_stacks && !outputs->ctf)
		return usage_error("--stacks is for --format ctf");
	analysis->is_drawn = true;
	VEC_EACH (planned, &outputs->list)
		analysis->wants_all_kinds |= planned->format->is_interactive;
	TRY(analysis_start(analysis, with_samples || outputs_need_samples(outputs),
			   analysis->details | outputs_details(outputs)));
	if (outputs->ctf)
		outputs->events = event_queue_create(
			analysis->profile, ctf_writer_consumer(outputs->ctf, analysis->profile),
			&(struct event_queue_options){ .with_stacks = outputs->with_stacks,
						       .with_arguments =
							       analysis->with_arguments });
	return NULL;
}

static void stop_if_moved(struct outputs *outputs, const struct output *output)
{
	if (!output || !output->moved_to || outputs->has_told_of_move)
		return;
	outputs->has_told_of_move = true;
	message_warning("cannot write %s: %s; ending the recording, which goes to %s", output->name,
			strerror(output->move_errno), output->moved_to);
	if (!wait_interrupts())
		raise(SIGINT);
}

struct error *outputs_take_trace(struct outputs *outputs, const void *data, size_t size)
{
	struct output *trace = outputs_trace(outputs);

	/* It has its name from the first bytes on, so that all is there if we are killed. */
	if (trace) {
		buffer_add(&trace->buffer, data, size);
		TRY(output_publish(trace));
	}
	stop_if_moved(outputs, trace);
	stop_if_moved(outputs, outputs->ctf ? ctf_writer_stream(outputs->ctf) : NULL);
	return NULL;
}

static struct error *write_ctf(const struct outputs *outputs)
{
	uint64_t late = event_queue_totals(outputs->events).late, size;

	TRY(ctf_writer_publish(outputs->ctf, &size));
	if (late)
		message_warning(
			"%s: %s events came too late for their place, and have a later time",
			outputs->ctf_path, units_count(late).text);
	if (!outputs->is_part_of_another)
		message_note("Wrote %s (%s)", outputs->ctf_path, units_size(size).text);
	return NULL;
}

static struct error *write_one(const struct outputs *outputs, const struct planned_output *planned,
			       struct view view)
{
	if (planned->format->is_interactive) {
		bool has_verdict = !outputs->findings && !view.baseline &&
				   !view.series->is_inverted;
		SCOPED(mem_drop)
		char *findings =
			has_verdict ? findings_of_profile(view.profile, runtime_purpose_of) : NULL;

		view.findings = findings ?: outputs->findings;
		view.as_timeline = outputs->timeline != TRISTATE_FALSE;
		view.by_thread = outputs->by_thread;
		planned->format->write(&view, planned->output);
		return NULL;
	}
	view.as_timeline = planned->format->timeline_bytes && outputs->timeline != TRISTATE_FALSE &&
			   series_kind(view.series)->unit == UNIT_NANOSECONDS;
	uint64_t bytes = view.as_timeline ? planned->format->timeline_bytes(&view) : 0;

	if (bytes > TIMELINE_MAX_BYTES && outputs->timeline != TRISTATE_TRUE) {
		message_warning(
			"%s: a timeline would take about %s, too much for its viewer, so each "
			"thread's samples are aggregated instead; --timeline writes it anyway",
			planned->output->name, units_size(bytes).text);
		view.as_timeline = false;
	} else if (bytes > SLOW_TIMELINE_BYTES) {
		message_progress_clear();
		message_progress("Writing about %s (%s)", units_size(bytes).text,
				 planned->output->name);
	}
	TRY(error_wrap(write_format_check(planned->format, &view), "cannot write %s",
		       planned->output->name));
	planned->format->write(&view, planned->output);
	if (planned->format->details & DETAIL_RECORDS)
		TRY(records_error(view.profile->records));
	return planned->format->timeline_bytes ? timeline_error(view.series->timeline) : NULL;
}

/* Returns the error to report of @first and this output's. */
static struct error *finish(const struct outputs *outputs, const struct planned_output *planned,
			    const struct view *view, struct error *first)
{
	if (planned->format->write && !view->series)
		return first;
	struct error *err = planned->format->write ? write_one(outputs, planned, *view) : NULL;

	err = err ?: output_finish(planned->output);
	if (!err && strcmp(planned->path, "-") != 0)
		message_note("Wrote %s (%s)", planned->path,
			     units_size(output_size(planned->output)).text);
	/* Only one error is returned, and each output that has moved must say where to. */
	if (err && first && planned->output->moved_to) {
		message_error("%s", err->message);
		error_destroy(err);
		return first;
	}
	/* A closed pipe is no failure, so it must not hide one. */
	return first && first->os_errno == EPIPE ? error_first(err, first) :
						   error_first(first, err);
}

struct error *outputs_write(struct outputs *outputs, struct analysis *analysis)
{
	struct view view = { .profile = analysis->profile,
			     .series = analysis->series,
			     .facts = &analysis->facts,
			     .baseline = outputs->baseline };
	SCOPED(mem_drop) char *title = NULL;
	struct error *first = outputs->ctf ? write_ctf(outputs) : NULL;
	bool splits = analysis->series && outputs->by_thread;

	/* A drawing is as public as what it was made from. */
	VEC_EACH (planned, &outputs->list)
		planned->output->is_public = planned->format->write && !analysis->with_arguments &&
					     analysis->inputs &&
					     analysis->public_inputs == analysis->inputs;
	if (analysis->series) {
		title = outputs->title ? text_clean_copy(outputs->title) :
					 facts_title(analysis->profile, analysis->series);
		view.title = title;
	}
	VEC_EACH (planned, &outputs->list)
		if (!splits || planned->format->is_interactive)
			first = finish(outputs, planned, &view, first);
	if (!splits)
		return first;
	struct error *err = profile_split_by_thread(analysis->profile, analysis->series);

	if (err)
		return error_first(first, err);
	VEC_EACH (planned, &outputs->list)
		if (!planned->format->is_interactive)
			first = finish(outputs, planned, &view, first);
	return first;
}
