#include "symbols/elf-file.h"

#include <string.h>
#include <zlib.h>
#include <zstd.h>

#include "base/cursor.h"
#include "base/io.h"

#define COMPRESSED_WITH_ZSTD 2 /* ELFCOMPRESS_ZSTD */

void elf_file_done(struct elf_file *file)
{
	free(file->sections.items);
	*file = (struct elf_file){ 0 };
}

int elf_read_at(const struct elf_file *file, uint64_t address, void *data, size_t size)
{
	uint64_t offset;

	if (!layout_offset(&file->layout, address, &offset) || offset > file->size)
		return -ENOEXEC;

	ssize_t n = pread_all(file->fd, data, size, offset);
	return n < 0 ? (int)n : (size_t)n == size ? 0 : -ENOEXEC;
}

static bool has_bytes(const struct elf_file *file, const struct elf_section *section)
{
	const GElf_Shdr *header = &section->header;

	return header->sh_type != SHT_NULL && header->sh_type != SHT_NOBITS &&
	       header->sh_offset <= file->size && header->sh_size <= file->size - header->sh_offset;
}

const struct elf_section *elf_section_at(const struct elf_file *file, size_t index)
{
	if (index >= file->sections.n)
		return NULL;

	const struct elf_section *section = &file->sections.items[index];
	return has_bytes(file, section) && !(section->header.sh_flags & SHF_COMPRESSED) ? section
											: NULL;
}

const struct elf_section *elf_section_named(const struct elf_file *file, const char *name)
{
	for (size_t i = 0; i < file->sections.n; i++)
		if (strcmp(file->sections.items[i].name, name) == 0)
			return elf_section_at(file, i);
	return NULL;
}

const struct elf_section *elf_section_of_type(const struct elf_file *file, uint32_t type)
{
	for (size_t i = 0; i < file->sections.n; i++)
		if (file->sections.items[i].header.sh_type == type)
			return elf_section_at(file, i);
	return NULL;
}

int elf_section_read(const struct elf_file *file, const struct elf_section *section,
		     uint64_t offset, void *data, size_t size)
{
	if (offset > section->header.sh_size || size > section->header.sh_size - offset)
		return -ENOEXEC;

	ssize_t n = pread_all(file->fd, data, size, section->header.sh_offset + offset);
	if (n < 0)
		return (int)n;
	return (size_t)n == size ? 0 : -ENOEXEC;
}

static const struct elf_section *find_with_bytes(const struct elf_file *file, const char *name)
{
	for (size_t i = 0; i < file->sections.n; i++)
		if (strcmp(file->sections.items[i].name, name) == 0 &&
		    has_bytes(file, &file->sections.items[i]))
			return &file->sections.items[i];
	return NULL;
}

bool elf_has_section(const struct elf_file *file, const char *name)
{
	return find_with_bytes(file, name) != NULL;
}

int elf_section_append(const struct elf_file *file, const char *name, size_t limit,
		       struct buffer *to)
{
	const struct elf_section *section = find_with_bytes(file, name);
	if (!section || section->header.sh_size > limit)
		return 0;

	size_t size = section->header.sh_size;
	_cleanup_free_ uint8_t *bytes = malloc(size + 1);
	if (!bytes || elf_section_read(file, section, 0, bytes, size) < 0)
		return bytes ? 0 : -ENOMEM;
	if (!(section->header.sh_flags & SHF_COMPRESSED)) {
		buffer_append(to, bytes, size);
		return to->failed ? -ENOMEM : 0;
	}

	/* Its header has a type, a size and an alignment, in a word each. */
	struct cursor packed = cursor_over(bytes, size);
	uint32_t type = (uint32_t)cursor_le(&packed, elf_word_size(file));
	uLongf unpacked = cursor_le(&packed, elf_word_size(file));
	if (!cursor_take(&packed, elf_word_size(file)) || unpacked > limit)
		return 0;
	uint8_t *room = buffer_room(to, unpacked);
	if (!room)
		return -ENOMEM;
	if (type == COMPRESSED_WITH_ZSTD
		    ? ZSTD_decompress(room, unpacked, packed.at, cursor_left(&packed)) == unpacked
		    : uncompress(room, &unpacked, packed.at, cursor_left(&packed)) == Z_OK)
		to->size += unpacked;
	return 0;
}

bool elf_file_has_build_id(const struct elf_file *file, const uint8_t *build_id, size_t size)
{
	return file->build_id_size == size && memcmp(file->build_id, build_id, size) == 0;
}
