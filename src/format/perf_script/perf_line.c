#include "format/perf_script/perf_line.h"

#include "format/text/lines.h"

#include <ctype.h>

#define MAX_WORDS 24
#define PERIOD_WIDTH 10
#define MISC_LETTERS "KUHGgMESp"
#define DELETED " (deleted)"

static struct slice take_word(struct slice *s)
{
	size_t size = 0;

	*s = text_strip(*s);
	while (size < s->size && s->text[size] != ' ' && s->text[size] != '\t')
		size++;
	struct slice word = slice_to(*s, size);

	*s = slice_from(*s, size);
	return word;
}

static bool parse_id(struct slice word, uint64_t *id_out)
{
	*id_out = 0;
	return slice_is(word, "-1") || text_parse_number(word, id_out);
}

static bool parse_time(struct slice word, uint64_t *time_ns_out)
{
	struct slice fraction = slice_to(word, word.size - 1), whole = slice_split(&fraction, '.');
	uint64_t seconds, part;

	if (slice_last(word) != ':' || !text_parse_number(whole, &seconds) || whole.size > 10 ||
	    fraction.size > 9 || !text_parse_number(fraction, &part))
		return false;
	for (size_t digits = fraction.size; digits < 9; digits++)
		part *= 10;
	*time_ns_out = seconds * NS_PER_S + part;
	return true;
}

struct words {
	struct slice line, list[MAX_WORDS];
	size_t count;
};

static bool is_event(struct slice word)
{
	return word.size > 1 && slice_last(word) == ':' && !isdigit((unsigned char)*word.text);
}

static bool is_cpu(struct slice word)
{
	uint64_t cpu;

	return word.size > 2 && *word.text == '[' && slice_last(word) == ']' &&
	       parse_id(slice_from(slice_to(word, word.size - 1), 1), &cpu);
}

static bool parse_ids(struct slice word, struct perf_heading *h)
{
	struct slice tid = word, pid = slice_split(&tid, '/');
	uint64_t ids[2] = { 0 };

	if (!parse_id(tid.size ? tid : pid, &ids[0]) || (tid.size && !parse_id(pid, &ids[1])))
		return false;
	h->tid = ids[0];
	h->pid = ids[1];
	h->has_tid = *word.text != '-';
	return true;
}

static bool is_id_or_cpu(struct slice word)
{
	return is_cpu(word) || parse_ids(word, &(struct perf_heading){ 0 });
}

static bool is_misc(const struct words *w, size_t i)
{
	for (size_t at = 0; at < w->list[i].size; at++)
		if (!strchr(MISC_LETTERS, w->list[i].text[at]))
			return false;
	return i && w->list[i].size <= 3 && is_id_or_cpu(w->list[i - 1]);
}

/* "2027-01-02 14:42:15.123456" */
static bool is_date(const struct words *w, size_t i)
{
	return i && w->list[i].size >= 8 && w->list[i].text[2] == ':' &&
	       w->list[i - 1].size == 10 && w->list[i - 1].text[4] == '-';
}

/* Without a time between them, only its width or an id before it tells a period from an id. */
static bool is_period(const struct words *w, size_t i, bool has_event)
{
	const char *start = i ? w->list[i - 1].text + w->list[i - 1].size : w->line.text;

	return w->list[i].text + w->list[i].size - start >= PERIOD_WIDTH ||
	       (i && (is_cpu(w->list[i - 1]) || is_misc(w, i - 1) ||
		      (has_event && memchr(w->list[i - 1].text, '/', w->list[i - 1].size) &&
		       is_id_or_cpu(w->list[i - 1]))));
}

/*
 * A command can have blanks and numbers in it, so the fields before word @end are read backwards.
 */
static bool parse_start(const struct words *w, size_t end, struct perf_heading *h)
{
	size_t all = end;
	uint64_t period;

	if (!h->has_time && end && text_parse_number(w->list[end - 1], &period) &&
	    is_period(w, end - 1, h->event.size)) {
		h->period = period;
		end--;
	}
	if (end && is_date(w, end - 1))
		end -= 2;
	end -= end && is_misc(w, end - 1);
	end -= end && is_cpu(w->list[end - 1]);
	end -= end && parse_ids(w->list[end - 1], h);
	h->command = text_strip(
		slice_to(w->line, end < w->count ? (size_t)(w->list[end].text - w->line.text) :
						   w->line.size));
	return end < all;
}

static struct slice after_word(const struct words *w, size_t i)
{
	return text_strip(
		slice_from(w->line, (size_t)(w->list[i].text - w->line.text) + w->list[i].size));
}

static void parse_after_time(struct slice rest, struct perf_heading *h)
{
	struct slice ahead = rest, word = take_word(&ahead);
	uint64_t period = 0;

	if (text_parse_number(word, &period)) {
		/* An address has 16 columns, and a symbol after it. */
		if (!text_strip(ahead).size ||
		    word.text + word.size - rest.text <= PERIOD_WIDTH + 1) {
			h->period = period;
			rest = ahead;
		}
		word = take_word(&ahead);
	}
	if (is_event(word)) {
		h->period = period;
		h->event = slice_to(word, word.size - 1);
		rest = ahead;
	}
	h->rest = text_strip(rest);
}

bool perf_parse_heading(struct slice line, struct perf_heading *h)
{
	struct words w;

	w.line = line;
	w.count = 0;
	*h = (struct perf_heading){ .event = slice_of(""), .rest = slice_of("") };
	for (struct slice word; w.count < MAX_WORDS && (word = take_word(&line)).size;) {
		w.list[w.count++] = word;
		if (!(h->has_time = parse_time(word, &h->time_ns)))
			continue;
		parse_after_time(line, h);
		parse_start(&w, w.count - 1, h);
		return true;
	}
	for (size_t i = 0; i < w.count; i++) {
		if (!is_event(w.list[i]))
			continue;
		h->event = slice_to(w.list[i], w.list[i].size - 1);
		h->rest = after_word(&w, i);
		bool is_sure = parse_start(&w, i, h);

		if (is_sure || i + 1 == w.count)
			return is_sure;
	}
	h->event.size = h->rest.size = 0;
	parse_start(&w, w.count, h);
	return false;
}

/* Take the "(FILE)" from the end of *@s. A symbol can end in a parenthesis too, without a blank. */
static struct slice take_file(struct slice *s)
{
	int depth = 0;

	for (size_t i = slice_last(*s) == ')' ? s->size : 0; i--;) {
		depth += (s->text[i] == ')') - (s->text[i] == '(');
		if (depth)
			continue;
		if (i && s->text[i - 1] != ' ')
			break;
		struct slice file = slice_from(slice_to(*s, s->size - 1), i + 1);

		*s = text_strip(slice_to(*s, i));
		return file;
	}
	return slice_of("");
}

static struct slice module_of(struct slice file)
{
	const char *slash = memrchr(file.text, '/', file.size);
	struct slice name = slice_from(file, slash ? (size_t)(slash + 1 - file.text) : 0);

	if (slice_is(name, "[kernel.kallsyms]"))
		return slice_of("vmlinux");
	if (slice_is(slice_from(name, name.size - strlen(DELETED)), DELETED))
		name.size -= strlen(DELETED);
	return slice_is(name, "[unknown]") || slice_is(name, "inlined") ? slice_of("") : name;
}

static bool parse_address(struct slice word, uint64_t *address_out)
{
	*address_out = 0;
	for (size_t i = 0; i < word.size; i++) {
		int digit = tolower((unsigned char)word.text[i]);

		if (!isxdigit(digit))
			return false;
		*address_out = *address_out << 4 |
			       (uint64_t)(digit - (digit > '9' ? 'a' - 10 : '0'));
	}
	return word.size && word.size <= 16;
}

bool perf_parse_frame(struct slice line, struct perf_frame *frame_out)
{
	uint64_t address, offset;

	if (!parse_address(take_word(&line), &address))
		return false;
	line = text_strip(line);
	struct slice file = take_file(&line);
	const char *plus = memrchr(line.text, '+', line.size);
	struct slice suffix = slice_from(line, plus ? (size_t)(plus - line.text) : line.size);

	if (slice_eat(&suffix, "+0x") && parse_address(suffix, &offset))
		line.size = (size_t)(plus - line.text);
	if (slice_is(line, "[unknown]"))
		line.size = 0;
	*frame_out = (struct perf_frame){ address, line, module_of(file), file.size > 0 };
	return true;
}
