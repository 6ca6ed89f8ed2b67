/*
 * counted.c: page faults and context switches in known numbers, three quarters of them in often().
 * Usage: counted faults|switches ROUNDS EVENTS_PER_QUARTER
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

static int wants_faults;

static inline __attribute__((always_inline)) void cause(long count)
{
	long page = sysconf(_SC_PAGESIZE);
	size_t size = (size_t)(count * page);
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		abort();
	madvise(memory, size, MADV_NOHUGEPAGE);
	for (long i = 0; i < count; i++) {
		if (wants_faults)
			((volatile char *)memory)[i * page] = 1;
		else
			usleep(1000);
	}
	munmap(memory, size);
}

__attribute__((noinline)) static void often(long count)
{
	cause(3 * count);
}

__attribute__((noinline)) static void seldom(long count)
{
	cause(count);
}

int main(int argc, char **argv)
{
	struct rusage usage;

	if (argc != 4)
		return 2;
	wants_faults = !strcmp(argv[1], "faults");
	for (long round = strtol(argv[2], NULL, 10); round > 0; round--) {
		often(strtol(argv[3], NULL, 10));
		seldom(strtol(argv[3], NULL, 10));
	}
	getrusage(RUSAGE_SELF, &usage);
	printf("%ld\n", wants_faults ? usage.ru_minflt : usage.ru_nvcsw + usage.ru_nivcsw);
	return 0;
}
