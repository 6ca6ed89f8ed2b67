#include "watch/secret.h"

#include "base/fd.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>

#define MAX_SIZE (8 * KIB)

struct error *secret_read(const char *path, struct buffer *out)
{
	SCOPED(fd_close) int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	if (fd < 0 || !fd_read_all(fd, MAX_SIZE, out))
		return error_os(errno, "cannot read %s", path);
	bool is_fit = out->size < MAX_SIZE && strlen(out->data) == out->size;
	const char *line = text_trim(out->data);

	out->size = strlen(line);
	memmove(out->data, line, out->size + 1);
	for (size_t i = 0; i < out->size; i++)
		is_fit &= (unsigned char)out->data[i] >= ' ';
	return is_fit && out->size ?
		       NULL :
		       error_create(ERROR_BAD_INPUT,
				    "%s must hold one line of text, of under 8 KiB", path);
}

void secret_deinit(struct buffer *secret)
{
	if (secret->data)
		explicit_bzero(secret->data, secret->capacity);
	buffer_deinit(secret);
}
