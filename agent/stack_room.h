/*
 * stack_room.h: whether a thread's stack has room for a signal. The kernel puts a frame of up to
 * 12 KiB there, and ends the process if that does not fit.
 */
#pragma once

#include "kernel.h"

/** A thread that has ever come this near to the end of its stack is not signalled. */
#define STACK_MARGIN (32UL << 10)

/** Where thread @tid's stack ends; 0 if that is unknown, or 1 if the thread must be spared. */
uint64_t stack_room_floor(int tid, int memory_fd, uint64_t main_stack_top);
