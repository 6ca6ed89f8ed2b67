/*
 * decoder.h: decode CTF with libbabeltrace2. It aborts on some damaged files, so it runs in a
 * process of its own, and sends what it finds as messages: a kind in one byte, a 32-bit size, and a
 * body.
 */
#pragma once

#include "base/util.h"

enum ctf_message {
	CTF_SCHEMA, /* a packed schema, with only a label for a name; they are numbered from 0 */
	CTF_EVENT, /* a packed event, with its time since 1970; they come in order of time */
	CTF_LOST, /* a 64-bit number of events */
	CTF_HOST, /* text, as are the rest */
	CTF_TRACER,
	CTF_END, /* what went wrong, if anything did */
};

#define CTF_MESSAGE_HEADER_SIZE 5
#define CTF_MAX_MESSAGE_SIZE (16 * MIB)

/** Send the contents of the traces in the @count @folders to @fd. */
void ctf_decode(char *const *folders, size_t count, int fd);
