/* message.h: all that goes to standard error. Text is cleaned, so names cannot drive a terminal. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/** A line about what is going on. */
PRINTF_LIKE(1, 2) void message_note(const char *format, ...);
PRINTF_LIKE(1, 2) void message_warning(const char *format, ...);
PRINTF_LIKE(1, 2) void message_error(const char *format, ...);

/** Several lines that are already clean. */
void message_block(const char *text);

/** On a terminal only: a line that the next message replaces. */
PRINTF_LIKE(1, 2) void message_progress(const char *format, ...);
void message_progress_clear(void);

/** Keep messages back, or show those that were kept. */
void message_hold(bool holds);

/** From now on keep warnings back, each once, so that they come after the answer. */
void message_defer_warnings(void);

/** Show those warnings, and defer no more. */
void message_flush_warnings(void);

/** Leave out notes and progress. */
void message_set_quiet(bool quiet);

/** The columns of the terminal on @fd; 0 if it is none. */
size_t message_terminal_width(int fd);

/** Whether standard output and standard error go to the same place. */
bool message_streams_meet(void);

/** Write @text to standard output, and release it. */
MUST_CHECK struct error *message_print_data(struct buffer *text);
