#include "format/nettrace/labels.h"

#include "format/nettrace/framer.h"

#define LAST_OF_LIST 0x80
#define LABEL_TEXT 5
#define LABEL_NUMBER 6

/* By kind: activity, related activity, trace, span; then opcode, keywords, level, version. */
static const uint8_t fixed_sizes[] = { [1] = 16, 16, 16, 8, [7] = 1, 8, 1, 1 };

void nettrace_labels_check(struct cursor *c)
{
	cursor_u32(c); /* the first list's index */
	for (size_t lists = cursor_count(c, 2); lists && !c->problem;) {
		uint8_t byte = cursor_u8(c), kind = byte & (LAST_OF_LIST - 1);

		if (kind == LABEL_TEXT) {
			nettrace_string(c);
			nettrace_string(c);
		} else if (kind == LABEL_NUMBER) {
			nettrace_string(c);
			cursor_varint(c);
		} else if (kind < ARRAY_SIZE(fixed_sizes) && fixed_sizes[kind]) {
			cursor_bytes(c, fixed_sizes[kind]);
		} else {
			return; /* of a later version, and of unknown size */
		}
		lists -= byte >= LAST_OF_LIST;
	}
}
