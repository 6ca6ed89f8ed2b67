/* A portable PDB, or an assembly that may have one inside, and precompiled code. */
#include "base/fd.h"
#include "fuzz.h"
#include "runtime/dotnet/r2r_methods.h"
#include "symbols/pdb.h"

#define LIMIT MIB
#define MAX_LOOKUPS 64

static void look_up_lines(struct buffer *contents)
{
	struct pdb *pdb = pdb_open(contents);
	struct source_line line;

	for (uint32_t i = 0; pdb && i < MAX_LOOKUPS; i++)
		REQUIRE(!pdb_line(pdb, i / 2, i % 2 ? UINT32_MAX : i, &line) ||
			(line.line && strlen(line.file) < LIMIT));
	REQUIRE(!pdb || !pdb_has_id(pdb, ""));
	pdb_close(pdb);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	SCOPED(fd_close) int fd = fuzz_file(data, size);
	SCOPED(buffer_deinit) struct buffer contents = { 0 };
	SCOPED(r2r_methods_deinit) struct r2r_methods methods;
	struct il_place place;
	struct pe_pdb pdb;

	buffer_add(&contents, data, size);
	look_up_lines(&contents);
	r2r_methods_init(&methods, fd, LIMIT);
	for (size_t offset = 0; offset < size; offset += size / MAX_LOOKUPS + 1)
		REQUIRE(!r2r_methods_find(&methods, offset, &place) || place.row);
	if (pe_file_pdb(&methods.image.file, fd, &pdb) &&
	    pe_file_unpack_pdb(&methods.image.file, fd, &pdb, LIMIT, &contents))
		look_up_lines(&contents);
	buffer_deinit(&pdb.path);
	return 0;
}
