/* traces.h: gather the CTF traces in a folder or an archive. All zeroes is none. */
#pragma once

#include "base/scratch.h"
#include "base/text_list.h"
#include "format/stream.h"
#include "model/profile.h"

struct ctf_traces {
	text_list folders; /* each with a metadata file */
	struct scratch scratch; /* for what is unpacked or mended */
	struct strtab unpacked; /* the archive's folders */
	uint32_t files;
	char *damage;
};

void ctf_traces_deinit(struct ctf_traces *traces);

/** Whether the file called @name, which starts with @head, is a trace's metadata. */
bool ctf_is_metadata(const char *name, struct bytes head);
bool ctf_is_stream(struct bytes head);

/** Take an archive's @member, which is metadata or a stream, and has the path @name there. */
MUST_CHECK struct error *ctf_traces_unpack(struct ctf_traces *traces, const char *name,
					   struct stream *member);

/** Read the traces into @profile; of a stream that was cut short, the whole packets. */
MUST_CHECK struct error *ctf_traces_read(struct ctf_traces *traces, struct profile *profile);
