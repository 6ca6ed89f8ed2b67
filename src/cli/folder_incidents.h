/* folder_incidents.h: find what happened in the files of a folder of watch's, and explain it. */
#pragma once

#include "cli/folder_reader.h"
#include "report/incidents.h"

/** What is known of one process's profiles. */
struct process_load {
	struct period period;
	uint64_t cpu_ns, peak_cpu_ns;
	struct folder_file *peak;
	bool is_peak_recorded; /* and so explained already */
};

/** Set the first four members; the rest is zeroes. */
struct incident_finder {
	struct folder_reader *reader;
	struct incidents *incidents;
	const char *folder_word; /* the folder, as it stands in a command */
	struct period range;

	struct idmap pids;
	VEC(struct process_load) loads;
};

void incident_finder_deinit(struct incident_finder *finder);

/** Take a recording that has been read whole into @profile. */
MUST_CHECK struct error *incident_finder_take_recording(struct incident_finder *finder,
							struct folder_file *file,
							struct profile *profile);

void incident_finder_take_profile(struct incident_finder *finder, struct folder_file *file,
				  const struct profile *profile, bool is_recorded);

/** Take stacks or a heap snapshot. */
void incident_finder_take_snapshot(struct incident_finder *finder, const struct folder_file *file);

/** Add the peaks among the profiles, and sort all. */
MUST_CHECK struct error *incident_finder_finish(struct incident_finder *finder);
