#include "runtime/hotspot/stubs.h"

#define MAX_ROUTINES 4096
#define MAX_NAMES 10000

/*
 * Many routines share a blob, which has one name. The JVM lists them for its crash reports, but
 * leaves the list out of its tables: StubCodeDesc is a link, a group, a name, and where the code
 * begins and ends. JDK 8 has a number before those two.
 */
#define ROUTINE_LIST "_ZN12StubCodeDesc5_listE"
#define ROUTINE_NAME 16
#define ROUTINE_BEGIN(jvm) ((jvm)->version > 8 ? 24U : 32U)

struct routine {
	uint64_t begin, end, name;
};

static void forget_frames(struct stub_names *names)
{
	idmap_deinit(&names->by_place);
	names->frames.count = 0;
}

void stub_names_deinit(struct stub_names *names)
{
	forget_frames(names);
	id_list_deinit(&names->frames);
	free(names->routines.items);
}

static void read_routines(struct stub_names *names, struct jvm *jvm)
{
	struct jvm_memory *memory = &jvm->memory;

	if (!names->has_sought_list)
		names->list = loaded_binary_symbol(names->libjvm, ROUTINE_LIST);
	names->has_sought_list = true;

	uint64_t entry = jvm_word(memory, names->list);

	if (entry == names->newest)
		return;
	names->newest = entry;
	names->routines.count = 0;
	forget_frames(names);
	for (; entry && names->routines.count < MAX_ROUTINES; entry = jvm_word(memory, entry))
		VEC_PUSH(&names->routines,
			 (struct routine){ jvm_word(memory, entry + ROUTINE_BEGIN(jvm)),
					   jvm_word(memory, entry + ROUTINE_BEGIN(jvm) + 8),
					   jvm_word(memory, entry + ROUTINE_NAME) });
}

static const struct routine *routine_at(const struct stub_names *names, const struct blob *blob,
					uint64_t address)
{
	VEC_EACH (routine, &names->routines)
		if (address >= routine->begin && address < routine->end &&
		    routine->begin >= blob->start && routine->end <= blob->end)
			return routine;
	return NULL;
}

void stub_names_push(struct stub_names *names, struct code_sites *sites, struct walk *walk,
		     const struct code_site *site)
{
	const struct blob *blob = code_site_blob(sites, site);

	if (blob->kind == BLOB_STUB)
		read_routines(names, &sites->jvm);
	if (names->frames.count > MAX_NAMES)
		forget_frames(names);

	const struct routine *routine =
		blob->kind == BLOB_STUB ? routine_at(names, blob, walk_address(walk)) : NULL;
	uint32_t id = idmap_intern(
		&names->by_place, idmap_pair(blob->serial, routine ? (uint32_t)routine->begin : 0));

	if (id == names->frames.count) {
		char name[BLOB_MAX_NAME];
		struct frame_text frame = { .kind = FRAME_NATIVE,
					    .name = name,
					    .module = "[JVM stubs]" };

		jvm_read_text(&sites->jvm.memory, routine ? routine->name : blob->name, name,
			      sizeof(name));
		frame.name = *name ? name : "[unknown stub]";
		VEC_PUSH(&names->frames, walk_intern(walk, &frame));
	}
	walk_push(walk, names->frames.items[id]);
}
