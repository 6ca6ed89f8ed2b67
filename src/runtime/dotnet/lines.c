#include "runtime/dotnet/lines.h"

#include "base/fd.h"
#include "base/text.h"
#include "runtime/dotnet/events.h"

#include <limits.h>
#include <sys/stat.h>
#include <xxhash.h>

#define MAX_ASSEMBLIES 65536

/* Of the tables of all of a process's precompiled assemblies. */
#define MAX_PRECOMPILED_SIZE (256 * MIB)

static void assembly_deinit(struct dotnet_assembly *assembly)
{
	free(assembly->path);
	free(assembly->pdb_path);
	if (assembly->precompiled)
		r2r_methods_deinit(assembly->precompiled);
	free(assembly->precompiled);
	*assembly = (struct dotnet_assembly){ 0 };
}

void dotnet_lines_deinit(struct dotnet_lines *lines)
{
	pdb_files_deinit(&lines->pdbs);
	il_maps_deinit(&lines->maps);
	idmap_deinit(&lines->module_ids);
	idmap_deinit(&lines->file_ids);
	VEC_EACH (assembly, &lines->modules)
		assembly_deinit(assembly);
	VEC_EACH (assembly, &lines->files)
		assembly_deinit(assembly);
	free(lines->modules.items);
	free(lines->files.items);
}

static char *copy_path(struct utf16 path)
{
	struct buffer text = { 0 };

	path.units = MIN(path.units, PATH_MAX);
	text_from_utf16(&text, path);
	return buffer_take(&text);
}

static void read_module(struct dotnet_lines *lines, struct cursor c)
{
	uint64_t id = cursor_u64(&c);

	if (lines->modules.count >= MAX_ASSEMBLIES)
		return;
	struct dotnet_assembly *assembly = IDMAP_ITEM(&lines->module_ids, &lines->modules, id);

	cursor_bytes(&c, 16); /* assembly, flags, reserved */
	struct utf16 path = cursor_utf16z(&c);
	cursor_utf16z(&c); /* native path */
	cursor_u16(&c); /* instance */
	const uint8_t *guid = cursor_bytes(&c, PE_GUID_SIZE);
	cursor_u32(&c); /* age */
	struct utf16 pdb_path = cursor_utf16z(&c);
	struct pdb_id pdb_id = guid ? pdb_id_of(guid) : (struct pdb_id){ 0 };
	bool has_pdb = !c.problem && pdb_path.units;

	assembly_deinit(assembly);
	if (has_pdb)
		*assembly =
			(struct dotnet_assembly){ copy_path(path), copy_path(pdb_path), pdb_id };
}

void dotnet_lines_read(struct dotnet_lines *lines, const struct event *event,
		       const struct code_range *code)
{
	if (event->schema->role == DOTNET_MODULE)
		read_module(lines, cursor_over(event->payload, event->payload_size));
	else
		il_maps_read(&lines->maps, event, code);
}

static struct pdb *pdb_of(struct dotnet_lines *lines, const struct dotnet_assembly *assembly)
{
	return pdb_files_find(&lines->pdbs,
			      &(struct pdb_reference){ assembly->path, assembly->pdb_path,
						       assembly->pdb_id.text });
}

/* IL offsets make a recording larger, and .NET's own PDBs are only on the symbol server. */
static bool wants_offsets(struct dotnet_lines *lines, const struct dotnet_assembly *assembly)
{
	const char *name = text_basename(assembly->path);

	return pdb_of(lines, assembly) || (lines->pdbs.options && lines->pdbs.options->fetch) ||
	       (!text_starts_with(name, "System.") && !text_starts_with(name, "Microsoft."));
}

static void set_line(struct pdb *pdb, struct il_place place, struct frame_text *frame)
{
	struct source_line line;

	if (!pdb_line(pdb, place.row, place.offset, &line))
		return;
	frame->file = line.file;
	frame->line = line.line;
}

static void describe(struct dotnet_lines *lines, const struct dotnet_assembly *assembly,
		     struct il_place place, struct frame_text *frame)
{
	struct pdb *pdb = pdb_of(lines, assembly);

	if (pdb) {
		set_line(pdb, place, frame);
		return;
	}
	frame->path = pdb_file_name(assembly->pdb_path);
	frame->build_id = assembly->pdb_id.text;
	frame->offset = idmap_pair(place.row, place.offset);
}

bool dotnet_lines_jitted(struct dotnet_lines *lines, uint64_t start, uint32_t method,
			 uint64_t address, struct frame_text *frame)
{
	const struct il_body *body = il_maps_body(&lines->maps, start, method);
	const struct dotnet_assembly *assembly =
		body ? IDMAP_LOOKUP(&lines->module_ids, &lines->modules, body->module_id) : NULL;
	struct il_place place;

	if (assembly && assembly->path && wants_offsets(lines, assembly) &&
	    il_maps_find(&lines->maps, body, (uint32_t)(address - start), &place))
		describe(lines, assembly, place, frame);
	return !body || (assembly && body->size);
}

static void open_precompiled(struct dotnet_lines *lines, const char *path, uint64_t inode,
			     struct dotnet_assembly *assembly)
{
	const struct process_access *process = lines->pdbs.process;
	SCOPED(fd_close) int fd = process->open(process->context, path);
	SCOPED(pe_file_deinit) struct pe_file file = { 0 };
	struct stat status;
	struct pe_pdb pdb;

	/* A new version may have been deployed over it. */
	if (fstat(fd, &status) || status.st_ino != inode)
		return;
	pe_file_init(&file, fd);
	if (!pe_file_pdb(&file, fd, &pdb))
		return;
	*assembly = (struct dotnet_assembly){ mem_strdup(path), buffer_take(&pdb.path),
					      pdb_id_of(pdb.guid) };
	if (!wants_offsets(lines, assembly))
		return;
	assembly->precompiled = NEW(struct r2r_methods);
	r2r_methods_init(assembly->precompiled, fd, MAX_PRECOMPILED_SIZE - lines->precompiled_size);
	lines->precompiled_size += assembly->precompiled->data.size;
}

void dotnet_lines_precompiled(struct dotnet_lines *lines, const char *path, uint64_t inode,
			      uint64_t offset, struct frame_text *frame)
{
	size_t known = lines->files.count;
	struct dotnet_assembly *assembly = IDMAP_ITEM(
		&lines->file_ids, &lines->files, XXH3_64bits_withSeed(path, strlen(path), inode));
	struct il_place place;

	if (lines->files.count > known)
		open_precompiled(lines, path, inode, assembly);
	if (assembly->precompiled && r2r_methods_find(assembly->precompiled, offset, &place))
		describe(lines, assembly, place, frame);
}

void dotnet_lines_complete(struct pdb_files *pdbs, struct frame_text *frame)
{
	if (!frame_kind_is_managed(frame->kind) || !frame->path || !frame->build_id ||
	    !text_ends_with(frame->path, ".pdb"))
		return;
	SCOPED(mem_drop)
	char *assembly =
		mem_printf("%.*s.dll", (int)(strlen(frame->path) - strlen(".pdb")), frame->path);
	struct pdb *pdb = pdb_files_find(
		pdbs, &(struct pdb_reference){ assembly, frame->path, frame->build_id });

	if (pdb)
		set_line(pdb,
			 (struct il_place){ (uint32_t)(frame->offset >> 32),
					    (uint32_t)frame->offset },
			 frame);
}
