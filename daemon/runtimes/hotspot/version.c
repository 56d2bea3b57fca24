/*
 * No exported symbol has the version, and the table that leads to it is only filled in once the
 * library runs. So this searches the constant data for what `java -Xinternalversion` prints:
 * "OpenJDK 64-Bit Server VM (…) for linux-amd64 JRE (17.0.15+6-…), built on …".
 */
#include "runtimes/hotspot/version.h"

#include <elf.h>
#include <stdlib.h>

#define SEGMENTS_MAX 16
#define SEARCH_MAX (64 * MIB)
#define PIECE_SIZE (16 * KIB)
#define BANNER_MAX 96

static bool parse_banner(const char *text, size_t size, struct runtime_build *build)
{
	static const char before[] = " JRE (";
	char banner[BANNER_MAX + 1] = "";

	memcpy(banner, text, MIN(size, BANNER_MAX));

	const char *version = strstr(banner, before);
	if (!version)
		return false;
	version += strlen(before);

	size_t length = strspn(version, "0123456789._");
	if (length == 0 || length >= sizeof(build->version) || version[length] == '\0')
		return false;
	memcpy(build->version, version, length);
	build->version[length] = '\0';
	return true;
}

static bool search_segment(const struct image *image, const Elf64_Phdr *segment, uint64_t *budget,
			   struct runtime_build *build)
{
	static const char start[] = ") for linux-";
	char piece[PIECE_SIZE];

	for (uint64_t at = 0; at < segment->p_filesz; at += PIECE_SIZE - BANNER_MAX) {
		size_t size = MIN(segment->p_filesz - at, PIECE_SIZE);

		*budget = saturating_sub(*budget, size);
		if (*budget == 0 ||
		    !remote_read(image->memory, image->bias + segment->p_vaddr + at, piece, size))
			return false;

		const char *found = memmem(piece, size, start, strlen(start));
		if (found && parse_banner(found, size - (size_t)(found - piece), build))
			return true;
	}
	return false;
}

/* Constants follow the code, or share its segment. */
static void find_version(const struct image *image, const Elf64_Ehdr *file,
			 struct runtime_build *build)
{
	uint64_t budget = SEARCH_MAX;

	for (unsigned i = MIN(file->e_phnum, SEGMENTS_MAX); i-- > 0;) {
		Elf64_Phdr segment;

		remote_read(image->memory, image->bias + file->e_phoff + i * sizeof(segment),
			    &segment, sizeof(segment));
		if (segment.p_type == PT_LOAD && !(segment.p_flags & PF_W) &&
		    search_segment(image, &segment, &budget, build))
			return;
	}
}

bool hotspot_recognize(const struct image *image, struct runtime_build *ret)
{
	Elf64_Ehdr file;

	if (!image_symbol(image, "gHotSpotVMStructs", NULL))
		return false;
	if (remote_read(image->memory, image->bias, &file, sizeof(file)))
		find_version(image, &file, ret);
	if (!hotspot_is_known_release(strtoul(ret->version, NULL, 10)))
		ret->state = RUNTIME_UNKNOWN_VERSION;
	else
		ret->state = file.e_machine == EM_X86_64 ? RUNTIME_READ : RUNTIME_OTHER_MACHINE;
	return true;
}
