#include "protocol/dotnet/ipc.h"

#include "base/text.h"
#include "base/units.h"
#include "base/wait.h"

#include <errno.h>
#include <sys/socket.h>

#define MAGIC "DOTNET_IPC_V1" /* with its zero byte */
#define HEADER_SIZE 20
#define REPLY_OK 0xff00

#define E_NOT_YET_AVAILABLE 0x8013135bU
#define E_UNKNOWN_COMMAND 0x80131385U

struct ipc_step ipc_step_begin(const char *what, uint64_t timeout_ns)
{
	return (struct ipc_step){ what, timeout_ns, wait_now_ns() + timeout_ns };
}

struct error *ipc_stalled(const struct ipc_step *step)
{
	return error_create(ERROR_TIMEOUT, "timed out while %s: no answer from the runtime for %s",
			    step->what, units_time(step->timeout_ns).text);
}

struct error *ipc_wait(int fd, short events, const struct ipc_step *step)
{
	enum wait_result result = wait_for(fd, events, step->deadline_ns);

	if (result == WAIT_INTERRUPTED)
		return error_create(ERROR_INTERRUPTED, "interrupted while %s", step->what);
	return result == WAIT_TIMEOUT ? ipc_stalled(step) : NULL;
}

static struct error *hung_up(const struct ipc_step *step)
{
	return error_create(ERROR_FAILED, "the runtime closed the connection while %s", step->what);
}

struct error *ipc_read(int fd, void *data, size_t size, const struct ipc_step *step)
{
	for (size_t done = 0; done < size;) {
		ssize_t more = recv(fd, (char *)data + done, size - done, MSG_DONTWAIT);

		if (more < 0 && errno == EAGAIN)
			TRY(ipc_wait(fd, POLLIN, step));
		else if (more <= 0)
			return hung_up(step);
		done += (size_t)MAX(more, 0);
	}
	return NULL;
}

struct error *ipc_send(int fd, enum ipc_command command, const struct buffer *payload,
		       const struct ipc_step *step)
{
	SCOPED(buffer_deinit) struct buffer message = { 0 };
	size_t size = HEADER_SIZE + (payload ? payload->size : 0);

	if (size > UINT16_MAX)
		return error_create(ERROR_USAGE,
				    "the providers take %zu bytes, and the protocol allows 65,535",
				    size);
	buffer_add(&message, MAGIC, sizeof(MAGIC));
	buffer_add_le(&message, size, 2);
	buffer_add_le(&message, __builtin_bswap16((uint16_t)command), 4);
	if (payload)
		buffer_add(&message, payload->data, payload->size);
	for (size_t done = 0; done < size;) {
		ssize_t more =
			send(fd, message.data + done, size - done, MSG_DONTWAIT | MSG_NOSIGNAL);

		if (more < 0 && errno == EAGAIN)
			TRY(ipc_wait(fd, POLLOUT, step));
		else if (more < 0)
			return hung_up(step);
		done += (size_t)MAX(more, 0);
	}
	return NULL;
}

static struct error *refusal(uint32_t code, const struct ipc_step *step)
{
	if (code == E_UNKNOWN_COMMAND)
		return error_create(ERROR_UNSUPPORTED, "the runtime is too old for %s", step->what);
	if (code == E_NOT_YET_AVAILABLE)
		return error_os(EAGAIN, "the runtime had not finished starting while %s",
				step->what);
	return error_create(ERROR_REFUSED, "the runtime refused while %s (error 0x%08x)",
			    step->what, code);
}

struct error *ipc_receive(int fd, struct buffer *payload, const struct ipc_step *step)
{
	uint8_t header[HEADER_SIZE];
	struct cursor c = cursor_over(header, sizeof(header));

	TRY(ipc_read(fd, header, sizeof(header), step));
	cursor_bytes(&c, sizeof(MAGIC));
	size_t size = cursor_u16(&c);
	if (memcmp(header, MAGIC, sizeof(MAGIC)) != 0 || size < HEADER_SIZE)
		return error_create(ERROR_BAD_INPUT,
				    "the answer while %s is not in the .NET diagnostics protocol",
				    step->what);

	payload->size = 0;
	TRY(ipc_read(fd, buffer_reserve(payload, size), size - HEADER_SIZE, step));
	payload->size = size - HEADER_SIZE;
	if (__builtin_bswap16(cursor_u16(&c)) == REPLY_OK)
		return NULL;
	c = cursor_over(payload->data, payload->size);
	return refusal(cursor_u32(&c), step);
}

void ipc_add_string(struct buffer *payload, const char *text)
{
	SCOPED(buffer_deinit) struct buffer units = { 0 };

	if (text && *text)
		text_to_utf16z(&units, text);
	buffer_add_le(payload, units.size / 2, 4);
	buffer_add(payload, units.data, units.size);
}

char *ipc_take_string(struct cursor *c)
{
	struct cursor units = cursor_sub(c, 2 * cursor_count(c, 2));
	struct buffer text = { 0 };

	text_from_utf16(&text, cursor_utf16z(&units));
	return buffer_take(&text);
}
