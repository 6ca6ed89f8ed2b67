/* awaits.h: for the fuzzers of a live runtime's memory. */
#pragma once

#include "runtime/await_reader.h"

/** The second look goes on from what the first has learnt. */
static inline void look_at_awaits(await_reader_opener *open_reader, const struct async_input *input)
{
	struct pending_waits found = { 0 };
	struct await_reader *reader;

	if (error_ignore(open_reader(input, &reader)))
		return;
	for (int i = 0; i < 2; i++)
		reader->look(reader, &found);
	reader->close(reader);
	stacks_deinit(&found.stacks);
	id_list_deinit(&found.waits);
}
