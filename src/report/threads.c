/* threads.c: the report on what each thread did, and on the thread pool. */
#include "model/filter.h"
#include "report/topics.h"

struct thread_row {
	struct thread thread;
	uint64_t weights[SAMPLE_KINDS];
	enum sample_kind method_kind; /* the first of which it has samples */
	uint32_t method;
};

struct thread_rows {
	struct figures *figures;
	VEC(struct thread_row) list; /* by the profile's thread, until sorted */
	bool is_known[SAMPLE_KINDS];
};

static struct thread_row *row_of(struct thread_rows *rows, uint32_t thread)
{
	const struct profile *profile = rows->figures->profile;

	for (size_t next; (next = rows->list.count) <= thread;)
		VEC_PUSH(&rows->list, (struct thread_row){ profile->threads.items[next] });
	return &rows->list.items[thread];
}

static void add_samples(struct thread_rows *rows, const struct series *series)
{
	struct figures *f = rows->figures;
	SCOPED(tally_deinit) struct tally methods = { 0 };

	VEC_EACH (sample, &series->samples) {
		if (sample->thread >= f->profile->threads.count)
			continue;
		rows->is_known[series->kind] = true;
		row_of(rows, sample->thread)->weights[series->kind] += sample->weight;
		tally_add(&methods, figures_name(f, sites_find(&f->sites, sample->stack).method),
			  sample->thread, sample->count, sample->weight);
	}
	tally_sort(&methods);
	VEC_EACH (sum, &methods.sums) {
		struct thread_row *row = row_of(rows, sum->detail);

		if (row->method)
			continue;
		row->method = sum->name;
		row->method_kind = series->kind;
	}
}

static void add_record(void *context, const struct record *record)
{
	struct thread_rows *rows = context;
	enum sample_kind kind = record->kind == RECORD_LOCK ? SAMPLE_LOCK : SAMPLE_EXCEPTION;

	if (record->flags & RECORD_COUNTER || !figures_keep(rows->figures, record))
		return;
	rows->is_known[kind] = true;
	row_of(rows, profile_thread(rows->figures->profile, record->tid))->weights[kind] +=
		kind == SAMPLE_LOCK ? record->duration_ns : 1;
}

static int by_weights(const void *left, const void *right)
{
	const struct thread_row *a = left, *b = right;

	for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++)
		if (a->weights[kind] != b->weights[kind])
			return COMPARE(b->weights[kind], a->weights[kind]);
	return COMPARE(a->thread.tid, b->thread.tid);
}

/* The first kind that has no column of its own: page faults, or whatever a file measures. */
static struct cell other_cell(const struct thread_rows *rows, const struct thread_row *row)
{
	static const enum cell_type types[WEIGHT_UNITS] = { CELL_TIME, CELL_SIZE, CELL_COUNT };

	for (enum sample_kind kind = SAMPLE_EXCEPTION + 1; kind < SAMPLE_KINDS; kind++) {
		const struct sample_kind_info *info =
			series_kind(&rows->figures->profile->series[kind]);

		if (rows->is_known[kind])
			return (struct cell){ "other", info->name, types[info->unit],
					      row->weights[kind] };
	}
	return (struct cell){ "other" };
}

static void print_row(struct sheet *s, const struct thread_rows *rows, const struct thread_row *row)
{
	const struct figures *f = rows->figures;
	const uint64_t *w = row->weights;
	const bool *has = rows->is_known;
	uint64_t any = 0;

	for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++)
		any |= w[kind];
	if (!any)
		return;
	SHEET_ROW(s, ID_CELL("tid", "Thread", row->thread.tid),
		  cell_if(has[SAMPLE_CPU], TIME_CELL("cpu_ns", "CPU", w[SAMPLE_CPU])),
		  cell_if(has[SAMPLE_WALL], TIME_CELL("wall_ns", "Wall", w[SAMPLE_WALL])),
		  cell_if(has[SAMPLE_LOCK], TIME_CELL("lock_ns", "Locks", w[SAMPLE_LOCK])),
		  cell_if(has[SAMPLE_ALLOC],
			  SIZE_CELL("allocated_bytes", "Allocated", w[SAMPLE_ALLOC])),
		  cell_if(has[SAMPLE_EXCEPTION],
			  COUNT_CELL("exceptions", "Thrown", w[SAMPLE_EXCEPTION])),
		  other_cell(rows, row),
		  TEXT_CELL("name", "Name", figures_text(f, row->thread.name)),
		  TEXT_CELL("method", "Mostly in", figures_text(f, row->method)),
		  TEXT_CELL("method_event", NULL,
			    row->method ? series_kind(&f->profile->series[row->method_kind])->name :
					  NULL));
}

static void print_tables(struct sheet *s, struct figures *f)
{
	struct thread_rows rows = { f };

	for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++)
		add_samples(&rows, &f->profile->series[kind]);
	if (!rows.is_known[SAMPLE_LOCK])
		records_replay(f->profile->records, RECORD_LOCK, add_record, &rows);
	if (!rows.is_known[SAMPLE_EXCEPTION])
		records_replay(f->profile->records, RECORD_EXCEPTION, add_record, &rows);
	VEC_SORT(&rows.list, by_weights);
	sheet_open_table(s, "threads", "Threads");
	VEC_EACH (row, &rows.list)
		print_row(s, &rows, row);
	sheet_close_table(s);
	free(rows.list.items);

	sheet_open_table(s, "blocking_sites", "Where workers of a pool wait for another task");
	VEC_EACH (sum, &f->pool.sites.sums)
		SHEET_ROW(s, PERCENT_CELL("percent", "Share", sum->total, f->pool.blocked_ns),
			  TIME_CELL("blocked_ns", "Blocked", sum->total),
			  TEXT_CELL("method", "Method", figures_text(f, sum->name)));
	sheet_close_table(s);
}

void threads_print_pool(struct sheet *s, const struct figures *f)
{
	const struct pool_figures *pool = &f->pool;

	sheet_figure(s, cell_if(pool->tells_size,
				COUNT_CELL("starvations", "Starvations", pool->starvations)));
	sheet_figure(s, cell_if(pool->most_workers,
				COUNT_CELL("most_workers", "Most workers", pool->most_workers)));
	sheet_figure(s, cell_if(pool->tells_blocking,
				TIME_CELL("blocked_ns", "Pool blocked", pool->blocked_ns)));
	sheet_figure(s, cell_if(pool->tells_blocking && f->duration_ns,
				REAL_CELL("mean_workers_blocked", NULL,
					  figures_share(f, pool->blocked_ns))));
}

static void print_figures(struct sheet *s, const struct figures *f)
{
	uint64_t count = 0;

	VEC_EACH (thread, &f->profile->threads)
		count += filter_keeps_thread(f->profile, thread);
	sheet_figure(s, COUNT_CELL("threads_seen", "Threads seen", count));
	threads_print_pool(s, f);
}

static enum coverage coverage(const struct figures *f)
{
	return f->profile->info.lacks_threads || !f->profile->threads.count ? COVERAGE_NONE :
									      COVERAGE_RECORDED;
}

const struct topic threads_topic = {
	.name = "threads",
	.event = "cpu",
	.subject = "threads",
	.record = RECORD_POOL,
	.advice = "sideflame profile",
	.coverage = coverage,
	.print_figures = print_figures,
	.print_tables = print_tables,
};
