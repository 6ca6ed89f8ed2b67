/* writer.h: events as a CTF 1.8 trace: a folder with its metadata and one stream. */
#pragma once

#include "model/event_queue.h"

struct ctf_writer;

/**
 * Make the folder @path, or take one that is empty or holds a trace of ours to replace. Its files
 * appear at ctf_writer_publish(). For @is_irreplaceable, see struct output.
 */
MUST_CHECK struct error *ctf_writer_open(const char *path, bool is_irreplaceable,
					 struct ctf_writer **writer_out);

/** Release @writer, and remove a folder that it made and left empty. Accepts NULL. */
void ctf_writer_close(struct ctf_writer *writer);

/** What takes the events that are read into @profile. */
struct event_consumer *ctf_writer_consumer(struct ctf_writer *writer,
					   const struct profile *profile);

/** The file of the events. */
const struct output *ctf_writer_stream(const struct ctf_writer *writer);

/** *@size_out is that of the trace, in bytes. */
MUST_CHECK struct error *ctf_writer_publish(struct ctf_writer *writer, uint64_t *size_out);
