#include "watch/note.h"

#include "base/fd.h"

void note_send(int channel, const struct note *note, const struct buffer *text, int fd)
{
	SCOPED(buffer_deinit) struct buffer message = { 0 };

	buffer_add(&message, note, sizeof(*note));
	if (text)
		buffer_add(&message, text->data, MIN(text->size, NOTE_MAX_TEXT));
	fd_send(channel, fd, message.data, message.size);
}

void note_say(int channel, enum note_kind kind, const char *text)
{
	SCOPED(buffer_deinit) struct buffer buffer = { 0 };

	buffer_add_text(&buffer, text);
	note_send(channel, &(struct note){ kind }, &buffer, -1);
}
