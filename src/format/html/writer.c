/* writer.c: the page of viewer/, with the profile inside it. */
#include "base/text.h"
#include "format/html/data.h"
#include "viewer_files.h"

static void write_html(const struct view *view, struct output *output)
{
	struct buffer *out = &output->buffer;
	const char *page = viewer_page_html;

	/* The page marks what goes where as @NAME@. */
	for (const char *mark; (mark = strchr(page, '@')); page = strchrnul(mark + 1, '@') + 1) {
		buffer_add(out, page, (size_t)(mark - page));
		if (text_starts_with(mark, "@TITLE@"))
			text_xml(out, view->title);
		else if (text_starts_with(mark, "@STYLE@"))
			buffer_add_text(out, viewer_page_css);
		else if (text_starts_with(mark, "@SCRIPT@"))
			buffer_add_text(out, viewer_page_js);
		else
			html_write_data(view, out);
	}
	buffer_add_text(out, page);
}

const struct write_format html_format = {
	.name = "html",
	.is_interactive = true,
	.extensions = { ".html", ".htm" },
	.details = DETAIL_THREADS | DETAIL_TIMELINE | DETAIL_RECORDS,
	.write = write_html,
};
