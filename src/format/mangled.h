/* mangled.h: binary traces that were taken for text on their way here. */
#pragma once

#include "format/source.h"

/** Whether a terminal has put a CR before each LF. @source starts with a binary format's magic. */
bool mangled_by_terminal(struct source *source);

/** @inner, which it owns, without those CRs. */
struct source *mangled_repair(struct source *inner);

/** Whether @source, which starts with a trace's magic, was decoded as text and written as UTF-8. */
bool mangled_into_utf8(struct source *source);

/** What to call such a file. */
#define MANGLED_INTO(encoding) \
	"a trace that was turned into " encoding " text, as PowerShell's > does, which cannot be " \
	"undone; copy it as a file"
