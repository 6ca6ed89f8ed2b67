#include "source/jfr/session.h"

#include "base/fd.h"
#include "base/mem.h"
#include "base/wait.h"
#include "format/jfr/header.h"
#include "protocol/jvm/attach.h"
#include "protocol/jvm/attach_check.h"
#include "source/jfr/reserve.h"
#include "target/access.h"
#include "version.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#define POLL_NS (100 * NS_PER_MS)

static char *dump_name(const struct jfr_session *session, size_t slot)
{
	return mem_printf("%s-%zu.jfr", session->name, slot);
}

static char *settings_name(const struct jfr_session *session)
{
	return mem_printf("%s.jfc", session->name);
}

void jfr_session_remove_files(struct jfr_session *session)
{
	SCOPED(mem_drop) char *name = settings_name(session);

	target_remove_file(session->target, session->folder, name);
	for (size_t slot = 0; slot < JFR_SLOTS; slot++)
		jfr_session_free_slot(session, slot);
}

struct error *jfr_session_open(struct jfr_session *session, int disk, pid_t client)
{
	uint64_t id = wait_now_ns();

	if (getrandom(&id, sizeof(id), GRND_NONBLOCK) < 0)
		id ^= (uint64_t)getpid() << 40;
	session->folder = target_open_path(session->target, JVM_TMPDIR);
	if (session->folder < 0)
		return error_os(errno, "cannot open its " JVM_TMPDIR);
	session->name = mem_printf(JFR_OWN_RECORDING SIDEFLAME_VERSION "-%016" PRIx64, id);
	SCOPED(ballast_deinit) struct ballast ballast = BALLAST_INIT;

	ballast_create(&ballast, session->target, disk, session->name);
	return jfr_guard_start(session, &ballast, client);
}

struct error *jfr_session_configure(struct jfr_session *session, const char *built_in,
				    const char *text)
{
	SCOPED(mem_drop) char *name = settings_name(session);

	if (session->settings)
		target_remove_file(session->target, session->folder, name);
	mem_replace(&session->settings, mem_printf("%s%s" JVM_TMPDIR "/%s", built_in ?: "",
						   built_in ? " settings=" : "", name));
	if (!target_create_file(session->target, session->folder, name, text))
		return error_os(errno, "cannot write the recording's settings to its " JVM_TMPDIR);
	return NULL;
}

void jfr_session_deinit(struct jfr_session *session)
{
	bool may_run = (session->may_run[0] || session->may_run[1]) &&
		       target_is_alive(session->target);

	if (session->name && !may_run)
		jfr_session_remove_files(session);
	jfr_guard_deinit(&session->guard, may_run);
	for (size_t slot = 0; slot < JFR_SLOTS; slot++)
		fd_close(&session->dumps[slot]);
	fd_close(&session->folder);
	free(session->name);
	free(session->settings);
	buffer_deinit(&session->reply);
}

/* The JVM would make it readable by all. It cannot write to one that we could not give to it. */
static void create_dump(const struct jfr_session *session, const char *name)
{
	const struct target *target = session->target;
	SCOPED(fd_close)
	int fd = target_create_file(target, session->folder, name, "") ?
			 target_open_in(target, session->folder, name) :
			 -1;
	struct stat status;

	if (fstat(fd, &status) || status.st_uid != target->credentials.uid)
		target_remove_file(target, session->folder, name);
}

struct error *jfr_session_start(struct jfr_session *session, size_t slot, uint64_t lease_ns,
				uint64_t max_size, uint64_t timeout_ns)
{
	SCOPED(mem_drop) char *name = dump_name(session, slot);

	create_dump(session, name);
	struct error *err = jvm_command(session->target, timeout_ns, &session->reply,
					"JFR.start name=%s-%zu settings=%s duration=%" PRIu64
					"s maxsize=%" PRIu64 " filename=" JVM_TMPDIR "/%s",
					session->name, slot, session->settings,
					(lease_ns + NS_PER_S - 1) / NS_PER_S, max_size, name);

	if (!err && !strstr(session->reply.data, "Started recording"))
		err = jvm_refusal("JFR.start", &session->reply);
	session->may_run[slot] = !err || err->kind == ERROR_TIMEOUT ||
				 err->kind == ERROR_INTERRUPTED;
	if (err)
		return err;
	/* Held open, it outlives the container whose file system it is on. */
	session->dumps[slot] = reserve_open(session->target, session->folder, name);
	return session->dumps[slot] >= 0 ?
		       NULL :
		       error_os(errno, "cannot open its " JVM_TMPDIR "/%s", name);
}

/* A recording that has ended by itself is listed until it has been written. */
static struct error *await_written(struct jfr_session *session, size_t slot)
{
	SCOPED(mem_drop) char *name = mem_printf("%s-%zu", session->name, slot);
	uint64_t deadline_ns = wait_now_ns() + session->timeout_ns;

	for (;;) {
		TRY(jvm_command(session->target, session->timeout_ns, &session->reply,
				"JFR.check"));
		if (!strstr(session->reply.data, name))
			return NULL;
		if (wait_now_ns() >= deadline_ns)
			return error_create(ERROR_REFUSED, "the JVM has not written its recording");
		wait_for(-1, 0, wait_now_ns() + POLL_NS);
	}
}

struct error *jfr_session_stop(struct jfr_session *session, size_t slot)
{
	struct error *err = jvm_command(session->target, session->timeout_ns, &session->reply,
					"JFR.stop name=%s-%zu", session->name, slot);

	if (err && err->kind != ERROR_REFUSED)
		return err;
	if (error_ignore(err) || !strstr(session->reply.data, "Stopped recording"))
		TRY(await_written(session, slot));
	session->may_run[slot] = false;
	return NULL;
}

void jfr_session_free_slot(struct jfr_session *session, size_t slot)
{
	SCOPED(mem_drop) char *name = dump_name(session, slot);

	fd_close(&session->dumps[slot]);
	target_remove_file(session->target, session->folder, name);
}
