/* types.h: CoreCLR's types and their fields. A type is the address of its MethodTable. */
#pragma once

#include "runtime/clr/coreclr.h"

/** As methodtable.h in dotnet/runtime has it. */
struct method_table {
	uint32_t flags, base_size, more_flags;
	uint16_t virtual_count, interface_count;
	uint64_t parent, module, auxiliary, class_or_canonical;
	uint64_t parameters; /* an array's type of element, or the dictionaries of a generic type */
	uint64_t interfaces;
};

#define TYPE_HAS_COMPONENTS 0x80000000 /* then the low 16 flags are the size of one */
#define TYPE_IS_OPEN 0x20000000
#define TYPE_HAS_REFERENCES 0x01000000

/* In an EEClass, which the instances of a generic type may share. */
#define CLASS_TYPE_OFFSET 16
#define CLASS_FIELDS_OFFSET 24

struct coreclr_type {
	uint64_t address;
	struct method_table table;
	uint64_t canonical; /* the type that owns its EEClass and its fields */
	uint64_t class;
	uint64_t module; /* that defines it */
	uint64_t loader_module; /* that keeps it */
	uint32_t row; /* of its TypeDef; 0 if it has none */
	bool is_array, is_struct, is_generic, is_collectible;
};

/** Fails unless there is a type at @address. */
bool coreclr_type_read(const struct coreclr *clr, uint64_t address, struct coreclr_type *type_out);

/** Append the name as reflection spells it. */
void coreclr_spell_type(struct coreclr *clr, uint64_t address, struct buffer *out);

/** Append the name of its definition: that of a generic type has no arguments. */
void coreclr_spell_definition(struct coreclr *clr, const struct coreclr_type *type,
			      struct buffer *out);

/** The type argument @index of the generic @type. Those of its enclosing types come first. */
uint64_t coreclr_type_argument(const struct coreclr *clr, const struct coreclr_type *type,
			       size_t index);

/** Append the name as C# reads. */
void coreclr_name_type(struct coreclr *clr, uint64_t address, struct buffer *out);

struct coreclr_field {
	struct slice name; /* for an automatic property, the property's; not clean */
	uint32_t offset; /* after the MethodTable pointer, or among the statics of its kind */
	bool is_static, is_per_thread;
	bool is_reference, is_struct;
};

typedef void coreclr_field_visitor(void *context, const struct coreclr_field *field);

/** Visit the fields that @type itself declares. */
void coreclr_each_field(struct coreclr *clr, const struct coreclr_type *type,
			coreclr_field_visitor *visit, void *context);

/** From an object of the type at @address to its field @name, which may be inherited; or 0. */
uint32_t coreclr_field_offset(struct coreclr *clr, uint64_t address, const char *name);

/** Visit the types of the Module at @module that are loaded, and the instances that it keeps. */
void coreclr_each_type(const struct coreclr *clr, uint64_t module,
		       void (*visit)(void *context, const struct coreclr_type *type),
		       void *context);

/** In .NET 8, where the optional members of @type begin. */
uint64_t coreclr_optional_members(const struct coreclr_type *type);
