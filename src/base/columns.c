#include "base/columns.h"

#include <locale.h>
#include <wchar.h>

/* Without the C library's tables, too little on a line is better than too much. */
#define UNKNOWN_WIDTH 2

/* The user's own locale is often unset, or missing from a container. */
static size_t width_of(const char *character, size_t size)
{
	static locale_t utf8;
	static bool has_tried;
	wchar_t code;

	if (size == 1)
		return 1;
	if (!has_tried)
		utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
	has_tried = true;
	if (!utf8)
		return UNKNOWN_WIDTH;
	locale_t previous = uselocale(utf8);
	int width = mbrtowc(&code, character, size, &(mbstate_t){ 0 }) == size ? wcwidth(code) : -1;

	uselocale(previous);
	return width < 0 ? UNKNOWN_WIDTH : (size_t)width;
}

void columns_fit(struct buffer *out, const char *text, size_t length, size_t width, bool pads)
{
	size_t taken = 0;

	while (taken < length) {
		size_t size = 1;

		while (taken + size < length && (text[taken + size] & 0xc0) == 0x80)
			size++;
		size_t needed = width_of(text + taken, size);

		if (needed > width)
			break;
		width -= needed;
		taken += size;
	}
	buffer_add(out, text, taken);
	if (pads)
		buffer_printf(out, "%*s", (int)width, "");
}
