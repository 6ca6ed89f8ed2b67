#include "target/container.h"

#include "base/text.h"

#define HEX "0123456789abcdef"
#define ID_LENGTH 64
#define UID_LENGTH 36

/* By what comes just before the id. The monitor processes of CRI-O and Podman are not in it. */
static const struct {
	const char *before, *manager;
} managers[] = {
	{ "conmon-", NULL },
	{ "docker-", "docker" },
	{ "/docker/", "docker" },
	{ "containerd-", "containerd" },
	{ "containerd:", "containerd" },
	{ "crio-", "cri-o" },
	{ "crio:", "cri-o" },
	{ "libpod-", "podman" },
	{ "", "" },
};

static void take_id(struct container *container, const char *text, const char *id)
{
	for (size_t i = 0; i < ARRAY_SIZE(managers); i++) {
		size_t length = strlen(managers[i].before);

		if ((size_t)(id - text) < length ||
		    strncmp(id - length, managers[i].before, length) != 0)
			continue;
		if (managers[i].manager) {
			memcpy(container->id, id, ID_LENGTH);
			container->manager = managers[i].manager;
		}
		return;
	}
}

/* systemd's slices have underscores for dashes. A static pod's uid is a hash with neither. */
static void take_pod_uid(struct container *container, const char *uid)
{
	size_t length = strspn(uid, HEX "-_");

	if (length != UID_LENGTH && length != UID_LENGTH - 4)
		return;
	for (size_t i = 0; i < length; i++)
		container->pod_uid[i] = (char)(uid[i] == '_' ? '-' : uid[i]);
	container->pod_uid[length] = '\0';
}

struct container container_from_cgroups(const char *membership)
{
	struct container container = { .manager = "" };

	/* Where containers nest, the last id on a line is the innermost. */
	for (const char *at = membership; *at;) {
		size_t length = strspn(at, HEX);

		if (length == ID_LENGTH)
			take_id(&container, membership, at);
		if (text_starts_with(at, "pod"))
			take_pod_uid(&container, at + strlen("pod"));
		at += MAX(length, 1);
	}
	return container;
}
