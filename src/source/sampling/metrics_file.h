/* metrics_file.h: a recording that holds only metrics. */
#pragma once

#include "model/metric_row.h"
#include "runtime/discover.h"
#include "source/sampling/sample_file.h"

/** Begin @file, which sample_file_deinit() releases. Its bytes appear in ->writer.out. */
void metrics_file_begin(struct sample_file *file, const struct process *process, uint64_t start_ns);
void metrics_file_add(struct sample_file *file, const struct metric_row *row);
