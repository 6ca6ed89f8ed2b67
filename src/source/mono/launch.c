#include "source/mono/launch.h"

#include "base/fd.h"
#include "base/folder.h"
#include "base/text.h"
#include "base/units.h"
#include "base/wait.h"
#include "source/mono/module.h"
#include "target/access.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/un.h>
#include <unistd.h>

#define POLL_NS (20 * NS_PER_MS)
#define MAX_SCRIPT (64 * KIB)
#define FOLDER_FD 100 /* above those that scripts use */
#define FOLDER_PATH "/proc/self/fd/%d"
#define HOLD_NAME "/hold"
#define LIBRARY_VARIABLE "LD_LIBRARY_PATH"

static bool is_among(const char *path, const char *const *names)
{
	while (*names && strcmp(text_basename(path), *names) != 0)
		names++;
	return *names;
}

static bool is_mono(const char *path)
{
	return is_among(path,
			(const char *[]){ "mono", "mono-sgen", "mono-boehm", "mono64", NULL });
}

/* To any other program, "mono" is just an argument. */
static bool runs_its_arguments(const char *path)
{
	return is_among(path,
			(const char *[]){ "sh", "bash", "dash", "env", "nice", "nohup", "setsid",
					  "stdbuf", "taskset", "time", "timeout", NULL });
}

/* Takes @text apart. Comments do not count, and a command that names dotnet too is dotnet's. */
static bool script_runs_mono(char *text)
{
	bool found = false;

	for (char *line, *word; (line = strsep(&text, "\n"));)
		while ((word = strsep(&line, " \t\r\"'`;&|(){}=")) && *word != '#') {
			if (!strcmp(text_basename(word), "dotnet"))
				return false;
			found |= is_mono(word);
		}
	return found;
}

static void add_script(struct buffer *text, const char *path)
{
	SCOPED(fd_close) int fd = fd_open_regular(open(path, O_PATH | O_CLOEXEC));
	SCOPED(buffer_deinit) struct buffer script = { 0 };

	if (fd >= 0 && fd_read_all(fd, MAX_SCRIPT, &script) &&
	    (text_starts_with(script.data, "#!") || text_ends_with(path, ".sh")))
		buffer_printf(text, "%s\n", script.data);
}

bool mono_is_command(char **argv)
{
	SCOPED(mem_drop) char *program = folder_find_program(argv[0]);
	SCOPED(buffer_deinit) struct buffer text = { 0 };

	if (is_mono(argv[0]) || text_ends_with(argv[0], ".exe"))
		return true;
	if (program)
		add_script(&text, program);
	for (char **word = argv; *word && runs_its_arguments(argv[0]); word++) {
		buffer_printf(&text, "%s\n", *word);
		if (text_ends_with(*word, ".sh"))
			add_script(&text, *word);
	}
	return script_runs_mono(buffer_text(&text));
}

/* Where the folder's files may not be run, a link to a memory file of ours does. */
static struct error *place_module(struct mono_launch *launch, int folder)
{
	struct bytes module;
	struct statvfs system;
	char path[64];

	TRY(mono_module_bytes(&module));
	bool is_noexec = !fstatvfs(folder, &system) && (system.f_flag & ST_NOEXEC);

	launch->module = is_noexec ? memfd_create(MONO_MODULE_FILE, MFD_CLOEXEC) :
				     openat(folder, MONO_MODULE_FILE,
					    O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
	snprintf(path, sizeof(path), "/proc/%d/fd/%d", getpid(), launch->module);
	if (launch->module < 0 || !fd_write_all(launch->module, module.data, module.size) ||
	    (is_noexec && symlinkat(path, folder, MONO_MODULE_FILE)))
		return error_os(errno, "cannot write the Mono module in %s", launch->folder.path);
	return NULL;
}

/*
 * The command gets the folder as a descriptor. A path would stay in the environment of its
 * descendants, for whoever makes a folder of that name after us to plant libraries in.
 */
struct error *mono_launch_prepare(struct mono_launch *launch)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	TRY(scratch_open(&launch->folder));
	SCOPED(fd_close) int folder = open(launch->folder.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	launch->folder_fd = fcntl(folder, F_DUPFD_CLOEXEC, FOLDER_FD);
	launch->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	snprintf(address.sun_path, sizeof(address.sun_path), FOLDER_PATH HOLD_NAME,
		 launch->folder_fd);
	if (launch->folder_fd < 0 || launch->listener < 0 ||
	    bind(launch->listener, (struct sockaddr *)&address, sizeof(address)) ||
	    listen(launch->listener, SOMAXCONN))
		return error_os(errno, "cannot listen in %s", launch->folder.path);
	return place_module(launch, folder);
}

struct error *mono_launch_run(struct mono_launch *launch, struct subject *subject)
{
	struct launch *command = &subject->launch;

	if (launch->folder_fd < 0)
		return launch_start(command, subject->command, NULL, NULL);
	const char *options = getenv(MONO_OPTIONS_VARIABLE) ?: "";
	const char *libraries = getenv(LIBRARY_VARIABLE) ?: "";
	SCOPED(mem_drop)
	char *all_options = mem_printf("%s%s" MONO_MODULE_OPTION ":hold=" FOLDER_PATH HOLD_NAME,
				       options, *options ? " " : "", launch->folder_fd);
	SCOPED(mem_drop)
	char *all_libraries =
		mem_printf(FOLDER_PATH "%s%s", launch->folder_fd, *libraries ? ":" : "", libraries);

	setenv(MONO_OPTIONS_VARIABLE, all_options, true);
	fcntl(launch->folder_fd, F_SETFD, 0);
	struct error *err =
		launch_start(command, subject->command, LIBRARY_VARIABLE, all_libraries);

	fd_close(&launch->folder_fd);
	return err;
}

pid_t mono_launch_take(struct mono_launch *launch)
{
	mono_launch_resume(launch);
	if (launch->listener >= 0)
		launch->held = accept4(launch->listener, NULL, NULL, SOCK_CLOEXEC);
	return launch->held < 0 ? 0 : socket_peer(launch->held);
}

struct error *mono_launch_await(struct mono_launch *launch, struct subject *subject,
				uint64_t timeout_ns)
{
	uint64_t deadline_ns = wait_now_ns() + timeout_ns;
	pid_t pid;

	while (!(pid = mono_launch_take(launch))) {
		TRY(launch_expect(&subject->launch, "a Mono loaded the module"));
		if (wait_now_ns() >= deadline_ns)
			return error_create(
				ERROR_TIMEOUT,
				"timed out while waiting for %s: no Mono loaded the module in %s; "
				"the command must keep its user, its descriptors, " MONO_OPTIONS_VARIABLE
				" and " LIBRARY_VARIABLE ", and --timeout waits longer",
				subject->command[0], units_time(timeout_ns).text);
		wait_for(launch->listener, POLLIN, wait_now_ns() + POLL_NS);
	}
	fd_close(&launch->listener);
	return target_open(pid, &subject->found);
}

void mono_launch_resume(struct mono_launch *launch)
{
	/* Closing would not do while a process that we forked has the socket too. */
	if (launch->held >= 0)
		shutdown(launch->held, SHUT_RDWR);
	fd_close(&launch->held);
}

void mono_launch_deinit(struct mono_launch *launch)
{
	mono_launch_resume(launch);
	fd_close(&launch->listener);
	fd_close(&launch->folder_fd);
	fd_close(&launch->module);
	scratch_close(&launch->folder);
}
