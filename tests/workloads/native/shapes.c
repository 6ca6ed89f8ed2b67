/* Native workloads whose right answer is known. Build them with no frame pointers. */
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define OWN_FRAME __attribute__((noinline))
#define PAGE 4096

static volatile uint64_t sink;

static inline __attribute__((always_inline)) void burn(uint64_t units)
{
	uint64_t x = sink;

	for (uint64_t i = 0; i < units * 100000; i++)
		x = x * 6364136223846793005 + i;
	sink = x;
}

static void ready(void)
{
	puts("ready");
	fflush(stdout);
}

static pthread_t start(void *(*body)(void *))
{
	pthread_attr_t small;
	pthread_t thread;

	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, (size_t)64 * PAGE);
	if (pthread_create(&thread, &small, body, NULL))
		abort();
	return thread;
}

static OWN_FRAME void seventy(void)
{
	burn(7);
}

static OWN_FRAME void twenty(void)
{
	burn(2);
}

static OWN_FRAME void ten(void)
{
	burn(1);
}

static OWN_FRAME void split(void)
{
	seventy();
	twenty();
	ten();
}

static OWN_FRAME void tell_time(void)
{
	struct timespec now;

	for (int i = 0; i < 20000; i++)
		clock_gettime(CLOCK_MONOTONIC, &now);
}

static OWN_FRAME void handler(int number)
{
	burn((uint64_t)number);
}

static OWN_FRAME void signal_self(void)
{
	signal(SIGUSR1, handler);
	raise(SIGUSR1);
}

static OWN_FRAME int compare(const void *a, const void *b)
{
	burn(1);
	return a < b;
}

/* The variable size and the alignment make its call frame information an expression. */
static OWN_FRAME void realigned(void)
{
	char block[64] __attribute__((aligned(64))) = { 0 };
	char *more = __builtin_alloca(8 + sink % 8);

	more[0] = more[1] = 0;
	qsort(block, 6, 1, compare);
	qsort(more, 2, 1, compare);
}

/* Frames that only call frame information can step through. */
static OWN_FRAME void odd(void)
{
	tell_time();
	signal_self();
	realigned();
}

static OWN_FRAME void deep_by(int depth)
{
	volatile char room[200];

	room[0] = 0;
	if (depth)
		deep_by(depth - 1);
	else
		burn(10);
	sink += (uint64_t)room[0];
}

static OWN_FRAME void deep(void)
{
	deep_by(200);
}

static void *sleep_on(void *unused)
{
	pause();
	return unused;
}

static void *late_work(void *unused)
{
	prctl(PR_SET_NAME, "late worker");
	for (;;)
		split();
	return unused;
}

/* The last of a thousand sleepers starts a worker when a line arrives. */
static void *start_late(void *unused)
{
	ready();
	getchar();
	pthread_join(start(late_work), NULL);
	return unused;
}

static void crowd(void)
{
	for (int i = 0; i < 1000; i++)
		start(sleep_on);
	pthread_join(start(start_late), NULL);
}

static OWN_FRAME void *brief(void *unused)
{
	burn(10);
	return unused;
}

static OWN_FRAME void lasting(void)
{
	burn(10);
}

static void churn(void)
{
	pthread_join(start(brief), NULL);
	lasting();
}

static int there[2], back[2];

static void *echo(void *unused)
{
	for (char byte; read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1;)
		continue;
	return unused;
}

static OWN_FRAME void ping(void)
{
	char byte = 0;

	if (!there[1] && !pipe(there) && !pipe(back))
		start(echo);
	if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
		abort();
}

/* Generated code, which is listed in a perf map under a new name with each line of input. */
static void *relist(void *code)
{
	char path[64], name[64];

	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	while (fgets(name, sizeof(name), stdin)) {
		FILE *map = fopen(path, "a");

		fprintf(map, "%lx 10 %s", (unsigned long)code, name);
		fclose(map);
		puts("listed");
		fflush(stdout);
	}
	return NULL;
}

static OWN_FRAME void generated(void)
{
#ifdef __aarch64__
	/* loop: subs x0, x0, 1; b.ne loop; ret */
	static const char count_down[] = "\x00\x04\x00\xf1\xe1\xff\xff\x54\xc0\x03\x5f\xd6";
#else
	/* push rbp; mov rbp, rsp; loop: dec rdi; jnz loop; pop rbp; ret */
	static const char count_down[] = "\x55\x48\x89\xe5\x48\xff\xcf\x75\xfb\x5d\xc3";
#endif
	static void *code;
	pthread_t thread;

	if (!code) {
		code = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		memcpy(code, count_down, sizeof(count_down));
		__builtin___clear_cache(code, (char *)code + PAGE);
		pthread_create(&thread, NULL, relist, code);
	}
	((void (*)(long))code)(10000000);
	sink++;
}

static const struct {
	const char *name;
	void (*round)(void);
} modes[] = {
	{ "split", split }, { "odd", odd },   { "deep", deep },		  { "crowd", crowd },
	{ "churn", churn }, { "ping", ping }, { "generated", generated },
};

/* Usage: shapes MODE [MILLISECONDS OF CPU TIME] */
int main(int argc, char **argv)
{
	clock_t limit = argc > 2 ? strtol(argv[2], NULL, 10) * (CLOCKS_PER_SEC / 1000) : 0;

	for (size_t i = 0; i < sizeof(modes) / sizeof(*modes); i++) {
		if (strcmp(argv[1], modes[i].name) != 0)
			continue;
		if (modes[i].round != crowd)
			ready();
		while (!limit || clock() < limit)
			modes[i].round();
	}
	return 0;
}
