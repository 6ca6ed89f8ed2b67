#include "source/jfr/recorder.h"

#include "base/fd.h"
#include "base/text.h"
#include "base/units.h"
#include "base/wait.h"
#include "protocol/jvm/attach.h"
#include "protocol/jvm/attach_check.h"
#include "source/feed.h"
#include "source/jfr/budget.h"
#include "source/jfr/repository.h"
#include "source/jfr/reserve.h"
#include "source/jfr/session.h"
#include "source/jfr/settings.h"
#include "source/metrics/source.h"
#include "source/segments.h"
#include "target/access.h"
#include "target/cost.h"

#define TICK_NS (100 * NS_PER_MS)
#define READING_NS (NS_PER_S - TICK_NS / 2)
#define FIRST_LEG_NS (2 * NS_PER_S) /* shows how fast data comes */
#define MIN_LEG_NS NS_PER_S
#define MAX_LEG_NS (30 * NS_PER_S)
#define LAST_GRACE_NS (2 * NS_PER_S)
#define MAX_LEG_SIZE (32 * MIB)
#define SHARE_OF_ROOM 16
#define MIN_DISK_ROOM (3 * MIB) /* beyond what is reserved */
#define MIN_HEADROOM (4 * MIB)
#define STOP_MEMORY (10 * MIB) /* for stopping, and for compiling the code that does it */
#define AMPLE_DISK_ROOM (256 * MIB)
#define JVM_CHUNK_SIZE (12 * MIB)
#define JVM_STACK_DEPTH 64
#define MAX_DUMPED_THREADS 1000 /* a dump pauses the JVM */
#define STACK_DEPTH 512
#define FIRST_START_TIMEOUTS 3 /* it loads and instruments classes */

/* A leg is one of the short recordings that follow each other; see session.h. */
struct recorder {
	struct feed feed;
	const struct target *target;
	const struct recording *recording;
	struct jfr_session session;
	struct jfr_delivery delivery;
	struct cgroup cgroup;
	struct metric_source *metrics; /* NULL if we record for a client, which has its own */
	VEC(struct metric_reading) readings; /* not yet delivered */
	uint64_t reading_due_ns, unix_offset_ns;
	struct jfr_repository repository;
	struct jfr_setting_facts facts;
	int disk; /* a folder on the repository's file system */
	uint64_t least_disk_room; /* with less left there, we stop */
	uint64_t leg_size; /* what one recording of the relay should hold at most */
	uint64_t end_ns;
	uint64_t leg_start_ns, leg_end_ns, next_leg_ns;
	size_t slot;
	unsigned suspensions; /* the guard's count when we last went on */
	bool is_suspended;
	struct error *trouble; /* with the JVM, as against errors on our side */
	char *shortage; /* why we stopped early */
};

static void deinit(struct feed *feed)
{
	struct recorder *r = (struct recorder *)feed;

	jfr_session_deinit(&r->session);
	cgroup_deinit(&r->cgroup);
	metric_source_close(r->metrics);
	free(r->readings.items);
	jfr_repository_deinit(&r->repository);
	fd_close(&r->disk);
	free(r->shortage);
	error_destroy(r->trouble);
}

static struct error *ask(struct recorder *r, const char *command)
{
	return jvm_command(r->target, r->recording->timeout_ns, &r->session.reply, "%s", command);
}

static struct error *configure(struct recorder *r)
{
	SCOPED(buffer_deinit) struct buffer text = { 0 };

	TRY(jfr_settings_text(r->recording, &r->facts, &text));
	return jfr_session_configure(&r->session, jfr_settings_base(&r->facts), buffer_text(&text));
}

/* The depth can be set only until Flight Recorder first runs. A depth that was chosen stays. */
static struct error *deepen_stacks(struct recorder *r)
{
	const struct buffer *reply = &r->session.reply;
	struct error *err = ask(r, "JFR.configure");

	/* If the JVM refuses this, it refuses JFR.start too, with the same message. */
	if (err && err->kind != ERROR_REFUSED)
		return err;
	if (error_ignore(err) || !strstr(reply->data, "Repository path: N/A") ||
	    text_find_number(reply->data, "Stack depth:", 10, 0) != JVM_STACK_DEPTH)
		return NULL;
	return jvm_command(r->target, r->recording->timeout_ns, &r->session.reply,
			   "JFR.configure stackdepth=%d", STACK_DEPTH);
}

/* The repository is new unless it is @folder, which existed before we started. */
static void find_repository(struct recorder *r, const char *folder, uint64_t since_unix_ns)
{
	const char *line = error_ignore(ask(r, "JFR.configure")) ?
				   NULL :
				   text_find_key(r->session.reply.data, "Repository path:");
	SCOPED(mem_drop) char *path = line ? mem_strndup(line, strcspn(line, "\n")) : NULL;

	if (path)
		jfr_repository_open(&r->repository, r->target, path, since_unix_ns,
				    strcmp(path, folder) != 0);
	if (r->repository.folder)
		jfr_guard_show_repository(&r->session.guard, dirfd(r->repository.folder));
}

static void note_safepoint_bias(struct recorder *r)
{
	if (!error_ignore(ask(r, "VM.flags")) &&
	    !strstr(r->session.reply.data, "+DebugNonSafepoints"))
		recording_notice(
			r->recording, true,
			"the time of inlined methods may be given to their callers; start the JVM "
			"with -XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints");
}

/* A recording is in the JVM's folders twice as it stops, and a tmpfs counts as its memory. */
static uint64_t choose_leg_size(const struct recorder *r)
{
	struct resource_limits limits = cgroup_read(&r->cgroup).limits;
	uint64_t room = MIN(limits_memory_room(&limits),
			    MIN(cost_disk_room(r->session.folder), cost_disk_room(r->disk)));

	room = MIN(room / SHARE_OF_ROOM, MAX_LEG_SIZE);
	return r->recording->max_size ? MIN(room, r->recording->max_size / 8) : room;
}

/* Reserve space, so that the JVM can finish its chunk and write its dump, even if the disk fills
 * now. */
static void reserve(struct recorder *r)
{
	jfr_repository_tend(&r->repository, MAX(r->leg_size, MIN_HEADROOM));
	for (size_t slot = 0; slot < JFR_SLOTS; slot++)
		if (r->session.may_run[slot])
			reserve_ahead(r->session.dumps[slot], (r->repository.size / MIB + 1) * MIB);
}

static struct error *start_leg(struct recorder *r, uint64_t length_ns, uint64_t timeout_ns)
{
	uint64_t duration_ns = r->recording->duration_ns;
	uint64_t left_ns = !duration_ns	    ? UINT64_MAX / 2 :
			   r->feed.start_ns ? r->end_ns - MIN(wait_now_ns(), r->end_ns) :
					      duration_ns;

	if (r->recording->shows_live)
		length_ns = MIN_LEG_NS;
	bool is_last = left_ns <= length_ns + length_ns / 2;
	uint64_t lease_ns =
		MIN((is_last ? left_ns : length_ns + 2 * r->recording->timeout_ns), left_ns) +
		LAST_GRACE_NS;

	jfr_guard_alert(&r->session.guard, true);
	TRY(jfr_session_start(&r->session, r->slot, lease_ns,
			      MAX(4 * r->leg_size, 2 * JVM_CHUNK_SIZE), timeout_ns));
	r->leg_start_ns = wait_now_ns();
	r->leg_end_ns = is_last ? WAIT_FOREVER : r->leg_start_ns + length_ns;
	return NULL;
}

static struct error *stop_leg(struct recorder *r, size_t slot)
{
	if (!r->session.may_run[slot])
		return NULL;
	reserve(r);
	jfr_guard_alert(&r->session.guard, true);
	struct error *err = jfr_session_stop(&r->session, slot);

	/* The last one's successor is a chunk of other recordings, if of any. */
	if (r->session.may_run[(slot + 1) % JFR_SLOTS])
		reserve(r);
	else
		jfr_repository_tend(&r->repository, 0);
	jfr_guard_alert(&r->session.guard, false);
	return err;
}

static struct error *attach(struct recorder *r, char **folder_out)
{
	const struct process *process = r->feed.request->subject->process;
	struct diagnosis *diagnosis = r->feed.request->diagnosis;

	if (jvm_diagnose_installation(diagnosis, r->target))
		return error_create(ERROR_REFUSED, "cannot attach to it");
	TRY(jvm_attach(r->target, r->session.timeout_ns, diagnosis));
	if (jfr_diagnose_cost(diagnosis, r->target, r->session.timeout_ns, folder_out))
		return error_create(ERROR_REFUSED, "Flight Recorder was not started");
	if (process)
		recording_note_attached(r->recording, process);
	return NULL;
}

static void read_metrics(struct recorder *r)
{
	struct metric_reading reading;

	if (!r->metrics)
		return;
	metric_source_read(r->metrics, &reading);
	r->reading_due_ns = reading.time_ns + READING_NS;
	reading.time_ns += r->unix_offset_ns;
	VEC_PUSH(&r->readings, reading);
}

static struct error *deliver_metrics(struct recorder *r)
{
	size_t count = r->readings.count;

	r->readings.count = 0;
	r->unix_offset_ns = wait_unix_ns() - wait_now_ns(); /* the clock may have been set */
	return jfr_deliver_metrics(&r->delivery, r->readings.items, count);
}

static struct error *start(struct recorder *r, const struct jfr_options *options)
{
	const struct recording *recording = r->recording;
	SCOPED(mem_drop) char *folder = NULL;

	TRY(attach(r, &folder));
	cgroup_init(&r->cgroup, r->target);
	/* "JDK 8.0_472" or "JDK 21.0.10" */
	TRY(ask(r, "VM.version"));
	r->facts = (struct jfr_setting_facts){
		(unsigned)text_find_number(r->session.reply.data, "JDK", 10, 0),
		.may_dump_threads = !options->is_continuous && !recording->segments &&
				    jvm_thread_count(r->target) <= MAX_DUMPED_THREADS,
		.is_first = true, .chosen = options->settings
	};
	r->disk = target_open_path(r->target, folder);
	TRY(jfr_session_open(&r->session, r->disk, options->client));
	TRY(configure(r));
	TRY(deepen_stacks(r));
	if (recording->is_profile && recording->kind == SAMPLE_CPU)
		note_safepoint_bias(r);
	r->leg_size = choose_leg_size(r);
	uint64_t asked_unix_ns = wait_unix_ns();

	find_repository(r, folder, asked_unix_ns);
	TRY(start_leg(r, FIRST_LEG_NS, FIRST_START_TIMEOUTS * recording->timeout_ns));
	r->feed.start_ns = r->leg_start_ns;
	r->end_ns = recording->duration_ns ? r->feed.start_ns + recording->duration_ns :
					     WAIT_FOREVER;
	if (!r->repository.folder) /* the first recording makes it */
		find_repository(r, folder, asked_unix_ns);
	reserve(r);
	r->least_disk_room = MIN(cost_disk_room(r->disk) / 3 * 2, AMPLE_DISK_ROOM);
	r->least_disk_room = MAX(r->least_disk_room, MIN_DISK_ROOM);
	r->facts.is_first = false;
	error_ignore(configure(r)); /* the next recording then fails to start */
	if (!options->client && !recording->segments)
		r->metrics = metric_source_open(r->target, METRICS_FRUGAL);
	r->unix_offset_ns = wait_unix_ns() - wait_now_ns();
	read_metrics(r);
	return recording->write(recording->context, "", 0);
}

/* What the JVM is about to run out of; or NULL. */
static char *find_shortage(const struct recorder *r)
{
	uint64_t room = cost_disk_room(r->disk);

	if (room < r->least_disk_room)
		return mem_printf("the JVM's temporary folder was filling up, with %s left",
				  units_size(room).text);
	room = cgroup_read(&r->cgroup).memory_room;
	if (room < COST_MEMORY_RESERVE + STOP_MEMORY)
		return mem_printf("the JVM had only %s of memory left under its limit",
				  units_size(room).text);
	room = cost_descriptor_room(r->target);
	if (room < JFR_DESCRIPTOR_RESERVE)
		return mem_printf("the JVM could open only %s more file descriptors",
				  units_count(room).text);
	return NULL;
}

static struct error *take_dump(struct recorder *r, size_t slot)
{
	bool is_written = !r->session.may_run[slot], is_whole = false;

	if (r->session.dumps[slot] < 0)
		return NULL;
	struct error *err = jfr_deliver_dump(&r->delivery, r->session.dumps[slot], &is_whole);

	if (!is_written)
		return err;
	jfr_session_free_slot(&r->session, slot);
	if (!err && !is_whole) {
		r->delivery.has_gap |= !r->repository.chunks.count;
		err = jfr_repository_deliver(&r->repository, &r->delivery, false);
	}
	jfr_repository_forget(&r->repository, &r->delivery);
	return err;
}

/* The guard has stopped the recording, so take what it holds. */
static struct error *suspend(struct recorder *r)
{
	r->is_suspended = true;
	r->trouble = stop_leg(r, r->slot);
	if (r->trouble)
		return NULL;
	TRY(take_dump(r, r->slot));
	r->delivery.starts_afresh = true;
	return NULL;
}

static struct error *change_leg(struct recorder *r)
{
	uint64_t size = r->delivery.size, leg_start_ns = r->leg_start_ns;
	size_t slot = r->slot;

	r->slot = (slot + 1) % JFR_SLOTS;
	r->trouble = start_leg(r, r->next_leg_ns, r->session.timeout_ns) ?: stop_leg(r, slot);
	if (r->trouble)
		return NULL;
	TRY(take_dump(r, slot));
	/* The new recording is under way, but it can be ended before its lease does. */
	double fitting_ns = (double)(r->leg_start_ns - leg_start_ns) * (double)r->leg_size /
			    (double)MAX(r->delivery.size - size, 1);

	r->next_leg_ns = (uint64_t)MAX(MIN(fitting_ns, (double)MAX_LEG_NS), (double)MIN_LEG_NS);
	r->leg_end_ns = MIN(r->leg_end_ns, r->leg_start_ns + r->next_leg_ns + r->next_leg_ns / 2);
	TRY(deliver_metrics(r));
	return segments_cut_until(r->recording->segments, r->recording->context, r->leg_start_ns);
}

static struct error *advance(struct feed *feed, uint64_t now_ns)
{
	struct recorder *r = (struct recorder *)feed;
	unsigned suspensions = *r->session.guard.suspensions;

	if (now_ns >= r->reading_due_ns)
		read_metrics(r);
	r->shortage = find_shortage(r);
	feed->is_done = r->shortage;
	if (feed->is_done)
		return NULL;
	if (r->is_suspended) {
		r->suspensions = suspensions;
		r->is_suspended = suspensions % 2;
		if (!r->is_suspended)
			r->trouble = start_leg(r, FIRST_LEG_NS, r->session.timeout_ns);
	} else if (suspensions != r->suspensions) {
		TRY(suspend(r));
	} else if (now_ns >= r->leg_end_ns ||
		   segments_cut_is_due(r->recording->segments, r->recording->context)) {
		TRY(change_leg(r));
	}
	feed->is_done = r->trouble || r->delivery.is_full;
	if (feed->is_done || r->is_suspended)
		return NULL;
	reserve(r);
	/* The JVM begins a new chunk by itself when one is full. */
	jfr_guard_alert(&r->session.guard, r->repository.size > JVM_CHUNK_SIZE / 3 * 2);
	return NULL;
}

static uint64_t watch(struct feed *feed, poll_list *fds)
{
	const struct recorder *r = (struct recorder *)feed;

	(void)fds;
	return MIN(wait_now_ns() + TICK_NS, r->is_suspended ? WAIT_FOREVER : r->leg_end_ns);
}

/* A JVM that is shutting down refuses connections, and writes its recordings before it is gone. */
static bool await_exit(const struct recorder *r)
{
	uint64_t deadline_ns =
		wait_now_ns() + (r->trouble && r->trouble->os_errno ? r->recording->timeout_ns : 0);

	while (target_is_alive(r->target))
		if (wait_now_ns() >= deadline_ns ||
		    wait_for(-1, 0, wait_now_ns() + TICK_NS / 4) == WAIT_INTERRUPTED)
			return false;
	return true;
}

static void report_outcome(struct recorder *r, const struct error *trouble)
{
	if (trouble)
		recording_notice(r->recording, true, "the recording ended early: %s",
				 trouble->message);
	if (r->shortage)
		recording_notice(r->recording, true, "the recording ended early, since %s",
				 r->shortage);
	if (*r->session.guard.suspensions)
		recording_notice(r->recording, true,
				 "the JVM recorded nothing while sideflame was stopped or blocked");
	if (r->delivery.has_gap)
		recording_notice(
			r->recording, true,
			"part of the recording was lost: the JVM could not write it, or had dropped it by the time it was fetched");
}

static struct error *finish(struct recorder *r)
{
	const size_t slots[JFR_SLOTS] = { (r->slot + 1) % JFR_SLOTS,
					  r->slot }; /* the older first */

	read_metrics(r);
	for (size_t i = 0; i < JFR_SLOTS; i++)
		if (!r->trouble || r->trouble->kind == ERROR_REFUSED)
			r->trouble = error_first(r->trouble, stop_leg(r, slots[i]));
	r->feed.has_ended = await_exit(r);
	if (r->feed.has_failed)
		return NULL;
	for (size_t i = 0; i < JFR_SLOTS; i++)
		TRY(take_dump(r, slots[i]));
	TRY(deliver_metrics(r)); /* an unfinished chunk must be the last */
	if (r->trouble)
		TRY(jfr_repository_deliver(&r->repository, &r->delivery, true));
	r->feed.is_full = r->delivery.is_full;
	report_outcome(r, r->feed.has_ended || !r->delivery.size ? NULL : r->trouble);
	if (r->delivery.size)
		return NULL;
	if (r->delivery.is_full)
		return error_create(ERROR_FAILED,
				    "the first chunk alone is larger than --max-size");
	if (r->feed.has_ended)
		return error_create(ERROR_FAILED,
				    "the JVM ended without writing what it had recorded");
	return MOVE(r->trouble) ?:
				  error_create(ERROR_FAILED, "the JVM could not write its recording");
}

/* A JVM that is about to exit refuses commands in many ways, and none of them says why. */
static struct error *blame_short_command(const struct feed *feed, struct error *err)
{
	struct subject *subject = feed->request->subject;

	if (!err || err->kind == ERROR_USAGE || !subject->command || feed->has_ended ||
	    !launch_wait(&subject->launch, wait_now_ns() + NS_PER_S))
		return err;
	error_destroy(err);
	diagnosis_deinit(feed->request->diagnosis);
	return launch_too_short(&subject->launch, "a JVM");
}

static struct error *stop(struct feed *feed, uint64_t end_ns)
{
	(void)end_ns;
	return blame_short_command(feed, finish((struct recorder *)feed));
}

struct error *jfr_open(const struct request *request, struct feed **feed_out)
{
	static const struct feed_ops ops = { watch, advance, stop, deinit };
	const struct target *target = subject_target(request->subject);
	struct recorder *r = NEW(struct recorder);

	*r = (struct recorder){ { &ops, request, .target = target },
				target,
				request->recording,
				JFR_SESSION_INIT,
				{ request->recording },
				.disk = -1,
				.next_leg_ns = FIRST_LEG_NS };
	r->session.target = target;
	r->session.timeout_ns = request->recording->timeout_ns;
	*feed_out = &r->feed;
	return blame_short_command(&r->feed,
				   start(r, request->options ?: &(struct jfr_options){ 0 }));
}
