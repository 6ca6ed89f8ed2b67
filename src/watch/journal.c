#include "watch/journal.h"

#include "base/wait.h"

#include <string.h>
#include <xxhash.h>

#define MEMORY_NS (3600 * NS_PER_S)

void journal_deinit(struct journal *journal)
{
	idmap_deinit(&journal->warnings);
}

void journal_note(struct journal *journal, const char *format, ...)
{
	SCOPED(mem_drop) char *text = MEM_PRINTF_ARGUMENTS(format);

	journal->write(false, text);
}

bool journal_warn(struct journal *journal, struct error *err)
{
	if (!err)
		return false;
	if (wait_now_ns() >= journal->forget_ns) {
		idmap_deinit(&journal->warnings);
		journal->forget_ns = wait_now_ns() + MEMORY_NS;
	}
	size_t known = journal->warnings.keys.count;

	if (idmap_intern(&journal->warnings, XXH3_64bits(err->message, strlen(err->message))) ==
	    known)
		journal->write(true, err->message);
	error_destroy(err);
	return true;
}
