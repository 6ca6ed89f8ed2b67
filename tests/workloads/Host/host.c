/*
 * A native program that loads the agent as a runtime would, and then does what its input says.
 * Usage: host IMAGE NAME. It answers each line with the rounds of work done and the faults seen.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define LAST_FD 32

static _Atomic long rounds, faults, ticks, jobs;

__attribute__((noinline)) static void burn(void)
{
	for (volatile int i = 0; i < 300000; i++)
		;
	rounds++;
}

static void *work(void *unused)
{
	for (;;)
		burn();
	return unused;
}

/* Any signal would cut this short, SA_RESTART or not. */
__attribute__((noinline)) static void nap(void)
{
	faults += nanosleep(&(struct timespec){ 0, 5000000 }, NULL) != 0;
}

static void *doze(void *unused)
{
	for (;;) {
		burn();
		nap();
	}
	return unused;
}

static void *job(void *number)
{
	pthread_setname_np(pthread_self(), (long)number % 2 ? "odd job" : "even job");
	while (jobs == (long)number)
		burn();
	return NULL;
}

/* One thread starts as the last ends, so there are as many as before. */
static void next_job(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, job, (void *)++jobs); // NOLINT(performance-no-int-to-ptr)
	pthread_detach(thread);
}

static void tick(int number)
{
	(void)number;
	ticks++;
}

static void load(const char *image, const char *name)
{
	int fd = memfd_create(name, MFD_CLOEXEC);
	char path[64];
	void *object;

	sendfile(fd, open(image, O_RDONLY | O_CLOEXEC), NULL, 1 << 20);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	void *library = dlopen(path, RTLD_NOW);

	if (!library) {
		puts(dlerror());
		exit(1);
	}
	((int (*)(void *, void *, void **))dlsym(library, "DllGetClassObject"))(NULL, NULL,
										&object);
	dlclose(library);
}

static void fork_a_worker(void)
{
	int status = -1;

	if (!fork()) {
		for (int i = 0; i < 100; i++)
			burn();
		exit(0);
	}
	wait(&status);
	faults += status != 0;
}

/* Run the library's work() in place of the last one's. It is a fault if it lies elsewhere. */
static void swap_plugin(const char *path)
{
	static void *library, *last;

	if (library)
		dlclose(library);
	library = dlopen(path, RTLD_NOW);
	void *function = dlsym(library, "work");

	faults += last && function != last;
	last = function;
	((void (*)(void))function)();
}

static void obey(const char *line)
{
	char path[64];

	if (sscanf(line, "plugin %63s", path) == 1)
		swap_plugin(path);
	if (!strcmp(line, "next job\n"))
		next_job();
	if (!strcmp(line, "fork\n"))
		fork_a_worker();
	if (!strcmp(line, "exit\n"))
		exit(7);
	if (!strcmp(line, "take SIGURG\n"))
		signal(SIGURG, tick);
	if (!strcmp(line, "reset SIGURG\n"))
		signal(SIGURG, SIG_DFL);
	if (!strcmp(line, "take SIGPROF\n"))
		signal(SIGPROF, tick);
	if (!strcmp(line, "check SIGPROF\n")) {
		long before = ticks;

		raise(SIGPROF);
		faults += ticks != before + 1;
	}
	for (int fd = 3; fd < LAST_FD; fd++) {
		if (!strcmp(line, "reuse descriptors\n"))
			dup2(STDERR_FILENO, fd);
		if (!strcmp(line, "check descriptors\n"))
			faults += fcntl(fd, F_GETFD) != 0;
	}
}

int main(int count, char **arguments)
{
	pthread_t thread;
	char line[64];

	if (count != 3)
		return 2;
	load(arguments[1], arguments[2]);
	pthread_create(&thread, NULL, work, NULL);
	pthread_create(&thread, NULL, doze, NULL);
	setvbuf(stdout, NULL, _IOLBF, 0);
	puts("ready");
	while (fgets(line, sizeof(line), stdin)) {
		obey(line);
		printf("%ld %ld\n", rounds, faults);
	}
	return 0;
}
