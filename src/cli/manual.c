#include "cli/manual.h"

#include "base/slice.h"
#include "version.h"

#include <ctype.h>

/*
 * Most punctuation is markup at the start of a line, and some is anywhere. A dot stays as it is:
 * scdoc would pass an escaped one on, and roff take the line for a request.
 */
static void add_text(struct buffer *out, struct slice text)
{
	for (size_t i = 0; i < text.size; i++) {
		char c = text.text[i];
		bool is_first = !out->size || strchr("\n\t", out->data[out->size - 1]);

		if (strchr("\\*_+", c) || (is_first && strchr("#-|:[];`", c)))
			buffer_add_byte(out, '\\');
		buffer_add_byte(out, (uint8_t)c);
	}
}

/* Words in capitals stand for what the user supplies; options are typed as they are. */
static void add_usage(struct buffer *out, const char *usage)
{
	while (*usage) {
		size_t size = strcspn(usage, " []|.,\n");
		const char *font = !size ? "" : isupper((unsigned char)*usage) ? "_" : "*";

		buffer_add_text(out, font);
		add_text(out, (struct slice){ usage, size ?: 1 });
		buffer_add_text(out, font);
		usage += size ?: 1;
	}
}

/* Lines that are indented are laid out already. */
static void add_details(struct buffer *out, const char *details)
{
	bool is_literal = false;

	while (*details) {
		struct slice line = { details, strcspn(details, "\n") };

		if (is_literal != (*details == ' '))
			buffer_add_text(out, is_literal ? "```\n\n" : "\n```\n");
		is_literal = *details == ' ';
		add_text(out, line);
		buffer_add_byte(out, '\n');
		details += line.size + (details[line.size] == '\n');
	}
	buffer_add_text(out, is_literal ? "```\n\n" : "\n");
}

void manual_page(struct buffer *out, const struct verb *verb, const struct option *options)
{
	buffer_printf(out, "sideflame-%s(1) \"sideflame " SIDEFLAME_VERSION "\"\n\n", verb->name);
	buffer_printf(out, "# NAME\n\nsideflame-%s - %c", verb->name, tolower(*verb->summary));
	add_text(out, slice_of(verb->summary + 1));
	buffer_printf(out, "\n\n# SYNOPSIS\n\n*sideflame %s* ", verb->name);
	add_usage(out, verb->usage);
	buffer_add_text(out, "\n\n# DESCRIPTION\n\n");
	add_text(out, slice_of(verb->summary));
	buffer_add_text(out, ".\n\n");
	add_details(out, verb->details ?: "");
	buffer_add_text(out, "# OPTIONS\n\n");
	for (; options->names; options++) {
		add_usage(out, options->names);
		buffer_add_text(out, options->value_name ? " " : "");
		add_usage(out, options->value_name ?: "");
		buffer_add_text(out, "\n\t");
		add_text(out, slice_of(options->help));
		buffer_add_text(out, "\n\n");
	}
	buffer_add_text(out,
			"*-h*, *--help*\n\tShow these options\n\n# SEE ALSO\n\n"
			"*sideflame*(1), for how values are written and for the exit status\n");
}

void manual_entry(struct buffer *out, const struct verb *verb)
{
	buffer_printf(out, "*sideflame-%s*(1)\n\t", verb->name);
	add_text(out, slice_of(verb->summary));
	buffer_add_text(out, "\n\n");
}
