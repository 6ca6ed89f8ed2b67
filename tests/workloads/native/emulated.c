/*
 * Preloaded into a program under qemu-user. It loads the agent from ./image, under the name in
 * AGENT_NAME, and keeps in ./maps the mappings as the program sees them: to the kernel, none of
 * emulated code is executable.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static void copy(const char *path, int to)
{
	static char text[1 << 20];
	int from = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t size = read(from, text, sizeof(text));

	if (size <= 0 || pwrite(to, text, (size_t)size, 0) != size || ftruncate(to, size))
		abort();
	close(from);
}

static void *publish_maps(void *unused)
{
	for (int fd = open("maps", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);; sleep(1))
		copy("/proc/self/maps", fd);
	return unused;
}

__attribute__((constructor)) static void load_agent(void)
{
	int fd = memfd_create(getenv("AGENT_NAME"), MFD_CLOEXEC);
	char path[64];
	pthread_t thread;
	void *object;

	copy("image", fd);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	void *library = dlopen(path, RTLD_NOW);

	if (!library)
		abort();
	((int (*)(void *, void *, void **))dlsym(library, "DllGetClassObject"))(NULL, NULL,
										&object);
	pthread_create(&thread, NULL, publish_maps, NULL);
}
