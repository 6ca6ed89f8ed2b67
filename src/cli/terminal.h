/*
 * terminal.h: the whole screen of the terminal on standard output, and keys from standard input.
 *
 * The terminal is given back as it was on Ctrl-Z and on any signal that ends the program, and is
 * left alone while we are in the background. Messages wait until it is given back for good.
 */
#pragma once

#include "base/buffer.h"

/** Other keys are their own bytes. */
enum key {
	KEY_NONE = -1,
	KEY_ESCAPE = 0x1b,
	KEY_UP = 0x100,
	KEY_DOWN,
	KEY_PAGE_UP,
	KEY_PAGE_DOWN,
	KEY_HOME,
	KEY_END,
	KEY_UNKNOWN,
	KEY_HANGUP, /* the terminal is gone */
};

enum line_style { STYLE_PLAIN, STYLE_BOLD, STYLE_REVERSED };

/** One picture of the screen, from the top down. */
struct screen {
	size_t width, height, lines;
	struct buffer bytes;
};

/** Whether standard output is a terminal that can move its cursor. */
bool terminal_is_capable(void);

/** Take the terminal, unless we have it. Returns whether the screen must be drawn anew. */
bool terminal_take(void);

/** It may be called without terminal_take(), and twice. */
void terminal_release(void);

/** The next key that has been pressed. It does not wait. */
int terminal_read_key(void);

/** An empty one, of the terminal's size. */
struct screen screen_begin(void);

/** Add the lines of clean @text, cut to the width, for as long as there is room. */
void screen_add(struct screen *screen, const char *text, enum line_style style);

/** Draw @screen and release it. A terminal that takes no output misses a picture. */
void screen_show(struct screen *screen);
