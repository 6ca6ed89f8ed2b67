#include "runtime/dotnet/landmarks.h"

#include "symbols/extents.h"

#define PIECE_SIZE (128 * KIB)
#define OVERLAP 64 /* more than any message or instruction */
#define MAX_SECTION_SIZE (64 * MIB)
#define MAX_LANDMARKS 64
#define MAX_CALL_DEPTH 4

/* The collector is compiled twice, for workstations and for servers. */
static const struct {
	const char *message;
	enum frame_role role;
} messages[] = {
	{ "condemned generation num: ", ROLE_COLLECTS }, /* gc_heap::garbage_collect */
	{ "LoadTypeHandle: Loading Class from", ROLE_LOADS_TYPES },
	{ "MTB:BMTT finished method table", ROLE_LOADS_TYPES },
	{ "MethodTableBuilder: finished method table", ROLE_LOADS_TYPES },
	{ "DoRunClassInit: Request to init", ROLE_LOADS_TYPES },
	{ "Unknown ReadyToRunFixupKind", ROLE_LOADS_TYPES }, /* LoadDynamicInfoEntry */
};

struct landmark {
	uint64_t start, end;
	enum frame_role role;
};

struct landmark_list {
	struct landmark items[MAX_LANDMARKS];
	size_t count;
};

struct landmarks {
	struct code_namer namer;
	struct binary *binary;
	bool has_searched;
	struct landmark_list functions;
	struct landmark_list sought; /* messages, or functions whose callers are wanted */
};

typedef void piece_visitor(struct landmarks *l, const uint8_t *data, size_t size, uint64_t address);

static const struct landmark *find(const struct landmark_list *list, uint64_t address)
{
	for (const struct landmark *at = list->items; at < list->items + list->count; at++)
		if (address >= at->start && address < at->end)
			return at;
	return NULL;
}

static void add(struct landmark_list *list, struct landmark landmark)
{
	if (list->count < MAX_LANDMARKS && !find(list, landmark.start))
		list->items[list->count++] = landmark;
}

static void scan(struct landmarks *l, const char *section_name, piece_visitor *visit)
{
	const struct elf_file *file = binary_file(l->binary);
	const Elf64_Shdr *section = elf_file_section(file, section_name);
	SCOPED(mem_drop) uint8_t *piece = mem_alloc(PIECE_SIZE + OVERLAP, 1);

	for (uint64_t at = 0; section && at < MIN(section->sh_size, MAX_SECTION_SIZE);
	     at += PIECE_SIZE) {
		size_t size = MIN(section->sh_size - at, PIECE_SIZE + OVERLAP);

		if (!elf_file_read(file, section->sh_offset + at, piece, size))
			return;
		visit(l, piece, size, section->sh_addr + at);
	}
}

static void find_messages(struct landmarks *l, const uint8_t *data, size_t size, uint64_t address)
{
	for (size_t i = 0; i < ARRAY_SIZE(messages); i++) {
		const uint8_t *at =
			memmem(data, size, messages[i].message, strlen(messages[i].message));
		uint64_t start = at ? address + (uint64_t)(at - data) : 0;

		if (at)
			add(&l->sought, (struct landmark){ start, start + 1, messages[i].role });
	}
}

/* Take the function at @address if the 32-bit distance at @operand leads to what is sought. */
static void follow(struct landmarks *l, const uint8_t *operand, uint64_t address)
{
	struct extent function;
	int32_t distance;

	memcpy(&distance, operand, sizeof(distance));
	const struct landmark *found =
		find(&l->sought, address + sizeof(distance) + (uint64_t)distance);

	if (found && extent_find(binary_file(l->binary), address, &function))
		add(&l->functions, (struct landmark){ function.start, function.end, found->role });
}

/* lea REGISTER, [rip + DISTANCE] */
static void find_references(struct landmarks *l, const uint8_t *data, size_t size, uint64_t address)
{
	for (const uint8_t *at = data; (at = memchr(at, 0x8d, (size_t)(data + size - at))); at++)
		if (data + size - at >= 6 && (at[1] & 0xc7) == 0x05)
			follow(l, at + 2, address + (uint64_t)(at + 2 - data));
}

/* call DISTANCE */
static void find_calls(struct landmarks *l, const uint8_t *data, size_t size, uint64_t address)
{
	for (const uint8_t *at = data; (at = memchr(at, 0xe8, (size_t)(data + size - at))); at++)
		if (data + size - at >= 5)
			follow(l, at + 1, address + (uint64_t)(at + 1 - data));
}

/*
 * What calls the collector stops the threads first, and what calls that is the allocator. The rest
 * of the runtime reaches both only through virtual calls, which ends the search.
 */
static void search(struct landmarks *l)
{
	scan(l, ".rodata", find_messages);
	scan(l, ".text", find_references);
	for (size_t depth = 0, done = 0; depth < MAX_CALL_DEPTH; depth++) {
		for (l->sought.count = 0; done < l->functions.count; done++) {
			struct landmark callee = l->functions.items[done];

			if (callee.role != ROLE_LOADS_TYPES)
				add(&l->sought,
				    (struct landmark){ callee.start, callee.start + 1,
						       depth ? ROLE_ALLOCATES : ROLE_COLLECTS });
		}
		if (l->sought.count)
			scan(l, ".text", find_calls);
	}
}

static bool namer_frame(struct code_namer *self, uint64_t address, struct frame_text *frame_out)
{
	struct landmarks *l = (struct landmarks *)self;

	binary_frame(l->binary, address, frame_out);
	if (frame_out->kind != FRAME_UNNAMED)
		return true;
	if (!l->has_searched && binary_file(l->binary)->header.e_machine == EM_X86_64)
		search(l);
	l->has_searched = true;
	const struct landmark *found = find(&l->functions, address);

	frame_out->role = found ? found->role : ROLE_PLAIN;
	return true;
}

static const char *namer_reason(struct code_namer *self)
{
	return binary_unnamed_reason(((struct landmarks *)self)->binary);
}

static void namer_destroy(struct code_namer *self)
{
	free(self);
}

struct code_namer *coreclr_landmarks_namer(struct binary *binary)
{
	struct landmarks *l = NEW(struct landmarks);

	l->namer = (struct code_namer){ namer_frame, namer_reason, namer_destroy };
	l->binary = binary;
	return &l->namer;
}
