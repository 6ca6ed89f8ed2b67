/* pe_file.h: the headers of a .NET assembly's file, and what they say of its PDB. */
#pragma once

#include "base/buffer.h"
#include "base/mem.h"

#define PE_GUID_SIZE 16

enum pe_directory { PE_EXCEPTIONS = 3, PE_DEBUG = 6, PE_CLI_HEADER = 14, PE_DIRECTORIES = 16 };

/** Addresses count from the start of the loaded image. */
struct pe_range {
	uint32_t address, size;
};

struct pe_section {
	uint32_t memory_size, address, file_size, file_offset;
};

/** All zeroes is a file with nothing in it. */
struct pe_file {
	uint16_t machine;
	struct pe_range directories[PE_DIRECTORIES];
	VEC(struct pe_section) sections;
};

/** Read the headers of @fd, which is not kept. If it is no PE file, the result has nothing. */
void pe_file_init(struct pe_file *file, int fd);
void pe_file_deinit(struct pe_file *file);

/** The address at which the byte at @file_offset is loaded. */
bool pe_file_address(const struct pe_file *file, uint64_t file_offset, uint32_t *address_out);

/** Returns how many bytes it read at @address. */
size_t pe_file_read(const struct pe_file *file, int fd, uint32_t address, void *data, size_t size);

/** What an assembly says of the portable PDB that was built with it. */
struct pe_pdb {
	uint8_t guid[PE_GUID_SIZE];
	struct buffer path; /* on the machine that built it */
	struct pe_range embedded; /* its size is 0 if the PDB is a file of its own */
};

/** Fails if there is no such PDB. Release ->path either way. */
bool pe_file_pdb(const struct pe_file *file, int fd, struct pe_pdb *pdb_out);

/** Replace @out with the embedded PDB. Fails if it is damaged, or larger than @limit. */
bool pe_file_unpack_pdb(const struct pe_file *file, int fd, const struct pe_pdb *pdb, size_t limit,
			struct buffer *out);
