/* sample_file.h: stacks of named frames as a recording; docs/recordings.md gives the layout. */
#pragma once

#include "format/nettrace/writer.h"
#include "model/stacks.h"
#include "protocol/own_events.h"
#include "symbols/frame_table.h"

enum standard_event {
	STANDARD_CPU,
	STANDARD_SWITCH,
	STANDARD_PROCESS,
	STANDARD_MAPPING,
	STANDARD_SYMBOL,
	STANDARD_EVENTS,
};

/** A thread as the file knows it. Its owner sets ->pid and ->tid; see sample_file_name_thread(). */
struct file_thread {
	uint64_t pid, tid;
	uint64_t index; /* 0 until it has been declared */
	uint64_t name_hash;
};

struct frame_place {
	uint64_t address; /* 0 until the frame has been written */
	uint32_t region;
};

struct sample_file {
	struct v6_writer writer;
	const struct frame_table *table;
	uint64_t max_size, taken; /* the limit, or 0; and what has left ->writer.out */
	uint64_t start_ns;
	bool is_full;

	uint32_t standard_types[STANDARD_EVENTS], own_types[OWN_EVENTS];
	VEC(struct frame_place) places; /* by frame */
	struct idmap modules; /* number the regions of addresses */
	struct idmap mapped, symbols; /* a process with a region, and with a frame */
	id_list region_sizes;
	VEC(uint64_t) addresses;
	struct buffer payload;
};

void sample_file_init(struct sample_file *file, const struct v6_header *header,
		      const struct frame_table *table, uint64_t max_size);
void sample_file_deinit(struct sample_file *file);

/** An event of the Sideflame provider, at the time that the file has reached or at @time_ns. */
void sample_file_own_event(struct sample_file *file, enum own_event id, uint64_t time_ns,
			   const struct buffer *payload);
void sample_file_property(struct sample_file *file, const char *key, const char *text);

/** Declare @thread, or declare it anew if its name has changed. Call this before each use. */
void sample_file_name_thread(struct sample_file *file, struct file_thread *thread,
			     const char *name);
void sample_file_end_thread(struct sample_file *file, struct file_thread *thread);
void sample_file_name_process(struct sample_file *file, const struct file_thread *thread,
			      const char *name);

/** @frames are leaf first. @weight is intervals that it ran, or the nanoseconds of a wait. Both end
 * at @time_ns. */
void sample_file_sample(struct sample_file *file, const struct file_thread *thread,
			uint64_t time_ns, const id_list *frames, enum standard_event kind,
			uint64_t weight);

/** The same for a @kind of sample that has no standard event. */
void sample_file_own_sample(struct sample_file *file, const struct file_thread *thread,
			    uint64_t time_ns, const id_list *frames, enum sample_kind kind,
			    uint64_t weight);

/** A sample of native memory, whose @block is freed by sample_file_free() unless it is 0. */
void sample_file_allocation(struct sample_file *file, const struct file_thread *thread,
			    uint64_t time_ns, const id_list *frames, uint64_t bytes,
			    uint32_t block);
void sample_file_free(struct sample_file *file, uint64_t time_ns, uint32_t block);

/** These two return the file's number for a type of event, or 0 if the file is full. */
uint32_t sample_file_add_type(struct sample_file *file, const struct event_schema *schema);
uint32_t sample_file_own_type(struct sample_file *file, enum own_event id);

struct file_event {
	uint32_t type;
	const struct file_thread *thread;
	uint64_t time_ns; /* kept even if the file has passed it; 0 for the time reached */
	const id_list *frames; /* leaf first */
	const void *payload;
	size_t payload_size;
};

void sample_file_event(struct sample_file *file, const struct file_event *event);
