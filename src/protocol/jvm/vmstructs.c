#include "protocol/jvm/vmstructs.h"

#include "base/slice.h"

#include <stdio.h>

#define MAX_ENTRIES 10000 /* JDK 25 has under a thousand in each table */
#define MAX_NAME 128
#define MAX_FLAGS 4096
#define MAX_FLAG_NAME 32 /* of those that we ask for */

void vmstructs_deinit(struct vmstructs *tables)
{
	strtab_deinit(&tables->names);
	free(tables->values.items);
	*tables = (struct vmstructs){ 0 };
}

static uint64_t *value_of(struct vmstructs *tables, struct slice name)
{
	uint32_t id = strtab_intern(&tables->names, name.text, name.size);

	while (tables->values.count <= id)
		VEC_PUSH(&tables->values, VM_ABSENT);
	return &tables->values.items[id];
}

/* The layout of the tables' own entries is in exported variables too. */
static uint64_t exported(struct jvm_memory *memory, const struct loaded_binary *libjvm,
			 const char *name)
{
	char symbol[MAX_NAME];

	snprintf(symbol, sizeof(symbol), "gHotSpotVM%s", name);
	return jvm_word(memory, loaded_binary_symbol(libjvm, symbol));
}

static void read_fields(struct vmstructs *tables, struct jvm_memory *memory,
			const struct loaded_binary *libjvm)
{
	uint64_t entry = exported(memory, libjvm, "Structs");
	uint64_t stride = exported(memory, libjvm, "StructEntryArrayStride");
	uint64_t type_at = exported(memory, libjvm, "StructEntryTypeNameOffset");
	uint64_t field_at = exported(memory, libjvm, "StructEntryFieldNameOffset");
	uint64_t is_static_at = exported(memory, libjvm, "StructEntryIsStaticOffset");
	uint64_t offset_at = exported(memory, libjvm, "StructEntryOffsetOffset");
	uint64_t address_at = exported(memory, libjvm, "StructEntryAddressOffset");

	for (int i = 0; stride && i < MAX_ENTRIES; i++, entry += stride) {
		char type[MAX_NAME], field[MAX_NAME], name[2 * MAX_NAME + 2];

		jvm_read_text(memory, jvm_word(memory, entry + type_at), type, sizeof(type));
		jvm_read_text(memory, jvm_word(memory, entry + field_at), field, sizeof(field));
		if (!*type)
			break;
		snprintf(name, sizeof(name), "%s::%s", type, field);
		*value_of(tables, slice_of(name)) = jvm_word(
			memory,
			entry + (jvm_u32(memory, entry + is_static_at) ? address_at : offset_at));
	}
}

static void read_types(struct vmstructs *tables, struct jvm_memory *memory,
		       const struct loaded_binary *libjvm)
{
	uint64_t entry = exported(memory, libjvm, "Types");
	uint64_t stride = exported(memory, libjvm, "TypeEntryArrayStride");
	uint64_t name_at = exported(memory, libjvm, "TypeEntryTypeNameOffset");
	uint64_t size_at = exported(memory, libjvm, "TypeEntrySizeOffset");

	for (int i = 0; stride && i < MAX_ENTRIES; i++, entry += stride) {
		char name[MAX_NAME];

		jvm_read_text(memory, jvm_word(memory, entry + name_at), name, sizeof(name));
		if (!*name)
			break;
		*value_of(tables, slice_of(name)) = jvm_word(memory, entry + size_at);
	}
}

void vmstructs_read(struct vmstructs *tables, struct jvm_memory *memory,
		    const struct loaded_binary *libjvm)
{
	vmstructs_deinit(tables);
	jvm_memory_refresh(memory);
	read_fields(tables, memory, libjvm);
	read_types(tables, memory, libjvm);
	jvm_memory_deinit(memory); /* the names lie far apart, and later reads need less cache */
}

uint64_t vmstructs_find(struct vmstructs *tables, const char *names)
{
	uint64_t value = VM_ABSENT;

	while (*names && value == VM_ABSENT) {
		size_t size = strcspn(names, " ");

		value = *value_of(tables, (struct slice){ names, size });
		names += size + (names[size] == ' ');
	}
	return value;
}

uint64_t vmstructs_find_flag(struct vmstructs *tables, struct jvm_memory *memory, const char *name)
{
	uint64_t flag = vmstructs_find(tables, "JVMFlag::flags Flag::flags");
	uint64_t count = vmstructs_find(tables, "JVMFlag::numFlags Flag::numFlags");
	uint64_t size = vmstructs_find(tables, "JVMFlag Flag");
	uint64_t name_at = vmstructs_find(tables, "JVMFlag::_name Flag::_name");
	uint64_t value_at = vmstructs_find(tables, "JVMFlag::_addr Flag::_addr");

	if (MAX(MAX(MAX(flag, count), MAX(size, name_at)), value_at) == VM_ABSENT)
		return 0;
	flag = jvm_word(memory, flag);
	count = jvm_word(memory, count);
	for (uint64_t i = 0; i < MIN(count, MAX_FLAGS); i++, flag += size) {
		char text[MAX_FLAG_NAME];

		jvm_read_text(memory, jvm_word(memory, flag + name_at), text, sizeof(text));
		if (!strcmp(text, name))
			return jvm_word(memory, flag + value_at);
	}
	return 0;
}
