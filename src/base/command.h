/*
 * command.h: tell what a command line runs from its arguments, which may hold passwords. Where it
 * is unclear which of the two a word is, it counts as an argument.
 */
#pragma once

#include "base/buffer.h"

/**
 * The word that names the main class, jar or assembly that the host @program runs; or NULL.
 * @words is a command line in which each word ends in a zero byte, as in /proc.
 */
const char *command_application(const char *program, const struct buffer *words);

/** "java com.shop.Main": the program and the application of such @words. The caller frees it. */
char *command_summarize(const struct buffer *words);

/** The same for a @line whose words are joined by spaces. The result is never longer. */
char *command_summarize_line(const char *line);
