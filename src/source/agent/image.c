#include "source/agent/image.h"

#include "agent_image.h"
#include "base/fd.h"
#include "base/text.h"
#include "base/wait.h"
#include "protocol.h"
#include "target/mappings.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <zlib.h>

#ifndef MFD_EXEC
#define MFD_EXEC 0x10
#endif

#if !defined(__x86_64__) && !defined(__aarch64__)
static const char image_agent_so[] = "";
#endif

#define IMAGE_SIZE (sizeof(image_agent_so) - 1)
#define MEMFD_PREFIX "/memfd:"

bool agent_image_exists(void)
{
	return IMAGE_SIZE > 0;
}

static char *build_prefix(void)
{
	return mem_printf("sideflame-%08lx-", crc32(0, (const Bytef *)image_agent_so, IMAGE_SIZE));
}

/* Containers may share a temporary folder, and all have a process 1. */
char *agent_image_new_name(void)
{
	SCOPED(mem_drop) char *prefix = build_prefix();
	uint32_t nonce;

	if (getrandom(&nonce, sizeof(nonce), GRND_NONBLOCK) != sizeof(nonce))
		nonce = (uint32_t)wait_now_ns();
	return mem_printf("%s%08x", prefix, nonce);
}

int agent_image_open(const char *name, const char *socket_path, mode_t mode)
{
	SCOPED(buffer_deinit) struct buffer image = { 0 };

	buffer_add(&image, image_agent_so, IMAGE_SIZE);
	char *mark = memmem(image.data, image.size, AGENT_PATH_MARK, sizeof(AGENT_PATH_MARK));

	if (!mark || strlen(socket_path) >= AGENT_PATH_SIZE) {
		errno = ENAMETOOLONG;
		return -1;
	}
	memcpy(mark, socket_path, strlen(socket_path) + 1);
	SCOPED(fd_close) int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING | MFD_EXEC);

	/* Kernels before 6.3 neither know nor need that flag. */
	if (fd < 0 && errno == EINVAL)
		fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (fd < 0 || !fd_write_all(fd, image.data, image.size) || fchmod(fd, mode) ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE))
		return -1;
	return fd_take(&fd);
}

bool agent_image_find(const struct target *target, text_list *names)
{
	SCOPED(mappings_deinit) struct mappings mappings = { 0 };
	SCOPED(mem_drop) char *prefix = build_prefix();

	if (!mappings_read_code(&mappings, target))
		return false;
	VEC_EACH (mapping, &mappings.list) {
		if (!text_starts_with(mapping->path, MEMFD_PREFIX))
			continue;
		const char *name = mapping->path + strlen(MEMFD_PREFIX);

		/* The target could give a memfd any name, and we make a path of it. */
		if (text_starts_with(name, prefix) &&
		    strlen(prefix) + strspn(name + strlen(prefix), "0123456789abcdef") ==
			    strlen(name))
			VEC_PUSH(names, mem_strdup(name));
	}
	return true;
}
