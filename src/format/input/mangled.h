/* mangled.h: binary traces that a terminal or a text conversion has corrupted. */
#pragma once

#include "format/stream.h"

/** Whether a terminal has put a CR before each LF. @stream starts with a binary format's magic. */
bool mangled_by_terminal(struct stream *stream);

/** @inner, which it owns, without those CRs. */
struct stream *mangled_repair(struct stream *inner);

/** Whether @stream, which starts with a trace's magic, was decoded as text and written as UTF-8. */
bool mangled_into_utf8(struct stream *stream);

/** What to call such a file. */
#define MANGLED_INTO(encoding) \
	"a trace that was turned into " encoding " text, as PowerShell's > does, which cannot be " \
	"undone; copy it as a file"
