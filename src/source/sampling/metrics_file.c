#include "source/sampling/metrics_file.h"

#include "version.h"

void metrics_file_begin(struct sample_file *file, const struct process *process, uint64_t start_ns)
{
	SCOPED(mem_drop) char *command = target_describe_command(process->target, false);
	SCOPED(mem_drop) char *runtime = runtime_describe(&process->runtime);

	sample_file_init(file,
			 &(struct v6_header){ start_ns, (uint64_t)process->target->inner_pid },
			 NULL, 0);
	sample_file_property(file, OWN_KEY_RECORDER, "sideflame " SIDEFLAME_VERSION);
	sample_file_property(file, OWN_KEY_ENGINE, "metrics");
	sample_file_property(file, OWN_KEY_COMMAND, command);
	if (process->runtime.is_managed)
		sample_file_property(file, OWN_KEY_RUNTIME, runtime);
}

void metrics_file_add(struct sample_file *file, const struct metric_row *row)
{
	struct metric_reading reading = { row->time_ns, row->window_ns };
	uint64_t time_ns = file->start_ns + row->time_ns;

	memcpy(reading.values, row->values.items, sizeof(reading.values));
	own_event_metrics(&file->payload, &reading);
	sample_file_own_event(file, OWN_METRICS, time_ns, &file->payload);
	for (size_t i = METRICS; i < row->values.count; i++) {
		if (isnan(row->values.items[i]))
			continue;
		own_event_counter(&file->payload,
				  &(struct counter_reading){ row->metrics->series.items[i].info,
							     row->time_ns, row->window_ns,
							     row->values.items[i] });
		sample_file_own_event(file, OWN_COUNTER, time_ns, &file->payload);
	}
	v6_flush(&file->writer);
}
