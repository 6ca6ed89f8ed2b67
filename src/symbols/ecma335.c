#include "symbols/ecma335.h"

#define GUID_SIZE 16
#define TABLE_BITS 64

/* The flags of the table stream's header. */
#define HAS_WIDE_STRINGS 0x01
#define HAS_WIDE_GUIDS 0x02
#define HAS_WIDE_BLOBS 0x04
#define HAS_EXTRA_DATA 0x40

/* What a column holds. Zero ends a list of columns. */
enum {
	U16 = 1,
	U32,
	STRING,
	GUID,
	BLOB,
	TYPE_DEF_OR_REF, /* the first of the coded indexes */
	HAS_CONSTANT,
	HAS_ATTRIBUTE,
	HAS_MARSHAL,
	HAS_SECURITY,
	MEMBER_PARENT,
	HAS_SEMANTICS,
	METHOD_DEF_OR_REF,
	MEMBER_FORWARDED,
	IMPLEMENTATION,
	ATTRIBUTE_TYPE,
	RESOLUTION_SCOPE,
	TYPE_OR_METHOD_DEF,
	HAS_DEBUG_INFORMATION,
	FIRST_ROW,
};

#define ROW(table) (FIRST_ROW + (table))
#define BIT(table) ((uint64_t)1 << (table))
#define ATTRIBUTE_PARENTS \
	(BIT(0x00) | BIT(0x01) | BIT(0x02) | BIT(0x04) | BIT(0x06) | BIT(0x08) | BIT(0x09) | \
	 BIT(0x0a) | BIT(0x0e) | BIT(0x11) | BIT(0x14) | BIT(0x17) | BIT(0x1a) | BIT(0x1b) | \
	 BIT(0x20) | BIT(0x23) | BIT(0x26) | BIT(0x27) | BIT(0x28) | BIT(0x2a) | BIT(0x2b) | \
	 BIT(0x2c))

static const struct {
	unsigned tag_bits;
	uint64_t tables;
} coded_indexes[FIRST_ROW] = {
	[TYPE_DEF_OR_REF] = { 2, BIT(0x01) | BIT(0x02) | BIT(0x1b) },
	[HAS_CONSTANT] = { 2, BIT(0x04) | BIT(0x08) | BIT(0x17) },
	[HAS_ATTRIBUTE] = { 5, ATTRIBUTE_PARENTS },
	[HAS_MARSHAL] = { 1, BIT(0x04) | BIT(0x08) },
	[HAS_SECURITY] = { 2, BIT(0x02) | BIT(0x06) | BIT(0x20) },
	[MEMBER_PARENT] = { 3, BIT(0x01) | BIT(0x02) | BIT(0x06) | BIT(0x1a) | BIT(0x1b) },
	[HAS_SEMANTICS] = { 1, BIT(0x14) | BIT(0x17) },
	[METHOD_DEF_OR_REF] = { 1, BIT(0x06) | BIT(0x0a) },
	[MEMBER_FORWARDED] = { 1, BIT(0x04) | BIT(0x06) },
	[IMPLEMENTATION] = { 2, BIT(0x23) | BIT(0x26) | BIT(0x27) },
	[ATTRIBUTE_TYPE] = { 3, BIT(0x06) | BIT(0x0a) },
	[RESOLUTION_SCOPE] = { 2, BIT(0x00) | BIT(0x01) | BIT(0x1a) | BIT(0x23) },
	[TYPE_OR_METHOD_DEF] = { 1, BIT(0x02) | BIT(0x06) },
	[HAS_DEBUG_INFORMATION] = { 5, ATTRIBUTE_PARENTS | BIT(0x30) | BIT(0x32) | BIT(0x33) |
					       BIT(0x34) | BIT(0x35) },
};

static const uint8_t schema[ECMA_TABLES][ECMA_MAX_COLUMNS] = {
	[0x00] = { U16, STRING, GUID, GUID, GUID }, /* Module */
	[0x01] = { RESOLUTION_SCOPE, STRING, STRING }, /* TypeRef */
	[0x02] = { U32, STRING, STRING, TYPE_DEF_OR_REF, ROW(0x04), ROW(0x06) }, /* TypeDef */
	[0x03] = { ROW(0x04) }, /* FieldPtr */
	[0x04] = { U16, STRING, BLOB }, /* Field */
	[0x05] = { ROW(0x06) }, /* MethodPtr */
	[0x06] = { U32, U16, U16, STRING, BLOB, ROW(0x08) }, /* MethodDef */
	[0x07] = { ROW(0x08) }, /* ParamPtr */
	[0x08] = { U16, U16, STRING }, /* Param */
	[0x09] = { ROW(0x02), TYPE_DEF_OR_REF }, /* InterfaceImpl */
	[0x0a] = { MEMBER_PARENT, STRING, BLOB }, /* MemberRef */
	[0x0b] = { U16, HAS_CONSTANT, BLOB }, /* Constant */
	[0x0c] = { HAS_ATTRIBUTE, ATTRIBUTE_TYPE, BLOB }, /* CustomAttribute */
	[0x0d] = { HAS_MARSHAL, BLOB }, /* FieldMarshal */
	[0x0e] = { U16, HAS_SECURITY, BLOB }, /* DeclSecurity */
	[0x0f] = { U16, U32, ROW(0x02) }, /* ClassLayout */
	[0x10] = { U32, ROW(0x04) }, /* FieldLayout */
	[0x11] = { BLOB }, /* StandAloneSig */
	[0x12] = { ROW(0x02), ROW(0x14) }, /* EventMap */
	[0x13] = { ROW(0x14) }, /* EventPtr */
	[0x14] = { U16, STRING, TYPE_DEF_OR_REF }, /* Event */
	[0x15] = { ROW(0x02), ROW(0x17) }, /* PropertyMap */
	[0x16] = { ROW(0x17) }, /* PropertyPtr */
	[0x17] = { U16, STRING, BLOB }, /* Property */
	[0x18] = { U16, ROW(0x06), HAS_SEMANTICS }, /* MethodSemantics */
	[0x19] = { ROW(0x02), METHOD_DEF_OR_REF, METHOD_DEF_OR_REF }, /* MethodImpl */
	[0x1a] = { STRING }, /* ModuleRef */
	[0x1b] = { BLOB }, /* TypeSpec */
	[0x1c] = { U16, MEMBER_FORWARDED, STRING, ROW(0x1a) }, /* ImplMap */
	[0x1d] = { U32, ROW(0x04) }, /* FieldRVA */
	[0x1e] = { U32, U32 }, /* EncLog */
	[0x1f] = { U32 }, /* EncMap */
	[0x20] = { U32, U16, U16, U16, U16, U32, BLOB, STRING, STRING }, /* Assembly */
	[0x21] = { U32 }, /* AssemblyProcessor */
	[0x22] = { U32, U32, U32 }, /* AssemblyOS */
	[0x23] = { U16, U16, U16, U16, U32, BLOB, STRING, STRING, BLOB }, /* AssemblyRef */
	[0x24] = { U32, ROW(0x23) }, /* AssemblyRefProcessor */
	[0x25] = { U32, U32, U32, ROW(0x23) }, /* AssemblyRefOS */
	[0x26] = { U32, STRING, BLOB }, /* File */
	[0x27] = { U32, U32, STRING, STRING, IMPLEMENTATION }, /* ExportedType */
	[0x28] = { U32, U32, STRING, IMPLEMENTATION }, /* ManifestResource */
	[0x29] = { ROW(0x02), ROW(0x02) }, /* NestedClass */
	[0x2a] = { U16, U16, TYPE_OR_METHOD_DEF, STRING }, /* GenericParam */
	[0x2b] = { METHOD_DEF_OR_REF, BLOB }, /* MethodSpec */
	[0x2c] = { ROW(0x2a), TYPE_DEF_OR_REF }, /* GenericParamConstraint */
	[0x30] = { BLOB, GUID, BLOB, GUID }, /* Document */
	[0x31] = { ROW(0x30), BLOB }, /* MethodDebugInformation */
	[0x32] = { ROW(0x06), ROW(0x35), ROW(0x33), ROW(0x34), U32, U32 }, /* LocalScope */
	[0x33] = { U16, U16, STRING }, /* LocalVariable */
	[0x34] = { STRING, BLOB }, /* LocalConstant */
	[0x35] = { ROW(0x35), BLOB }, /* ImportScope */
	[0x36] = { ROW(0x06), ROW(0x06) }, /* StateMachineMethod */
	[0x37] = { HAS_DEBUG_INFORMATION, GUID, BLOB }, /* CustomDebugInformation */
};

/* What decides the widths of columns. A PDB also counts the rows of its assembly. */
struct sizes {
	uint32_t rows[TABLE_BITS];
	uint8_t flags;
};

static bool is_wide(const struct sizes *sizes, unsigned column)
{
	if (column >= FIRST_ROW)
		return sizes->rows[column - FIRST_ROW] > UINT16_MAX;
	if (column < TYPE_DEF_OR_REF)
		return column == U32 || (column == STRING && sizes->flags & HAS_WIDE_STRINGS) ||
		       (column == GUID && sizes->flags & HAS_WIDE_GUIDS) ||
		       (column == BLOB && sizes->flags & HAS_WIDE_BLOBS);
	for (unsigned table = 0; table < ECMA_TABLES; table++)
		if (coded_indexes[column].tables & BIT(table) &&
		    sizes->rows[table] >> (16 - coded_indexes[column].tag_bits))
			return true;
	return false;
}

static void read_counts(struct cursor *c, uint64_t tables, struct sizes *sizes)
{
	for (unsigned table = 0; table < TABLE_BITS; table++)
		if (tables & BIT(table))
			sizes->rows[table] = cursor_u32(c);
}

static const char *read_tables(struct ecma_metadata *metadata, struct cursor c, struct sizes *sizes)
{
	cursor_bytes(&c, 6); /* reserved, version */
	sizes->flags = cursor_u8(&c);
	cursor_u8(&c);
	uint64_t present = cursor_u64(&c);

	cursor_u64(&c); /* which are sorted */
	read_counts(&c, present, sizes);
	if (sizes->flags & HAS_EXTRA_DATA)
		cursor_u32(&c);
	for (unsigned table = 0; table < TABLE_BITS; table++) {
		if (!(present & BIT(table)))
			continue;
		if (table >= ECMA_TABLES || !schema[table][0])
			return "its metadata has an unknown table";
		struct ecma_rows *rows = &metadata->tables[table];

		for (unsigned i = 0; i < ECMA_MAX_COLUMNS; i++) {
			unsigned column = schema[table][i];

			rows->starts[i + 1] = rows->starts[i];
			if (column)
				rows->starts[i + 1] += is_wide(sizes, column) ? 4 : 2;
		}
		rows->count = sizes->rows[table];
		rows->data = cursor_bytes(&c, (size_t)rows->count * rows->starts[ECMA_MAX_COLUMNS]);
	}
	return c.problem ? "its metadata tables are cut short" : NULL;
}

static struct cursor cursor_at(struct cursor whole, size_t offset)
{
	cursor_bytes(&whole, offset);
	return whole;
}

static struct slice read_text(struct cursor *c)
{
	if (!cursor_left(c))
		return slice_of("");
	const char *text = (const char *)c->data + c->pos;

	return (struct slice){ text, strnlen(text, cursor_left(c)) };
}

static const char *read_streams(struct ecma_metadata *metadata, struct cursor whole)
{
	struct cursor c = whole, tables = { 0 };
	struct sizes sizes = { 0 };

	if (cursor_u32(&c) != ECMA_SIGNATURE)
		return "it has no .NET metadata";
	cursor_u64(&c); /* version, reserved */
	cursor_bytes(&c, cursor_u32(&c)); /* the version as text */
	cursor_u16(&c); /* flags */
	for (unsigned count = cursor_u16(&c); count; count--) {
		struct cursor place = cursor_at(whole, cursor_u32(&c));
		struct cursor stream = cursor_sub(&place, cursor_u32(&c));
		struct slice name = read_text(&c);

		cursor_bytes(&c, (name.size + 4) & ~(size_t)3);
		if (slice_is(name, "#~") || slice_is(name, "#-")) {
			tables = stream;
		} else if (slice_is(name, "#Strings")) {
			metadata->strings = stream;
		} else if (slice_is(name, "#Blob")) {
			metadata->blobs = stream;
		} else if (slice_is(name, "#GUID")) {
			metadata->guids = stream;
		} else if (slice_is(name, "#Pdb")) {
			metadata->pdb_id = cursor_bytes(&stream, ECMA_PDB_ID_SIZE);
			cursor_u32(&stream); /* entry point */
			read_counts(&stream, cursor_u64(&stream), &sizes);
		}
		if (c.problem || place.problem || stream.problem)
			return "its metadata is cut short";
	}
	return read_tables(metadata, tables, &sizes);
}

const char *ecma_init(struct ecma_metadata *metadata, const void *data, size_t size)
{
	struct ecma_metadata found = { 0 };
	const char *problem = read_streams(&found, cursor_over(data, size));

	*metadata = problem ? (struct ecma_metadata){ 0 } : found;
	return problem;
}

uint32_t ecma_cell(const struct ecma_metadata *metadata, enum ecma_table table, uint32_t row,
		   unsigned column)
{
	const struct ecma_rows *rows = &metadata->tables[table];
	uint32_t value = 0;

	if (row - 1 < rows->count && column < ECMA_MAX_COLUMNS)
		memcpy(&value,
		       rows->data + (size_t)(row - 1) * rows->starts[ECMA_MAX_COLUMNS] +
			       rows->starts[column],
		       rows->starts[column + 1] - rows->starts[column]);
	return value;
}

uint32_t ecma_find(const struct ecma_metadata *metadata, enum ecma_table table, unsigned column,
		   uint32_t value)
{
	uint32_t count = ecma_count(metadata, table), below = 0;

	for (uint32_t high = count; below < high;) {
		uint32_t middle = below + (high - below) / 2;

		if (ecma_cell(metadata, table, middle + 1, column) < value)
			below = middle + 1;
		else
			high = middle;
	}
	return below < count && ecma_cell(metadata, table, below + 1, column) == value ? below + 1 :
											 0;
}

struct slice ecma_string(const struct ecma_metadata *metadata, uint32_t index)
{
	struct cursor c = cursor_at(metadata->strings, index);

	return read_text(&c);
}

struct cursor ecma_blob(const struct ecma_metadata *metadata, uint32_t index)
{
	struct cursor c = cursor_at(metadata->blobs, index);

	return cursor_sub(&c, ecma_unsigned(&c));
}

const uint8_t *ecma_guid(const struct ecma_metadata *metadata, uint32_t index)
{
	struct cursor c = cursor_at(metadata->guids, (size_t)(index - 1) * GUID_SIZE);

	return cursor_bytes(&c, GUID_SIZE);
}

uint32_t ecma_unsigned(struct cursor *c)
{
	uint32_t value = cursor_u8(c);

	if (value < 0x80)
		return value;
	if (value >= 0xe0) {
		cursor_fail(c, "an integer is too long");
		return 0;
	}
	unsigned more = value < 0xc0 ? 1 : 3;

	for (value &= 0x3f; more; more--)
		value = value << 8 | cursor_u8(c);
	return value;
}

int32_t ecma_signed(struct cursor *c)
{
	size_t start = c->pos;
	uint32_t value = ecma_unsigned(c);
	size_t size = c->pos - start;

	/* The sign is in the lowest bit. */
	return (int32_t)(value >> 1) - (int32_t)((value & 1) << (size == 1 ? 6 :
								 size == 2 ? 13 :
									     28));
}
