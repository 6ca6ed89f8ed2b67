/* reader.c: a speedscope file, in which each profile is a thread. */
#include "base/text.h"
#include "format/speedscope/frames.h"
#include "format/text/lines.h"

#include <ctype.h>
#include <math.h>

#define MEASURED_KEY " | Measured: "
#define ESTIMATE_KEY ", an estimate "

static const struct {
	const char *name;
	double scale;
	enum sample_kind kind;
} units[] = {
	{ "nanoseconds", 1, SAMPLE_CPU },
	{ "microseconds", 1000, SAMPLE_CPU },
	{ "milliseconds", NS_PER_MS, SAMPLE_CPU },
	{ "seconds", NS_PER_S, SAMPLE_CPU },
	{ "bytes", 1, SAMPLE_ALLOC },
};

struct speedscope_reader {
	struct reader reader;
	struct buffer input;
	struct profile *profile;
	bool has_begun;
	struct speedscope_document document;
	struct speedscope_frames frames;

	double origin; /* the earliest start of a profile */
	uint64_t total, divisors[SAMPLE_KINDS];

	/* Of the profile that is being added. */
	enum sample_kind kind;
	double scale; /* from its unit to the kind's */
	uint32_t thread;
};

static const char *text_at(const struct speedscope_reader *r, uint32_t id)
{
	return strtab_get(&r->document.strings, id);
}

static struct error *advance(struct reader *reader)
{
	struct speedscope_reader *r = (struct speedscope_reader *)reader;
	struct slice text = { r->input.data, r->input.size };

	if (!r->has_begun)
		text = text_of((struct bytes){ (const uint8_t *)text.text, text.size });
	r->has_begun = true;
	reader->done = !speedscope_document_parse(&r->document, text);
	r->input.size = 0;
	if (r->document.limit)
		return error_create(ERROR_BAD_INPUT, "%s", r->document.limit);
	return profile_check_stack_nodes(r->profile, stacks_count(&r->document.tree));
}

/* A total of 1 has its noun in the singular. */
static bool is_or_has_plural(const char *noun, const char *plural)
{
	const char *ending = text_starts_with(plural, noun) ? plural + strlen(noun) : NULL;

	return ending && (!*ending || !strcmp(ending, "s") || !strcmp(ending, "es"));
}

/* Our own files tell it in their name: "... | Measured: 4 ms of CPU time in 4 samples | ...". */
static void take_own_kind(struct speedscope_reader *r, enum weight_unit unit)
{
	const char *start = strstr(text_at(r, r->document.name), MEASURED_KEY);

	if (!start)
		return;
	start += strlen(MEASURED_KEY);
	SCOPED(mem_drop) char *fact = mem_strndup(start, strcspn(start, "|"));
	char *measure = strchrnul(text_trim(fact), ' '), *estimate = strstr(fact, ESTIMATE_KEY);

	if (estimate)
		*estimate = '\0';
	if (unit != UNIT_COUNT || text_starts_with(measure, " of "))
		measure = strstr(measure, " of ") ? strstr(measure, " of ") + strlen(" of") :
						    measure;
	for (char *in = measure; (in = strstr(in, " in ")); in++)
		if (isdigit((unsigned char)in[strlen(" in ")]))
			*in = '\0';
	measure = text_trim(measure);
	for (r->kind = 0;
	     r->kind < SAMPLE_OWN && !is_or_has_plural(measure, sample_kinds[r->kind].measure);)
		r->kind++;
	if (r->kind == SAMPLE_OWN)
		profile_own_series(r->profile, measure, unit);
	if (unit != UNIT_NANOSECONDS)
		r->scale = 1;
	if (estimate)
		r->profile->series[r->kind].estimate =
			profile_keep(r->profile, estimate + strlen(ESTIMATE_KEY));
}

static void choose_kind(struct speedscope_reader *r, const char *unit)
{
	size_t i = 0;

	while (i < ARRAY_SIZE(units) && strcmp(unit, units[i].name) != 0)
		i++;
	r->kind = i < ARRAY_SIZE(units) ? units[i].kind : SAMPLE_OWN;
	r->scale = i < ARRAY_SIZE(units)     ? units[i].scale :
		   r->document.has_fractions ? TEXT_FRACTION_SCALE :
					       1;
	if (r->frames.is_ours) {
		take_own_kind(r, sample_kinds[r->kind].unit);
	} else if (i == ARRAY_SIZE(units)) {
		text_series_of_counts(r->profile, r->scale);
	} else if (r->frames.is_of_dotnet_trace && r->kind == SAMPLE_CPU) {
		r->kind = SAMPLE_WALL;
		r->profile->series[SAMPLE_CPU].estimate =
			"from the time in managed code and in the framework's calls that do not wait";
	} else if (r->kind == SAMPLE_CPU) {
		r->profile->series[SAMPLE_CPU].estimate =
			"that takes all of the file's time for time on a processor";
	}
}

/* "Thread 17 (name)" from us, "Thread (17) (name)" from dotnet-trace, and py-spy's with quotes. */
static uint32_t find_thread(struct speedscope_reader *r, const char *label, size_t index)
{
	const char *word = strstr(label, "Thread "), *id = word ? word + strlen("Thread ") : "";
	char *end;
	uint64_t tid = strtoull(id + (*id == '('), &end, text_starts_with(id, "0x") ? 16 : 10);
	struct slice name = slice_of(label);

	if (end > id + (*id == '(')) {
		name = text_strip(slice_of(end + (*end == ')')));
		if (name.size > 1 && strchr("(\"", *name.text))
			name = slice_from(slice_to(name, name.size - 1), 1);
	} else {
		tid = index + 1;
	}
	SCOPED(mem_drop) char *text = mem_strndup(name.text, name.size);

	return profile_named_thread(r->profile,
				    (struct thread){ tid, profile_string(r->profile, text) });
}

static void add_to(struct speedscope_reader *r, enum sample_kind kind, const struct sample *sample,
		   uint64_t start_ns)
{
	r->divisors[kind] = weight_common_divisor(sample->weight, r->divisors[kind]);
	if (r->profile->series[kind].wanted)
		series_add(&r->profile->series[kind], sample, start_ns);
}

static struct error *add_sample(struct speedscope_reader *r, uint32_t node, double start,
				double weight)
{
	struct speedscope_stack named = speedscope_frames_name(&r->frames, node);
	struct trace_info *info = &r->profile->info;
	double room = (double)(TEXT_MAX_TOTAL_NS - r->total);

	if (r->frames.work > STACK_MAX_SAMPLE_FRAMES)
		return error_create(
			ERROR_BAD_INPUT,
			"it has more than the limit of 250 million frames in its samples");
	if (!(start + weight < room))
		return error_create(ERROR_BAD_INPUT,
				    "its weights add up to more than the limit of 2^62");
	if (named.stack == STACK_EMPTY || weight < 1)
		return NULL;
	struct sample sample = { r->thread, named.stack, 1, (uint64_t)weight };

	if (r->kind == SAMPLE_OWN && r->scale == 1 &&
	    series_kind(&r->profile->series[r->kind])->unit == UNIT_COUNT)
		sample.count = sample.weight;
	r->total += MIN(sample.weight, TEXT_MAX_TOTAL_NS - r->total);
	info->events++;
	add_to(r, r->kind, &sample, (uint64_t)start);
	if (r->frames.is_of_dotnet_trace && r->kind == SAMPLE_WALL && named.is_running)
		add_to(r, SAMPLE_CPU, &sample, (uint64_t)start);
	return NULL;
}

static struct error *add_profile(struct speedscope_reader *r, const struct speedscope_profile *p)
{
	struct trace_info *info = &r->profile->info;
	uint32_t last_node = STACK_EMPTY;
	double last = 0;

	choose_kind(r, text_at(r, p->unit));
	r->thread = find_thread(r, text_at(r, p->name), (size_t)(p - r->document.profiles.items));
	bool has_times = p->is_evented &&
			 series_kind(&r->profile->series[r->kind])->unit == UNIT_NANOSECONDS;

	/* The counts differ only in the last profile of a damaged file. */
	for (uint64_t i = 0; i < MIN(p->stack_count, p->number_count); i++) {
		uint32_t node = (uint32_t)speedscope_column_next(&r->document.stacks);
		double number = speedscope_column_next(&r->document.numbers);

		if (!p->is_evented) {
			TRY(add_sample(r, node, 0, round(fabs(number) * r->scale)));
			continue;
		}
		double now = fmax(round((number - r->origin) * r->scale), last);

		TRY(add_sample(r, last_node, has_times ? last : 0, now - last));
		last_node = node;
		last = now;
	}
	if (has_times && last < (double)TEXT_MAX_TOTAL_NS)
		info->duration_ns = MAX(info->duration_ns, (uint64_t)last);
	info->lacks_times |= !has_times;
	return NULL;
}

static struct error *finish(struct reader *reader, const char *cause)
{
	struct speedscope_reader *r = (struct speedscope_reader *)reader;
	struct speedscope_document *d = &r->document;
	struct trace_info *info = &r->profile->info;

	if (r->profile->events)
		return error_create(ERROR_BAD_INPUT, "a speedscope file holds no events");
	speedscope_document_end(d, cause);
	if (!d->frames.count && d->damage)
		return error_create(ERROR_BAD_INPUT,
				    "it is damaged before the names of its frames, at %s",
				    d->damage);
	speedscope_frames_init(&r->frames, d, r->profile);
	VEC_EACH (p, &d->profiles)
		r->origin = p == d->profiles.items ? p->start : fmin(r->origin, p->start);
	VEC_EACH (p, &d->profiles)
		TRY(add_profile(r, p));
	info->samples = info->events;
	for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++) {
		series_count_by_divisor(&r->profile->series[kind], r->divisors[kind]);
		if (info->samples && !r->frames.is_of_dotnet_trace)
			r->profile->series[kind].why_empty =
				"this speedscope file measures something else";
	}
	info->methods = d->frames.count;
	info->is_read_past_damage = !d->damage;
	trace_info_set(&info->damage, d->damage ?:
					      r->frames.has_missing ?
					      "a stack refers to a frame that is not there" :
					      "");
	trace_info_set(&info->no_samples_reason, "its profiles are empty");
	return error_first(spool_error(&d->stacks.spool), spool_error(&d->numbers.spool));
}

static void destroy(struct reader *reader)
{
	struct speedscope_reader *r = (struct speedscope_reader *)reader;

	buffer_deinit(&r->input);
	speedscope_frames_deinit(&r->frames);
	speedscope_document_deinit(&r->document);
	free(r);
}

static struct reader *create(struct profile *profile)
{
	struct speedscope_reader *r = NEW(struct speedscope_reader);

	r->reader = (struct reader){
		.input = &r->input, .advance = advance, .finish = finish, .destroy = destroy
	};
	r->profile = profile;
	profile->info.format = "speedscope";
	speedscope_document_init(&r->document);
	return &r->reader;
}

static bool has(struct slice text, const char *word)
{
	return memmem(text.text, text.size, word, strlen(word));
}

/* Some tools leave the schema out, or put it last. */
static bool recognize(struct bytes head)
{
	struct slice text = text_of(head);

	while (text.size && (unsigned char)*text.text <= ' ')
		text = slice_from(text, 1);
	return slice_starts(text, "{") && (has(text, "file-format-schema.json") ||
					   (has(text, "\"shared\"") && has(text, "\"frames\"")) ||
					   (has(text, "\"profiles\"") &&
					    (has(text, "\"evented\"") || has(text, "\"samples\"") ||
					     has(text, "\"events\""))));
}

const struct read_format speedscope_input_format = { recognize, create };
