#include "format/jfr/tick.h"

#include "format/jfr/names.h"

#define MIN_GAPS 10
#define MAX_GAP_NS (100 * NS_PER_MS)

/* A gap is on the tick within a tenth of it, as one in five would be by chance. */
#define TOLERANCE 10
#define PERCENT_ON_TICK 70

/* The values of CONFIG_HZ, the longest tick first since it is a multiple of shorter ones. */
static const uint64_t ticks_ns[] = { NS_PER_S / 100, NS_PER_S / 250, NS_PER_S / 300,
				     NS_PER_S / 1000 };

uint64_t jfr_find_tick(const struct jfr_chunk *chunk, const struct jfr_type *type,
		       uint64_t period_ns)
{
	uint8_t time = jfr_field_index(type, "startTime"), thread = jfr_thread_field(type);
	uint64_t looked_at = 0, gaps = 0, on_tick[ARRAY_SIZE(ticks_ns)] = { 0 };
	SCOPED(idmap_deinit) struct idmap threads = { 0 };
	VEC(uint64_t) last_times = { 0 };
	struct jfr_row row;

	VEC_EACH (pos, &chunk->firsts) {
		struct jfr_record record = jfr_chunk_record(chunk, *pos);

		if (record.type_id != type->id || ++looked_at > JFR_FEW)
			continue;
		jfr_read_row(&record.c, type, &row);
		uint64_t *last = IDMAP_ITEM(&threads, &last_times, row.at[thread]);
		uint64_t gap_ns = (uint64_t)jfr_chunk_span_ns(chunk, row.at[time] - *last);

		*last = row.at[time];
		if (gap_ns > MAX_GAP_NS)
			continue;
		gaps++;
		for (size_t i = 0; i < ARRAY_SIZE(ticks_ns); i++) {
			uint64_t slack_ns = ticks_ns[i] / TOLERANCE;

			on_tick[i] += gap_ns > slack_ns &&
				      (gap_ns + slack_ns) % ticks_ns[i] <= 2 * slack_ns;
		}
	}
	free(last_times.items);
	for (size_t i = 0; gaps >= MIN_GAPS && i < ARRAY_SIZE(ticks_ns); i++)
		if (100 * on_tick[i] >= PERCENT_ON_TICK * gaps)
			return ticks_ns[i] > period_ns ? ticks_ns[i] : 0;
	return 0;
}
