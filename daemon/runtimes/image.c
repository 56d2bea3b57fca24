#include "runtimes/image.h"

#include <elf.h>
#include <string.h>

#include "base/hashset.h"

#define SEGMENTS_MAX 64
#define DYNAMIC_ENTRIES_MAX 512
#define CHAIN_LENGTH_MAX 256
#define SYMBOL_NAME_MAX 256

/* glibc relocates these addresses in place, and musl does not. */
static uint64_t loaded_address(const struct image *image, uint64_t address)
{
	return address < image->bias ? address + image->bias : address;
}

static void read_dynamic(struct image *image, uint64_t address)
{
	Elf64_Dyn entry;

	for (unsigned i = 0; i < DYNAMIC_ENTRIES_MAX; i++, address += sizeof(entry)) {
		remote_read(image->memory, address, &entry, sizeof(entry));
		if (entry.d_tag == DT_NULL)
			return;

		uint64_t target = loaded_address(image, entry.d_un.d_ptr);
		if (entry.d_tag == DT_SYMTAB)
			image->symbols = target;
		if (entry.d_tag == DT_STRTAB)
			image->names = target;
		if (entry.d_tag == DT_GNU_HASH || (entry.d_tag == DT_HASH && !image->has_gnu_hash))
			image->hash_table = target;
		image->has_gnu_hash |= entry.d_tag == DT_GNU_HASH;
	}
}

uint64_t image_fingerprint(struct remote *memory, uint64_t header)
{
	Elf64_Ehdr file;

	remote_read(memory, header, &file, sizeof(file));
	return hash_bytes(&file, sizeof(file), 0);
}

bool image_open(struct remote *memory, uint64_t header, struct image *ret)
{
	struct image image = { memory };
	uint64_t dynamic = 0;
	Elf64_Ehdr file;

	if (!remote_read(memory, header, &file, sizeof(file)) ||
	    memcmp(file.e_ident, ELFMAG, SELFMAG) != 0 || file.e_ident[EI_CLASS] != ELFCLASS64 ||
	    file.e_phnum > SEGMENTS_MAX)
		return false;
	for (unsigned i = 0; i < file.e_phnum; i++) {
		Elf64_Phdr segment;

		remote_read(memory, header + file.e_phoff + i * sizeof(segment), &segment,
			    sizeof(segment));
		if (segment.p_type == PT_LOAD && segment.p_offset == 0)
			image.bias = header - segment.p_vaddr;
		if (segment.p_type == PT_DYNAMIC)
			dynamic = segment.p_vaddr;
	}
	if (dynamic)
		read_dynamic(&image, image.bias + dynamic);
	*ret = image;
	return image.symbols && image.names && image.hash_table;
}

static bool is_defined_as(const struct image *image, uint64_t index, const char *name,
			  Elf64_Sym *ret)
{
	char actual[SYMBOL_NAME_MAX];

	return remote_read(image->memory, image->symbols + index * sizeof(*ret), ret,
			   sizeof(*ret)) &&
	       ret->st_shndx != SHN_UNDEF &&
	       remote_string(image->memory, image->names + ret->st_name, actual, sizeof(actual)) &&
	       strcmp(actual, name) == 0;
}

static uint32_t table_entry(const struct image *image, uint64_t index)
{
	return (uint32_t)remote_number(image->memory, image->hash_table + 4 * index, 4);
}

static bool find_by_gnu_hash(const struct image *image, const char *name, Elf64_Sym *ret)
{
	uint32_t n_buckets = table_entry(image, 0), first = table_entry(image, 1), hash = 5381;
	uint64_t buckets = 4 + 2 * (uint64_t)table_entry(image, 2);

	for (const char *each = name; *each; each++)
		hash = hash * 33 + (uint8_t)*each;

	uint64_t index = n_buckets ? table_entry(image, buckets + hash % n_buckets) : 0;
	for (unsigned i = 0; index && index >= first && i < CHAIN_LENGTH_MAX; i++, index++) {
		uint32_t link = table_entry(image, buckets + n_buckets + index - first);

		if ((link | 1) == (hash | 1) && is_defined_as(image, index, name, ret))
			return true;
		if (link & 1)
			break;
	}
	return false;
}

static bool find_by_hash(const struct image *image, const char *name, Elf64_Sym *ret)
{
	uint32_t n_buckets = table_entry(image, 0), hash = 0;

	for (const char *each = name; *each; each++) {
		hash = (hash << 4) + (uint8_t)*each;
		hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
	}

	uint64_t index = n_buckets ? table_entry(image, 2 + (uint64_t)(hash % n_buckets)) : 0;
	for (unsigned i = 0; index && i < CHAIN_LENGTH_MAX; i++) {
		if (is_defined_as(image, index, name, ret))
			return true;
		index = table_entry(image, 2 + (uint64_t)n_buckets + index);
	}
	return false;
}

uint64_t image_symbol(const struct image *image, const char *name, uint64_t *ret_size)
{
	bool had_failed = image->memory->failed;
	Elf64_Sym symbol;
	bool is_found = image->has_gnu_hash ? find_by_gnu_hash(image, name, &symbol)
					    : find_by_hash(image, name, &symbol);

	image->memory->failed = had_failed;
	if (!is_found)
		return 0;
	if (ret_size)
		*ret_size = symbol.st_size;
	return image->bias + symbol.st_value;
}
