/* Where an object's program headers put its file in memory. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LAYOUT_SEGMENTS_MAX 64

struct load_segment {
	uint64_t address, offset, file_size;
	bool executable;
};

struct layout {
	uint64_t base; /* The address of the first segment's first page. */
	size_t n_segments;
	struct load_segment segments[LAYOUT_SEGMENTS_MAX];
};

/* The link-time address of the byte at @offset in the file. False if no segment loads it. */
static inline bool layout_address(const struct layout *layout, uint64_t offset, uint64_t *ret)
{
	bool found = false;

	for (size_t i = 0; i < layout->n_segments; i++) {
		const struct load_segment *segment = &layout->segments[i];

		if (offset - segment->offset < segment->file_size &&
		    (!found || segment->executable)) {
			*ret = segment->address + (offset - segment->offset);
			found = true;
		}
	}
	return found;
}

/* Whether any of the @size bytes from @offset on in the file is code. */
static inline bool layout_has_code(const struct layout *layout, uint64_t offset, uint64_t size)
{
	for (size_t i = 0; i < layout->n_segments; i++) {
		const struct load_segment *segment = &layout->segments[i];

		if (segment->executable && offset < segment->offset + segment->file_size &&
		    segment->offset < offset + size)
			return true;
	}
	return false;
}

/* Where in the file the byte at the link-time @address is. False if no segment has it. */
static inline bool layout_offset(const struct layout *layout, uint64_t address, uint64_t *ret)
{
	for (size_t i = 0; i < layout->n_segments; i++) {
		const struct load_segment *segment = &layout->segments[i];

		if (address - segment->address < segment->file_size) {
			*ret = segment->offset + (address - segment->address);
			return true;
		}
	}
	return false;
}

/* Where in the file the code at the link-time @address is. False if no segment has it. */
static inline bool layout_code_offset(const struct layout *layout, uint64_t address, uint64_t *ret)
{
	for (size_t i = 0; i < layout->n_segments; i++) {
		const struct load_segment *segment = &layout->segments[i];

		if (segment->executable && address - segment->address < segment->file_size) {
			*ret = segment->offset + (address - segment->address);
			return true;
		}
	}
	return false;
}
