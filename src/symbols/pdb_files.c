#include "symbols/pdb_files.h"

#include "base/fd.h"
#include "base/text.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <xxhash.h>

struct finder {
	struct pdb_files *files;
	const struct pdb_reference *reference;
	struct pdb *found;
	char *refusal;
};

void pdb_files_deinit(struct pdb_files *files)
{
	VEC_EACH (pdb, &files->pdbs)
		pdb_close(*pdb);
	free(files->pdbs.items);
	idmap_deinit(&files->ids);
	free(files->refusal);
}

static size_t room(const struct finder *f)
{
	return PDB_MAX_TOTAL_SIZE - f->files->total_size;
}

static void refuse(struct finder *f, const char *path, const char *why)
{
	if (!f->refusal)
		f->refusal = mem_printf("%s has no lines: %s %s",
					text_basename(f->reference->assembly), path, why);
}

static void try_contents(struct finder *f, const char *path, struct buffer *contents)
{
	size_t size = contents->size;
	struct pdb *pdb = pdb_open(contents);

	if (pdb && pdb_has_id(pdb, f->reference->id)) {
		f->found = pdb;
		f->files->total_size += size;
		return;
	}
	refuse(f, path, pdb ? "is of another build" : "is damaged, or is not a portable PDB");
	pdb_close(pdb);
}

/* @process is NULL for a file of ours. */
static int open_file(const struct process_access *process, const char *path)
{
	return process ? process->open(process->context, path) :
			 fd_open_regular(open(path, O_PATH | O_CLOEXEC));
}

static void try_file(struct finder *f, const struct process_access *process, const char *path)
{
	SCOPED(fd_close) int fd = f->found ? -1 : open_file(process, path);
	SCOPED(buffer_deinit) struct buffer contents = { 0 };
	struct stat status;

	if (fd < 0 || fstat(fd, &status))
		return;
	if ((uint64_t)status.st_size > room(f))
		refuse(f, path, "is past the limit of 256 MiB for a process's PDBs");
	else if (fd_read_all(fd, (size_t)status.st_size, &contents))
		try_contents(f, path, &contents);
}

static void try_embedded(struct finder *f, const struct process_access *process, const char *path)
{
	SCOPED(fd_close) int fd = f->found ? -1 : open_file(process, path);
	SCOPED(buffer_deinit) struct buffer contents = { 0 };
	SCOPED(pe_file_deinit) struct pe_file file = { 0 };
	struct pe_pdb pdb;

	if (fd < 0)
		return;
	pe_file_init(&file, fd);
	if (pe_file_pdb(&file, fd, &pdb) && pdb.embedded.size) {
		if (pe_file_unpack_pdb(&file, fd, &pdb, room(f), &contents))
			try_contents(f, path, &contents);
		else
			refuse(f, path, "holds a PDB that is damaged or too large");
	}
	buffer_deinit(&pdb.path);
}

const char *pdb_file_name(const char *path)
{
	return text_basename(strrchr(path, '\\') ? strrchr(path, '\\') + 1 : path);
}

static void try_folder(struct finder *f, const struct process_access *process, const char *folder)
{
	SCOPED(mem_drop)
	char *pdb = mem_printf("%s/%s", folder, pdb_file_name(f->reference->built_path));
	SCOPED(mem_drop)
	char *assembly = mem_printf("%s/%s", folder, pdb_file_name(f->reference->assembly));

	try_embedded(f, process, assembly);
	try_file(f, process, pdb);
}

static void search(struct finder *f)
{
	const struct pdb_reference *reference = f->reference;
	const struct symbol_options *options = f->files->options;
	const char *slash = strrchr(reference->assembly, '/');

	if (f->files->process && slash) {
		SCOPED(mem_drop)
		char *folder =
			mem_strndup(reference->assembly, (size_t)(slash - reference->assembly));

		try_folder(f, f->files->process, folder);
	}
	for (size_t i = 0; options && i < options->paths.count; i++) {
		const char *path = options->paths.items[i];

		if (!strcmp(text_basename(path), pdb_file_name(reference->built_path)))
			try_file(f, NULL, path);
		else if (!strcmp(text_basename(path), pdb_file_name(reference->assembly)))
			try_embedded(f, NULL, path);
		else
			try_folder(f, NULL, path);
	}
	if (f->found || !f->files->may_fetch || !options || !options->fetch)
		return;
	SCOPED(mem_drop)
	char *fetched = options->fetch(options->fetch_context, SYMBOL_PDB, reference->id,
				       pdb_file_name(reference->built_path));

	if (fetched)
		try_file(f, NULL, fetched);
}

struct pdb *pdb_files_find(struct pdb_files *files, const struct pdb_reference *reference)
{
	size_t known = files->pdbs.count;
	struct pdb **pdb = IDMAP_ITEM(&files->ids, &files->pdbs,
				      XXH3_64bits(reference->id, strlen(reference->id)));
	struct finder f = { files, reference };

	if (files->pdbs.count == known)
		return *pdb;
	search(&f);
	if (!f.found && !files->refusal)
		files->refusal = MOVE(f.refusal);
	free(f.refusal);
	return *pdb = f.found;
}
