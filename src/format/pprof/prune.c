#include "format/pprof/prune.h"

#include "base/slice.h"

#include <ctype.h>

/* The C library takes exponential time over nested repetitions, counts and back references. */
#define MAX_EXPRESSION_SIZE 4096
#define MAX_NESTING 4
#define MAX_NAME_SIZE 1024

/* What Go's syntax spells otherwise than POSIX's. The whole is anchored anyway. */
static const struct {
	const char *go, *posix;
} spellings[] = {
	{ "(?:", "(" },
	{ "*?", "*" },
	{ "+?", "+" },
	{ "??", "?" },
	{ "\\d", "[0-9]" },
	{ "\\s", "[[:space:]]" },
	{ "\\w", "[[:alnum:]_]" },
	{ "\\<", "<" },
	{ "\\>", ">" },
	{ "\\`", "`" },
	{ "\\'", "'" },
	{ "^", "" },
	{ "$", "" },
};

/* The size of the next element of @s, which is not in the table; 0 if it cannot be used. */
static size_t element_size(struct slice s)
{
	if (*s.text == '\\')
		return s.size > 1 && !isalnum((unsigned char)s.text[1]) ? 2 : 0;
	if (*s.text != '[')
		return *s.text != '{';
	size_t size = strcspn(s.text, "]\\");

	return s.text[size] == ']' && size > 2 ? size + 1 : 0;
}

static struct slice take_element(struct slice *s)
{
	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++)
		if (slice_eat(s, spellings[i].go))
			return slice_of(spellings[i].posix);
	size_t size = element_size(*s);
	struct slice element = { size ? s->text : NULL, size };

	*s = slice_from(*s, size);
	return element;
}

/* Returns NULL if @text is beyond what can be matched in good time. */
static regex_t *compile(const char *text)
{
	SCOPED(buffer_deinit) struct buffer source = { 0 };
	SCOPED(mem_drop) regex_t *regex = NEW(regex_t);
	struct slice rest = slice_of(text);
	int flags = REG_EXTENDED | REG_NOSUB | (slice_eat(&rest, "(?i)") ? REG_ICASE : 0);
	bool can_repeat = false;

	buffer_add_text(&source, "^(");
	for (int depth = 0; rest.size;) {
		struct slice element = take_element(&rest);

		if (!element.text || source.size > MAX_EXPRESSION_SIZE)
			return NULL;
		if (!element.size)
			continue;
		bool repeats = strchr("*+?", *element.text);

		depth += (*element.text == '(') - (*element.text == ')');
		if (depth < 0 || depth > MAX_NESTING || (repeats && !can_repeat))
			return NULL;
		can_repeat = !repeats;
		slice_print(&source, element);
	}
	buffer_add_text(&source, ")$");
	return regcomp(regex, buffer_text(&source), flags) ? NULL : MOVE(regex);
}

void pprof_pruner_init(struct pprof_pruner *pruner, const char *drop, const char *keep,
		       struct trace_info *info)
{
	if (!*drop)
		return;
	*pruner = (struct pprof_pruner){ compile(drop), *keep ? compile(keep) : NULL };
	if (pruner->drop && (pruner->keep || !*keep))
		return;
	VEC_PUSH(&info->caveats,
		 mem_printf("its %s is too intricate an expression, so no frames are dropped",
			    pruner->drop ? "keep_frames" : "drop_frames"));
	pprof_pruner_deinit(pruner);
}

void pprof_pruner_deinit(struct pprof_pruner *pruner)
{
	if (pruner->drop)
		regfree(pruner->drop);
	if (pruner->keep)
		regfree(pruner->keep);
	free(pruner->drop);
	free(pruner->keep);
	free(pruner->is_dropped.items);
	*pruner = (struct pprof_pruner){ 0 };
}

/* Names are matched without their parameters. */
static bool matches(const struct pprof_pruner *pruner, const char *name)
{
	name += *name == '.';
	const char *end = strchrnul(name, '(');

	while (*end && (slice_starts(slice_of(end), "(anonymous namespace)") ||
			(end[1] == ')' && end - name >= 8 && !strncmp(end - 8, "operator", 8))))
		end = strchrnul(end + 1, '(');
	SCOPED(mem_drop) char *stem = mem_strndup(name, MIN((size_t)(end - name), MAX_NAME_SIZE));

	return !regexec(pruner->drop, stem, 0, NULL, 0) &&
	       (!pruner->keep || regexec(pruner->keep, stem, 0, NULL, 0) != 0);
}

size_t pprof_pruner_count(struct pprof_pruner *pruner, const struct profile *profile,
			  const id_list *frames)
{
	bool has_kept = false;

	if (!pruner->drop)
		return 0;
	for (uint32_t next; (next = (uint32_t)pruner->is_dropped.count) < profile->frames.count;) {
		const struct frame *frame = &profile->frames.items[next];
		bool is_dropped =
			frame->box < next ?
				pruner->is_dropped.items[frame->box] :
				frame->kind != FRAME_UNNAMED &&
					matches(pruner, profile_frame_name(profile, next));

		VEC_PUSH(&pruner->is_dropped, is_dropped);
	}
	/* The outermost match goes with all that it calls; but not one that the stack starts in. */
	for (size_t i = frames->count; i--;) {
		if (!pruner->is_dropped.items[frames->items[i]])
			has_kept = true;
		else if (has_kept)
			return i + 1;
	}
	return 0;
}
