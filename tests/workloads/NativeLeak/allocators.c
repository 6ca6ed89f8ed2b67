/* A library that uses every allocator. Its blocks are so large that each is sampled. */
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define SIZE (64UL << 20)

void await_hooks(void);
void leaks(void);
void frees(void);
void touch(void);
void reloads(void);
void save_malloc(void);
void call_saved(void);
void assert_unhooked(void);

static void *kept;

static char *map(void *place, size_t size, int protection)
{
	return mmap(place, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | (place ? MAP_FIXED : 0),
		    -1, 0);
}

static void allocate(void (*then)(void *block))
{
	void *block;

	then(malloc(SIZE));
	then(calloc(SIZE / 8, 8));
	then(realloc(malloc(SIZE), SIZE));
	then(aligned_alloc(64, SIZE));
	then(memalign(64, SIZE));
	then(valloc(SIZE));
	if (!posix_memalign(&block, 64, SIZE))
		then(block);
}

static void keep(void *block)
{
	kept = block;
}

static void release(void *block)
{
	free(block);
}

/* Whether this library's calls reach the agent. */
void await_hooks(void)
{
	for (Dl_info info = { 0 }, own = { 0 };
	     dladdr(malloc, &info) && dladdr(getpid, &own) && info.dli_fbase == own.dli_fbase;)
		usleep(10000);
}

void leaks(void)
{
	map(NULL, SIZE, PROT_READ | PROT_WRITE);
	mremap(map(NULL, SIZE, PROT_READ | PROT_WRITE), SIZE, SIZE * 2, MREMAP_MAYMOVE);
	allocate(keep);
	/* The child's copy is freed, and not ours. */
	pid_t child = fork();

	if (!child) {
		free(kept);
		keep(malloc(SIZE));
		_exit(0);
	}
	waitpid(child, NULL, 0);
}

void frees(void)
{
	char *reserved = map(NULL, 3 * SIZE, PROT_NONE);

	allocate(release);
	map(reserved, SIZE, PROT_READ | PROT_WRITE);
	map(reserved, SIZE, PROT_NONE);
	map(reserved + SIZE, SIZE, PROT_READ | PROT_WRITE);
	munmap(reserved + SIZE, 2 * SIZE);
}

static void *reload(void *unused)
{
	for (;; usleep(100)) {
		void *library = dlopen(getenv("RELOADED"), RTLD_LAZY);

		((void (*)(void))dlsym(library, "touch"))();
		dlclose(library);
	}
	return unused;
}

void touch(void)
{
	free(malloc(100));
}

void reloads(void)
{
	pthread_create(&(pthread_t){ 0 }, NULL, reload, NULL);
}

/* A program may keep a pointer to malloc that it took while that was hooked. */
void *(*volatile saved)(size_t size);

void save_malloc(void)
{
	saved = malloc;
}

void call_saved(void)
{
	free(saved(SIZE));
}

void assert_unhooked(void)
{
	if (malloc != dlsym(RTLD_DEFAULT, "malloc") || saved == malloc)
		abort();
}
