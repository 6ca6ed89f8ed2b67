#include "read/text/perf_line.h"

#include "read/text/lines.h"

#include <ctype.h>

#define MAX_COMMAND_SIZE 64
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

/* Take what follows the command. Without a time, a period could pass for the thread's id. */
static bool parse_fields(struct slice s, bool needs_time, struct perf_heading *h)
{
	struct slice tid = take_word(&s), pid = slice_split(&tid, '/'), word = take_word(&s);
	uint64_t cpu;

	*h = (struct perf_heading){ .event = slice_of("") };
	if (!parse_id(tid.size ? tid : pid, &h->tid) || (tid.size && !parse_id(pid, &h->pid)))
		return false;
	if (word.size > 2 && *word.text == '[' &&
	    parse_id(slice_from(slice_to(word, word.size - 1), 1), &cpu))
		word = take_word(&s);
	h->has_time = parse_time(word, &h->time_ns);
	h->rest = s;
	if (h->has_time)
		word = take_word(&s);
	if (text_parse_number(word, &h->period))
		word = take_word(&s);
	if (word.size > 1 && slice_last(word) == ':' && !isdigit((unsigned char)*word.text)) {
		h->event = slice_to(word, word.size - 1);
		h->rest = s;
	} else {
		h->period = 0; /* or an address */
	}
	h->rest = text_strip(h->rest);
	return h->has_time || (h->event.size && !needs_time);
}

/* A command can have blanks and numbers in it, so try each word as its end. */
bool perf_parse_heading(struct slice line, struct perf_heading *heading_out)
{
	line = text_strip(line);
	for (int pass = 0; pass < 2; pass++) {
		for (struct slice rest = line;
		     rest.size && line.size - rest.size <= MAX_COMMAND_SIZE; take_word(&rest)) {
			if (!parse_fields(rest, !pass, heading_out))
				continue;
			heading_out->command = text_strip(slice_to(line, line.size - rest.size));
			return true;
		}
	}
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
