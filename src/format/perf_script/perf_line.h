/*
 * perf_line.h: the two kinds of line that `perf script` prints, with any choice of fields.
 *
 *   [COMMAND] [[PID/]TID] [[CPU]] [MISC] [DATE] [TIME:] [PERIOD] [EVENT:] [FRAME, if no call
 * chains] ADDRESS SYMBOL[+0xOFFSET] [(FILE)]
 */
#pragma once

#include "base/slice.h"

struct perf_heading {
	struct slice command, event, rest;
	uint64_t pid, tid, time_ns, period;
	bool has_time, has_tid;
};

struct perf_frame {
	uint64_t address;
	struct slice symbol; /* empty if unknown */
	struct slice module; /* the file's name without its folder */
	bool has_file;
};

/**
 * Any line gives a heading, since any text can be a command. Returns whether @line is surely one:
 * it has a time, or an event after a number.
 */
bool perf_parse_heading(struct slice line, struct perf_heading *heading_out);
bool perf_parse_frame(struct slice line, struct perf_frame *frame_out);
