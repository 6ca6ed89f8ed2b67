/* report_folder.h: a folder of watch's as one profile, in which no time counts twice. */
#pragma once

#include "cli/analysis.h"
#include "cli/select.h"
#include "report/incidents.h"
#include "watch/folder.h"

struct folder_question {
	const char *path;
	const char *word; /* the path, as it stands in a command */
	folder_file_list *files;
	const struct selection *selection; /* of the processes */
	unsigned details;
};

/** In place of analysis_start() and analysis_read_all(). It fills @incidents too. */
MUST_CHECK struct error *report_folder_read(struct analysis *analysis,
					    const struct folder_question *question,
					    struct incidents *incidents);
