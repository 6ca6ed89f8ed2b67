/*
 * After the header come the offsets of calls, the ranges in which the code may be interrupted, and
 * a table of slots. Its untracked slots are always live. For the tracked ones there is a set for
 * each call, and then the changes within each chunk of the interruptible code.
 */
#include "runtime/clr/gc_info.h"

#define MAX_SLOTS 65536
#define MAX_PLACES 65536 /* calls, or ranges */
#define MAX_BITS_READ (8 * MIB)
#define BLOCK_SIZE 256
#define CHUNK_BITS 6
#define REGISTERS 16
#define RBP 5

/* .NET 10 dropped the kind of the result and the PSPSym, and lists calls by return address. */
#define FIRST_WITH_VERSION_4 10

enum header_flags {
	HAS_COOKIE = 0x4,
	HAS_PSP_SYM = 0x8,
	HAS_GENERIC_CONTEXT = 0x30,
	HAS_FRAME_REGISTER = 0x40,
	HAS_EDIT_AND_CONTINUE = 0x100,
	IS_REVERSE_PINVOKE = 0x200,
};

/* How many bits each part of a number of variable length has. */
enum base {
	BASE_CODE_SIZE = 8,
	BASE_PROLOGUE = 5,
	BASE_EPILOGUE = 3,
	BASE_STACK_SLOT = 6,
	BASE_STACK_SLOT_DELTA = 4,
	BASE_REGISTER = 3,
	BASE_REGISTER_DELTA = 2,
	BASE_EDIT_AND_CONTINUE = 4,
	BASE_OUTGOING_SIZE = 3,
	BASE_CALL_COUNT = 2,
	BASE_RANGE_COUNT = 1,
	BASE_RANGE = 6,
	BASE_TRACKED_COUNT = 2,
	BASE_UNTRACKED_COUNT = 1,
	BASE_POINTER_SIZE = 3,
	BASE_RUN = 2,
	BASE_SKIP = 4,
};

/* The first failure sticks, and later reads yield zero. */
struct decoder {
	const struct gc_info *info;
	uint64_t position, bits_read;
	bool has_failed;
	uint64_t block_start;
	uint8_t block[BLOCK_SIZE];

	struct gc_header header;
	uint32_t call_count, range_count, tracked_count;
	gc_slot_list slots;
	bool *is_live; /* for each tracked slot */
};

static void decoder_deinit(struct decoder *d)
{
	free(d->slots.items);
	free(d->is_live);
}

static bool bit(struct decoder *d)
{
	uint64_t address = d->info->address + d->position / 8;
	uint64_t start = address - address % BLOCK_SIZE;

	d->has_failed |= ++d->bits_read > MAX_BITS_READ;
	if (!d->has_failed && start != d->block_start)
		d->has_failed = !process_read(d->info->memory, start, d->block, BLOCK_SIZE);
	d->block_start = start;
	return !d->has_failed && d->block[address - start] >> d->position++ % 8 & 1;
}

static uint32_t bits(struct decoder *d, uint64_t count)
{
	uint32_t value = 0;

	d->has_failed |= count > 32;
	for (unsigned i = 0; i < count && !d->has_failed; i++)
		value |= (uint32_t)bit(d) << i;
	return value;
}

static uint32_t variable(struct decoder *d, enum base base, bool is_signed)
{
	uint64_t value = 0;
	unsigned width = 0;

	do {
		d->has_failed |= width >= 32;
		value |= (uint64_t)bits(d, base) << width;
		width += base;
	} while (bit(d));
	return (uint32_t)(is_signed && value >> (width - 1) ? value | UINT64_MAX << width : value);
}

static uint32_t number(struct decoder *d, enum base base)
{
	return variable(d, base, false);
}

static uint32_t count_up_to(struct decoder *d, enum base base, uint32_t limit)
{
	uint32_t count = number(d, base);

	d->has_failed |= count > limit;
	return d->has_failed ? 0 : count;
}

static void read_header(struct decoder *d)
{
	bool is_old = d->info->major < FIRST_WITH_VERSION_4, is_fat = bit(d);
	uint32_t flags = is_fat ? bits(d, 10) : bit(d) ? HAS_FRAME_REGISTER : 0;

	if (is_old)
		bits(d, is_fat ? 4 : 2);
	d->header.code_size = number(d, BASE_CODE_SIZE);
	if (flags & (HAS_COOKIE | HAS_GENERIC_CONTEXT))
		number(d, BASE_PROLOGUE);
	if (flags & HAS_COOKIE) {
		number(d, BASE_EPILOGUE);
		number(d, BASE_STACK_SLOT);
	}
	if (is_old && flags & HAS_PSP_SYM)
		number(d, BASE_STACK_SLOT);
	if (flags & HAS_GENERIC_CONTEXT)
		number(d, BASE_STACK_SLOT);
	d->header.frame_register = RBP ^ (is_fat && flags & HAS_FRAME_REGISTER ?
						  count_up_to(d, BASE_REGISTER, REGISTERS - 1) :
						  0);
	if (flags & HAS_EDIT_AND_CONTINUE)
		number(d, BASE_EDIT_AND_CONTINUE);
	if ((d->header.has_native_caller = flags & IS_REVERSE_PINVOKE))
		number(d, BASE_STACK_SLOT);
	d->header.outgoing_size = is_fat ? 8 * number(d, BASE_OUTGOING_SIZE) : 0;
	d->call_count = count_up_to(d, BASE_CALL_COUNT, MAX_PLACES);
	d->range_count = is_fat ? count_up_to(d, BASE_RANGE_COUNT, MAX_PLACES) : 0;
	d->has_failed |= !d->header.code_size;
}

bool gc_info_header(const struct gc_info *info, struct gc_header *header_out)
{
	struct decoder d = { info, .block_start = UINT64_MAX };

	read_header(&d);
	*header_out = d.header;
	return !d.has_failed;
}

/* Returns the index of the call at @offset, or ->call_count. */
static uint32_t find_call(struct decoder *d, uint32_t offset)
{
	uint32_t found = d->call_count;
	unsigned width = 0;

	while (1ULL << width < d->header.code_size)
		width++;
	for (uint32_t i = 0; i < d->call_count; i++)
		if (bits(d, width) == offset)
			found = i;
	return found;
}

/* A place in the interruptible ranges, as if they were joined. */
struct range_place {
	uint64_t offset, total;
	bool is_found;
};

static struct range_place find_in_ranges(struct decoder *d, uint32_t offset)
{
	struct range_place place = { 0 };
	uint64_t start = 0;

	for (uint32_t i = 0; i < d->range_count; i++) {
		start += number(d, BASE_RANGE);
		uint64_t size = number(d, BASE_RANGE) + 1ULL;

		if (offset - start < size)
			place = (struct range_place){ place.total + offset - start, place.total,
						      true };
		place.total += size;
		start += size;
	}
	return place;
}

/* After a slot that is neither interior nor pinned, the next is given by its distance. */
static void read_slots(struct decoder *d, uint32_t count, bool are_registers)
{
	bool is_whole = true;
	uint32_t value = 0;

	for (uint32_t i = 0; i < count && !d->has_failed; i++) {
		enum gc_slot_base base = are_registers ? SLOT_REGISTER : bits(d, 2);

		if (is_whole) {
			value = variable(d, are_registers ? BASE_REGISTER : BASE_STACK_SLOT,
					 !are_registers);
			is_whole = bits(d, 2);
		} else {
			value += are_registers ? number(d, BASE_REGISTER_DELTA) + 1 :
						 number(d, BASE_STACK_SLOT_DELTA);
		}
		d->has_failed |= are_registers ? value >= REGISTERS : base == SLOT_REGISTER;
		VEC_PUSH(&d->slots,
			 (struct gc_slot){ base, (int32_t)(are_registers ? value : 8 * value) });
	}
}

static void read_slot_table(struct decoder *d)
{
	uint32_t registers = bit(d) ? count_up_to(d, BASE_TRACKED_COUNT, MAX_SLOTS) : 0;
	bool has_stack = bit(d);
	uint32_t tracked = has_stack ? count_up_to(d, BASE_TRACKED_COUNT, MAX_SLOTS) : 0;
	uint32_t untracked = has_stack ? count_up_to(d, BASE_UNTRACKED_COUNT, MAX_SLOTS) : 0;

	read_slots(d, registers, true);
	read_slots(d, tracked, false);
	read_slots(d, untracked, false);
	d->tracked_count = registers + tracked;
	d->is_live = mem_alloc(d->tracked_count + 1, sizeof(*d->is_live));
}

/* A set of tracked slots is a bit for each, or the lengths of runs that are out and in by turns. */
static void read_set(struct decoder *d, bool may_have_runs)
{
	if (!may_have_runs || !bit(d)) {
		for (uint32_t i = 0; i < d->tracked_count; i++)
			d->is_live[i] = bit(d);
		return;
	}
	bool is_swapped = bit(d);
	uint32_t at = count_up_to(d, is_swapped ? BASE_RUN : BASE_SKIP, d->tracked_count);

	for (bool is_in = true; at < d->tracked_count && !d->has_failed; is_in = !is_in) {
		uint32_t length = 1 + count_up_to(d, is_in != is_swapped ? BASE_RUN : BASE_SKIP,
						  d->tracked_count - at - 1);

		while (length--)
			d->is_live[at++] = is_in;
	}
}

/* What a table of pointers leads to begins at the next whole byte. */
static uint64_t after_table(uint64_t table, uint64_t count, uint64_t width)
{
	return (table + count * width + 7) & ~(uint64_t)7;
}

static void read_call_set(struct decoder *d, uint32_t call, uint64_t pointer_width)
{
	uint64_t table = d->position;

	d->position += call * (pointer_width ?: d->tracked_count);
	if (pointer_width) {
		uint32_t pointer = bits(d, pointer_width);

		d->position = after_table(table, d->call_count, pointer_width) + pointer;
	}
	read_set(d, pointer_width);
}

/* A chunk has the slots that it concerns, their states at its end, and where each changes. */
static void read_chunk_set(struct decoder *d, struct range_place place)
{
	uint64_t width = number(d, BASE_POINTER_SIZE), table = d->position;
	uint64_t own = place.offset >> CHUNK_BITS, chunk = own + 1;
	uint32_t pointer = 0, concerned = 0;

	/* In one without a pointer, nothing changes. */
	while (width && chunk && !pointer && !d->has_failed) {
		d->position = table + --chunk * width;
		pointer = bits(d, width);
	}
	if (!pointer)
		return;
	d->position =
		after_table(table, ((place.total - 1) >> CHUNK_BITS) + 1, width) + pointer - 1;
	read_set(d, true);
	SCOPED(mem_drop) uint32_t *slots = mem_alloc(d->tracked_count, sizeof(*slots));

	for (uint32_t i = 0; i < d->tracked_count; i++)
		if (d->is_live[i]) {
			slots[concerned++] = i;
			d->is_live[i] = bit(d);
		}
	for (uint32_t i = 0; i < concerned && chunk == own; i++)
		while (bit(d))
			d->is_live[slots[i]] ^= bits(d, CHUNK_BITS) >
						place.offset % (1 << CHUNK_BITS);
}

bool gc_info_live_slots(const struct gc_info *info, uint32_t offset, bool is_interrupted,
			gc_slot_list *live)
{
	SCOPED(decoder_deinit) struct decoder d = { info, .block_start = UINT64_MAX };

	offset -= !is_interrupted && info->major < FIRST_WITH_VERSION_4;
	read_header(&d);
	uint32_t call = find_call(&d, offset);
	struct range_place place = find_in_ranges(&d, offset);
	bool is_at_call = !is_interrupted && call < d.call_count;

	/* Unoptimized code leaves out the calls at which no tracked slot is live. */
	if (!is_at_call && !place.is_found && (is_interrupted || d.range_count))
		return false;
	read_slot_table(&d);
	if (d.tracked_count) {
		uint64_t width = d.call_count && bit(&d) ? number(&d, BASE_POINTER_SIZE) + 1ULL : 0;

		if (is_at_call) {
			read_call_set(&d, call, width);
		} else if (place.is_found) {
			d.position += (uint64_t)d.call_count * d.tracked_count;
			read_chunk_set(&d, place);
		}
	}
	for (size_t i = 0; i < d.slots.count && !d.has_failed; i++)
		if (i >= d.tracked_count || d.is_live[i])
			VEC_PUSH(live, d.slots.items[i]);
	return !d.has_failed;
}
