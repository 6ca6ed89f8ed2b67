#include "symbols/extents.h"

/* Version 1, with the encodings that every linker chooses: see .eh_frame_hdr in the LSB. */
static const uint8_t usual_index[] = { 1, 0x1b, 0x03, 0x3b };

struct index_header {
	uint8_t form[4];
	int32_t frames;
	uint32_t count;
};

struct index_row {
	int32_t start, description; /* from the start of the index */
};

struct description {
	uint32_t length, common;
	int32_t start; /* from this member */
	uint32_t size;
	uint8_t extra_size;
	int32_t language_data; /* from this member */
} __attribute__((packed));

bool extent_find(const struct elf_file *file, uint64_t address, struct extent *extent_out)
{
	const Elf64_Phdr *index = elf_file_segment(file, PT_GNU_EH_FRAME);
	struct index_row rows[512], found = { 0 };
	struct description description;
	struct index_header header;

	if (!index || !index->p_filesz ||
	    !elf_file_read(file, index->p_offset, &header, sizeof(header)) ||
	    memcmp(header.form, usual_index, sizeof(usual_index)) != 0)
		return false;
	uint64_t low = 0, high = header.count, table = index->p_offset + sizeof(header);

	while (high - low > ARRAY_SIZE(rows)) {
		uint64_t middle = (low + high) / 2;

		if (!elf_file_read(file, table + middle * sizeof(*rows), rows, sizeof(*rows)))
			return false;
		*(index->p_vaddr + (uint64_t)rows->start <= address ? &low : &high) = middle;
	}
	if (!elf_file_read(file, table + low * sizeof(*rows), rows, (high - low) * sizeof(*rows)))
		return false;
	for (size_t i = 0; i < high - low && index->p_vaddr + (uint64_t)rows[i].start <= address;
	     i++)
		found = rows[i];
	uint64_t start = index->p_vaddr + (uint64_t)found.start;
	uint64_t place = index->p_vaddr + (uint64_t)found.description;

	/* If both agree on the start, the description has the usual 32-bit encoding too. */
	if (!found.description ||
	    !elf_file_read_at(file, place, &description, sizeof(description)) ||
	    place + offsetof(struct description, start) + (uint64_t)description.start != start ||
	    address - start >= description.size)
		return false;
	*extent_out = (struct extent){ start, start + description.size };
	if (description.extra_size == sizeof(int32_t) && description.language_data)
		extent_out->language_data = place + offsetof(struct description, language_data) +
					    (uint64_t)description.language_data;
	return true;
}
