/*
 * code_table.h: what the Mono module tells sideflame of the code in its process.
 *
 * The table is a memory file, which sideflame finds among the process's descriptors, so it takes no
 * writable folder and leaves nothing behind. A module stays in its process while sideflame is
 * upgraded: change the magic with the layout.
 *
 *   header | CODE_TABLE_SLOTS slots for dynamic methods, used again | a log of all other code
 */
#pragma once

#include <stdint.h>

#define CODE_TABLE_NAME "sideflame-mono-code"
#define CODE_TABLE_MAGIC 0x316f6e6f6d6673ULL /* "sfmono1" */

#define CODE_TABLE_SLOTS 8192U
#define CODE_TABLE_SLOT_SIZE 256U
#define CODE_TABLE_SLOTS_AT 4096U
#define CODE_TABLE_LOG_AT (CODE_TABLE_SLOTS_AT + CODE_TABLE_SLOTS * CODE_TABLE_SLOT_SIZE)
#define CODE_TABLE_LOG_SIZE (32U << 20)
#define CODE_TABLE_MAX_ENTRY 2048U

struct code_table_header {
	uint64_t magic;
	uint64_t log_size; /* of whole entries */
	uint64_t slot_writes;
	uint64_t dropped; /* pieces of code for which there was no room, or no longer */
};

enum code_entry_kind { CODE_ENTRY_METHOD, CODE_ENTRY_STUB };

/** Two strings follow: the assembly's name, and the code's as mono_method_full_name() has it. */
struct code_entry {
	uint64_t serial; /* in a slot: ->slot_writes once it was written, and 0 meanwhile */
	uint64_t start, time_ns; /* CLOCK_MONOTONIC */
	uint32_t size;
	uint32_t return_offset; /* where the epilogue has left the frame; 0 if there is none */
	uint16_t entry_size; /* with the strings; a multiple of 8 */
	uint8_t kind;
	uint8_t prologue[61]; /* reading the process's memory takes more rights than sampling it */
};
