#include "runtime/clr/async_frames.h"

#include "base/fd.h"
#include "base/text.h"

#define MAX_METHODS 64 /* of a state machine */
#define MAX_AWAITS 4096

/* ECMA-335, partitions II.25.4 and III. */
enum { HEADER_FORMAT = 3, HEADER_TINY = 2, FAT_HEADER_SIZE = 12 };
enum { OP_LDC_0 = 0x16, OP_LDC_8 = 0x1e, OP_LDC_BYTE = 0x1f, OP_DUP = 0x25, OP_STLOC_0 = 0x0a };

void async_frames_deinit(struct async_frames *frames)
{
	dotnet_methods_deinit(&frames->methods);
	mappings_deinit(&frames->mappings);
	idmap_deinit(&frames->machines);
	idmap_deinit(&frames->places);
	id_list_deinit(&frames->frames);
}

static uint32_t find_move_next(const struct ecma_metadata *metadata, uint32_t type_row)
{
	uint32_t first = ecma_cell(metadata, ECMA_TYPE_DEF, type_row, 5);

	for (uint32_t row = first; first && row - first < MAX_METHODS; row++)
		if (slice_is(ecma_string(metadata, ecma_cell(metadata, ECMA_METHOD_DEF, row, 3)),
			     "MoveNext"))
			return row;
	return 0;
}

static const struct mapping *mapping_at(struct async_frames *f, uint64_t address)
{
	for (int is_fresh = 0; is_fresh < 2; is_fresh++) {
		if (is_fresh) {
			mappings_deinit(&f->mappings);
			mappings_read(&f->mappings, f->target);
		}
		size_t end = VEC_COUNT_UP_TO(&f->mappings.list, start, address);

		if (end && address < f->mappings.list.items[end - 1].end)
			return &f->mappings.list.items[end - 1];
	}
	return NULL;
}

/* Just before it yields, an await has: ldc.i4 STATE; dup; stloc.0; stfld. Returns -1 if not. */
static int32_t state_before(const struct pe_file *file, int fd, uint32_t address)
{
	uint8_t code[9];

	if (pe_file_read(file, fd, address - sizeof(code), code, sizeof(code)) != sizeof(code) ||
	    code[2] != OP_DUP || code[3] != OP_STLOC_0)
		return -1;
	if (code[0] == OP_LDC_BYTE)
		return code[1];
	return code[1] >= OP_LDC_0 && code[1] <= OP_LDC_8 ? code[1] - OP_LDC_0 : -1;
}

/* States are numbered in the order of the code, but those of unreachable awaits are not listed. */
static bool find_await(const struct pe_file *file, int fd, uint32_t body, const struct pdb *pdb,
		       uint32_t row, int32_t state, uint32_t *il_offset_out)
{
	uint8_t header = 0;
	int32_t found = -1;

	pe_file_read(file, fd, body, &header, 1);
	body += (header & HEADER_FORMAT) == HEADER_TINY ? 1 : FAT_HEADER_SIZE;
	for (size_t i = 0; i < MAX_AWAITS && pdb_await_offset(pdb, row, i, il_offset_out); i++) {
		int32_t stored = state_before(file, fd, body + *il_offset_out);

		found = stored < 0 ? found + 1 : stored;
		if (found == state)
			return true;
	}
	return false;
}

static void add_line(struct async_frames *f, const struct coreclr_type *machine, int32_t state,
		     struct frame_text *frame)
{
	const struct ecma_metadata *metadata = coreclr_metadata(f->clr, machine->module);
	const struct mapping *mapping = mapping_at(f, coreclr_module_base(f->clr, machine->module));
	uint32_t row = find_move_next(metadata, machine->row), il_offset;
	SCOPED(fd_close) int fd = mapping && row ? mapping_open(f->target, mapping) : -1;
	SCOPED(pe_file_deinit) struct pe_file file = { 0 };
	struct source_line line;
	struct pe_pdb built;
	struct pdb *pdb = NULL;

	if (fd < 0)
		return;
	pe_file_init(&file, fd);
	if (pe_file_pdb(&file, fd, &built))
		pdb = pdb_files_find(
			f->pdbs, &(struct pdb_reference){ mapping->path, buffer_text(&built.path),
							  pdb_id_of(built.guid).text });
	buffer_deinit(&built.path);
	if (pdb &&
	    find_await(&file, fd, ecma_cell(metadata, ECMA_METHOD_DEF, row, 0), pdb, row, state,
		       &il_offset) &&
	    pdb_line(pdb, row, il_offset, &line)) {
		frame->file = line.file;
		frame->line = line.line;
	}
}

static uint32_t make_frame(struct async_frames *f, uint64_t address, int32_t state)
{
	SCOPED(buffer_deinit) struct buffer name = { 0 };
	struct coreclr_type machine;

	if (!coreclr_type_read(f->clr, address, &machine))
		return frame_table_intern(
			f->table, &(struct frame_text){ FRAME_LABEL, "[unknown async method]" });
	const struct ecma_metadata *metadata = coreclr_metadata(f->clr, machine.module);
	struct slice file = ecma_string(metadata, ecma_cell(metadata, ECMA_MODULE, 1, 1));
	SCOPED(mem_drop) char *module = mem_strndup(file.text, file.size);

	if (text_ends_with(module, ".dll") || text_ends_with(module, ".exe"))
		module[strlen(module) - strlen(".dll")] = 0;
	coreclr_spell_type(f->clr, machine.canonical, &name);
	struct dotnet_methods *methods = f->running ?: &f->methods;
	uint32_t method =
		dotnet_methods_add(methods, module,
				   &(struct dotnet_method_name){ buffer_text(&name), "MoveNext",
								 "instance void  ()" });
	struct frame_text frame = *frame_table_get(
		f->table, dotnet_methods_intern(methods, method, module, f->table));

	if (state >= 0)
		add_line(f, &machine, state, &frame);
	return frame_table_intern(f->table, &frame);
}

uint32_t async_frames_find(struct async_frames *frames, const struct async_type *type,
			   int32_t state)
{
	uint32_t machine = idmap_intern(&frames->machines, type->machine_type);
	uint32_t id = idmap_intern(&frames->places, idmap_pair(machine, (uint32_t)MAX(state, -1)));

	if (id == frames->frames.count)
		VEC_PUSH(&frames->frames, make_frame(frames, type->machine_type, state));
	return frames->frames.items[id];
}
