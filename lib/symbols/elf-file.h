/*
 * The headers of an ELF file that may lie, or shrink while it is read. Nothing is mapped, and no
 * size that the file states is allocated unchecked. Little-endian files of either class.
 */
#pragma once

#include <gelf.h>

#include "base/array.h"
#include "base/buffer.h"
#include "event/pool.h"
#include "symbols/layout.h"

/* A file with more sections is taken for no ELF file. Linked programs have a few dozen. */
#define ELF_SECTIONS_MAX 8192

struct elf_section {
	GElf_Shdr header;
	char name[32]; /* Cut short if longer. */
};

/* It starts zeroed, and borrows @fd. */
struct elf_file {
	int fd;
	uint64_t size;
	uint16_t machine;
	bool is_64;
	bool is_program; /* As opposed to a library. A static PIE cannot be told from one. */
	bool is_go, has_invented_sections;
	uint64_t entry;
	struct layout layout;
	struct load_segment eh_frame_header, dynamic; /* Each is zeroed if there is none. */
	uint8_t build_id[BUILD_ID_SIZE_MAX];
	uint8_t build_id_size;
	ARRAY(struct elf_section) sections;
};

void elf_file_done(struct elf_file *file);

static inline size_t elf_word_size(const struct elf_file *file)
{
	return file->is_64 ? 8 : 4;
}

/* Reads what is loaded at the link-time @address. -ENOEXEC if nothing is. */
int elf_read_at(const struct elf_file *file, uint64_t address, void *data, size_t size);

/* Whether it has a section of that name with bytes, which may be compressed. */
bool elf_has_section(const struct elf_file *file, const char *name);

/* Appends such a section, unpacked, if it can be read and has at most @limit bytes. Or -ENOMEM. */
int elf_section_append(const struct elf_file *file, const char *name, size_t limit,
		       struct buffer *to);

/* These return a section whose bytes lie in the file, uncompressed; or NULL. */
const struct elf_section *elf_section_at(const struct elf_file *file, size_t index);
const struct elf_section *elf_section_named(const struct elf_file *file, const char *name);
const struct elf_section *elf_section_of_type(const struct elf_file *file, uint32_t type);

/* Reads from @offset in @section. -ENOEXEC if that leaves the section or the file. */
int elf_section_read(const struct elf_file *file, const struct elf_section *section,
		     uint64_t offset, void *data, size_t size);

bool elf_file_has_build_id(const struct elf_file *file, const uint8_t *build_id, size_t size);
