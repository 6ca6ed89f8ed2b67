#include "format/jfr/shape.h"

#include "format/jfr/tallies.h"

static uint64_t mask_of(size_t size)
{
	return size < sizeof(uint64_t) ? ((uint64_t)1 << 8 * size) - 1 : UINT64_MAX;
}

struct jfr_shape jfr_shape_of(const struct jfr_type *type, const uint8_t *fields, size_t size)
{
	const struct jfr_role *role = type->role;
	struct cursor c = cursor_over(fields, size);
	struct jfr_shape shape = { .ends = jfr_ends_of(fields, size) };
	size_t time_size = 0, keys_size = 0, amount_size = 0;

	for (uint32_t i = 0; i < type->field_count; i++) {
		uint8_t pos = (uint8_t)c.pos;

		jfr_integer(&c);
		if (c.problem || c.pos - pos > sizeof(uint64_t))
			return shape;
		if (i == role->time) {
			shape.time_pos = pos;
			time_size = c.pos - pos;
		}
		if (i == role->amount) {
			shape.amount_pos = pos;
			amount_size = c.pos - pos;
		}
		if (i == role->thread || i == role->stack || i == role->subject) {
			shape.keys_pos = keys_size ? shape.keys_pos : pos;
			keys_size = c.pos - shape.keys_pos;
		}
	}
	shape.time_mask = mask_of(time_size) & ~JFR_TOP_BITS;
	shape.keys_mask = mask_of(keys_size);
	shape.amount_mask = (uint32_t)mask_of(amount_size);
	shape.is_plain = keys_size <= sizeof(uint64_t) && amount_size <= sizeof(uint32_t);
	return shape;
}
