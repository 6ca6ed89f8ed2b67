/*
 * faults.h: room for our signal on .NET's alternate stacks.
 *
 * .NET handles a null reference on a stack of 16 KiB, of which the lowest page is a guard. Where
 * the kernel's signal frames are large, as with AVX-512, the other three pages hold the runtime's
 * handler but not one more frame, and a timer that expired just then would end the process. The
 * runtime masks its own signal there, but would never unmask ours.
 */
#pragma once

/**
 * Until faults_end(), a thread that faults has that page opened before the runtime's handler runs.
 */
void faults_begin(void);
void faults_end(void);
