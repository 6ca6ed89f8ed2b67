/*
 * A method is a list of functions: its body, and then its exception handlers. Each has unwind codes
 * in the format of Windows' UNWIND_INFO.
 */
#include "runtime/clr/managed_code.h"

#include "runtime/clr/peek.h"
#include "runtime/dotnet/jit_frame.h"
#include "runtime/dotnet/ready_to_run.h"

#define PAGE (4 * KIB)
#define MAX_METHOD_SIZE MIB
#define MAX_SEARCHED (256 * MIB) /* in all */
#define MAX_FUNCTIONS 4096 /* of a method */
#define MAX_SLOTS 4000000 /* in all */
#define MAX_SECTIONS 64
#define MAX_EPILOGUE 32
#define MAX_HEADER_DISTANCE (1ULL << 44) /* from its method; it spares a read for most words */
#define HIGHEST_POINTER (1ULL << 47)

#define R2R_SIGNATURE 0x525452
#define R2R_EXCEPTION_INFO 104

const uint8_t encoded_registers[16] = { 0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15 };

/* The one with the address that was asked for. */
struct function {
	struct gc_info gc_info;
	struct gc_header header;
	uint64_t method, start, unwind_info;
};

void managed_code_deinit(struct managed_code *code)
{
	free(code->images.items);
	idmap_deinit(&code->addresses);
	free(code->sites.items);
	free(code->slots.items);
}

static void add_image(struct managed_code *code, uint64_t base)
{
	const struct process_access *memory = code->clr->image->constants;
	uint64_t optional = base + peek_u32(memory, base + 0x3c) + 24, directories = optional + 112;
	uint64_t cli = base + peek_u32(memory, directories + 8ULL * PE_CLI_HEADER);
	uint64_t header = base + peek_u32(memory, cli + 64);
	struct precompiled_image image = { base, peek_u32(memory, optional + 56),
					   peek_u32(memory, directories + 8ULL * PE_EXCEPTIONS),
					   peek_u32(memory,
						    directories + 8ULL * PE_EXCEPTIONS + 4) /
						   sizeof(struct r2r_function) };

	if (peek_u32(memory, header) != R2R_SIGNATURE)
		return;
	for (uint64_t i = MIN(peek_u32(memory, header + 12), MAX_SECTIONS); i--;) {
		uint32_t section[3];

		if (process_read(memory, header + 16 + i * sizeof(section), section,
				 sizeof(section)) &&
		    section[0] == R2R_EXCEPTION_INFO) {
			image.handled_methods = section[1];
			image.handled_count = section[2] / 8;
		}
	}
	VEC_PUSH(&code->images, image);
}

static int by_base(const void *left, const void *right)
{
	const struct precompiled_image *a = left, *b = right;

	return COMPARE(a->base, b->base);
}

static const struct precompiled_image *image_at(struct managed_code *code, uint64_t address)
{
	if (!code->has_images) {
		SCOPED(address_list_deinit) address_list modules = { 0 };

		coreclr_list_modules(code->clr, &modules);
		VEC_EACH (module, &modules)
			add_image(code, coreclr_module_base(code->clr, *module));
		VEC_SORT(&code->images, by_base);
		code->has_images = true;
	}
	size_t end = VEC_COUNT_UP_TO(&code->images, base, address);
	const struct precompiled_image *image = end ? &code->images.items[end - 1] : NULL;

	return image && address - image->base < image->size ? image : NULL;
}

/* Read the last row that starts with a number up to @key, in a sorted table. */
static bool find_row(const struct process_access *memory, uint64_t table, uint64_t count,
		     uint32_t key, void *row_out, size_t row_size)
{
	uint64_t low = 0;

	while (low < count) {
		uint64_t middle = (low + count) / 2;

		if (peek_u32(memory, table + middle * row_size) <= key)
			low = middle + 1;
		else
			count = middle;
	}
	return low && process_read(memory, table + (low - 1) * row_size, row_out, row_size);
}

/* The GC info follows the body's unwind codes and the address of a personality routine. */
static bool read_precompiled(const struct precompiled_image *image, uint32_t start, uint32_t rva,
			     struct function *f)
{
	struct r2r_function body;

	if (!find_row(f->gc_info.memory, image->base + image->functions, image->function_count,
		      start, &body, sizeof(body)))
		return false;
	uint64_t unwind_info = image->base + body.unwind_info;
	uint64_t code_count = peek_number(f->gc_info.memory, unwind_info + 2, 1);

	f->method = image->base + body.start;
	f->gc_info.address = unwind_info + ((4 + 2 * code_count + 4 + 3) & ~(uint64_t)3);
	return gc_info_header(&f->gc_info, &f->header) && rva - body.start < f->header.code_size &&
	       body.end - body.start <= f->header.code_size;
}

/* Nothing marks a function as a handler, but the methods that have any are listed. */
static bool find_precompiled(const struct precompiled_image *image, uint64_t address,
			     struct function *f)
{
	uint32_t rva = (uint32_t)(address - image->base), handled[2];
	struct r2r_function own;

	if (!find_row(f->gc_info.memory, image->base + image->functions, image->function_count, rva,
		      &own, sizeof(own)) ||
	    rva >= own.end)
		return false;
	f->start = image->base + own.start;
	f->unwind_info = image->base + own.unwind_info;
	return (find_row(f->gc_info.memory, image->base + image->handled_methods,
			 image->handled_count, rva, handled, sizeof(handled)) &&
		read_precompiled(image, handled[0], rva, f)) ||
	       (read_precompiled(image, own.start, rva, f) &&
		f->header.code_size == own.end - own.start);
}

/* Whether @pointer leads to a method's header: its functions and its GC info must agree. */
static bool read_jit_header(uint64_t pointer, struct jit_header *header, struct function *f)
{
	const struct process_access *memory = f->gc_info.memory;
	struct r2r_function last;

	if (pointer % 8 || pointer - f->method + MAX_HEADER_DISTANCE > 2 * MAX_HEADER_DISTANCE ||
	    !process_read(memory, pointer, header, sizeof(*header)) ||
	    header->function_count - 1 >= MAX_FUNCTIONS || header->begin >= header->end)
		return false;
	f->gc_info.address = header->gc_info;
	return find_row(memory, pointer + offsetof(struct jit_header, begin),
			header->function_count, UINT32_MAX, &last, sizeof(last)) &&
	       gc_info_header(&f->gc_info, &f->header) &&
	       f->header.code_size == last.end - header->begin;
}

/*
 * The word before a method points to its header. Searching back for it works in every version,
 * while only .NET 10 and later tell where the runtime's own map of its code is.
 */
static bool find_jitted(struct managed_code *code, uint64_t address, struct function *f)
{
	const struct process_access *memory = f->gc_info.memory;
	uint8_t bytes[PAGE + 4] = { 0 };
	struct jit_header header;
	struct r2r_function own;

	for (uint64_t page = address - address % PAGE;
	     address - page < MAX_METHOD_SIZE && code->searched < MAX_SEARCHED; page -= PAGE) {
		memcpy(bytes + PAGE, bytes, 4);
		code->searched += PAGE;
		/* The address may be a native library's, whose pages must not become resident. */
		if (!process_read(code->clr->image->constants, page, bytes, PAGE) ||
		    !memcmp(bytes, ELFMAG, SELFMAG))
			return false;
		for (size_t at = PAGE; at;) {
			uint64_t pointer;

			at -= 4;
			memcpy(&pointer, bytes + at, sizeof(pointer));
			f->method = page + at + sizeof(pointer);
			if (f->method > address || !read_jit_header(pointer, &header, f))
				continue;
			uint64_t base = f->method - header.begin;

			if (address - f->method >= f->header.code_size ||
			    !find_row(memory, pointer + offsetof(struct jit_header, begin),
				      header.function_count, (uint32_t)(address - base), &own,
				      sizeof(own)))
				return false;
			f->start = base + own.start;
			f->unwind_info = base + own.unwind_info;
			return true;
		}
	}
	return false;
}

/* How far above the stack pointer each register is saved, by its encoding. */
struct saved_registers {
	uint64_t offsets[16];
	unsigned mask;
};

static void note_saved(struct saved_registers *saved, unsigned encoding, uint64_t offset)
{
	saved->offsets[encoding] = offset;
	saved->mask |= 1U << encoding;
}

/* For a return address that lies @size bytes up the stack. */
static struct frame_rule rule_for(const struct saved_registers *saved, uint64_t size)
{
	struct frame_rule rule = { RULE_OFFSETS, CPU_SP, .offset = (int32_t)(size + 8) };

	for (unsigned encoding = 0; encoding < 16; encoding++)
		for (size_t i = 0; i < PRESERVED_REGISTERS && saved->mask >> encoding & 1; i++) {
			int64_t place = (int64_t)(saved->offsets[encoding] - size - 8);

			if (preserved_registers[i] != encoded_registers[encoding])
				continue;
			if (place != (int16_t)place)
				rule.kind = RULE_NONE;
			rule.saved[i] = (int16_t)place;
		}
	return size < JIT_MAX_FRAME_SIZE ? rule : (struct frame_rule){ RULE_NONE };
}

static struct frame_rule rule_by_codes(const struct function *f, uint64_t ip)
{
	const struct frame_rule none = { RULE_NONE };
	struct saved_registers saved = { 0 };
	struct unwind_header unwind;
	uint16_t codes[UINT8_MAX + 2] = { 0 };
	uint64_t size = 0, frame_pointer = UINT64_MAX;

	if (!process_read(f->gc_info.memory, f->unwind_info, &unwind, sizeof(unwind)) ||
	    (unwind.version_and_flags & 7) != UNWIND_VERSION ||
	    !process_read(f->gc_info.memory, f->unwind_info + sizeof(unwind), codes,
			  unwind.slot_count * sizeof(*codes)))
		return none;
	for (size_t i = 0; i < unwind.slot_count;) {
		struct unwind_code c = unwind_code_next(codes, &i);

		if (c.operation == UNWIND_UNKNOWN)
			return none;
		if (c.end > ip - f->start)
			continue;
		if (c.operation == UNWIND_PUSH || c.operation == UNWIND_SAVE)
			note_saved(&saved, c.encoding, c.operation == UNWIND_PUSH ? size : c.bytes);
		if (c.operation == UNWIND_SET_FRAME)
			frame_pointer = size + (c.bytes ?: 16ULL * (unwind.frame_register >> 4));
		else if (c.operation != UNWIND_SAVE)
			size += c.bytes;
	}
	struct frame_rule rule = rule_for(&saved, size);

	if (frame_pointer != UINT64_MAX) {
		rule.base = encoded_registers[unwind.frame_register & 0xf];
		rule.offset = (int32_t)(size + 8 - frame_pointer);
	}
	return rule;
}

/* The codes do not describe an epilogue, which pops registers and then returns or jumps away. */
static struct frame_rule rule_in_epilogue(const struct function *f, uint64_t ip)
{
	struct saved_registers saved = { 0 };
	uint8_t bytes[MAX_EPILOGUE + 8], *at = bytes;
	uint64_t size = 0;
	int32_t distance;

	if (!process_read(f->gc_info.memory, ip, bytes, sizeof(bytes)))
		return (struct frame_rule){ RULE_NONE };
	for (; at < bytes + MAX_EPILOGUE && (at[*at == 0x41] & 0xf8) == 0x58; size += 8) {
		unsigned high = *at == 0x41;

		note_saved(&saved, 8 * high + (at[high] & 7), size);
		at += 1 + high;
	}
	memcpy(&distance, at + 1, sizeof(distance));
	uint64_t target = ip + (uint64_t)(at + 5 - bytes + distance);
	bool has_rex_w = (*at & 0xf8) == 0x48;
	bool leaves = *at == 0xc3 || (*at == 0xe9 && target - f->method >= f->header.code_size) ||
		      (at[0] == 0xff && at[1] == 0x25) ||
		      (has_rex_w && at[1] == 0xff && (at[2] & 0x38) == 0x20);

	return leaves ? rule_for(&saved, size) : (struct frame_rule){ RULE_NONE };
}

static struct managed_site examine(struct managed_code *code, uint64_t ip, bool is_interrupted)
{
	const struct coreclr *clr = code->clr;
	uint64_t address = ip - !is_interrupted;
	const struct precompiled_image *image = image_at(code, address);
	struct function f = { { image ? clr->image->constants : clr->memory, 0, clr->major } };

	if (!(image ? find_precompiled(image, address, &f) : find_jitted(code, address, &f)))
		return (struct managed_site){ 0 };
	struct managed_site site = { f.method, f.start != f.method, f.header,
				     .first_slot = code->slots.count };

	site.knows_slots = code->slots.count < MAX_SLOTS &&
			   gc_info_live_slots(&f.gc_info, (uint32_t)(ip - f.method), is_interrupted,
					      &code->slots);
	site.slot_count = code->slots.count - site.first_slot;
	if (is_interrupted)
		site.rule = rule_in_epilogue(&f, ip);
	if (site.rule.kind == RULE_NONE)
		site.rule = rule_by_codes(&f, ip);
	return site;
}

struct managed_site managed_code_at(struct managed_code *code, uint64_t ip, bool is_interrupted)
{
	if (ip < PAGE || ip >= HIGHEST_POINTER)
		return (struct managed_site){ 0 };
	size_t known = code->sites.count;
	struct managed_site *site =
		IDMAP_ITEM(&code->addresses, &code->sites, ip << 1 | is_interrupted);

	if (code->sites.count > known)
		*site = examine(code, ip, is_interrupted);
	return *site;
}
