/*
 * complete.h: what a shell may offer for the word that is being typed; see packaging/completions.
 *
 * The first line is "words", "files", "folders", or "command" if the shell should complete what
 * follows "--" as a command line. Each other line is a word, a tab and what it means. The shell
 * picks those that fit what is typed.
 */
#pragma once

#include "base/buffer.h"
#include "cli/args.h"

void complete_verbs(struct buffer *out, const struct verb *const *verbs, size_t count);

/** @words are what follows the verb, ending with the one that is being typed and NULL. */
void complete_arguments(struct buffer *out, const struct verb *verb, const struct option *options,
			char **words);
