/* secret.h: a token or password in a file, which may be replaced at any time. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/** Replace @out with the one line in @path, as a C string. Errors never show its text. */
MUST_CHECK struct error *secret_read(const char *path, struct buffer *out);

/** Erase and release @secret, so that no child process inherits it. */
void secret_deinit(struct buffer *secret);
