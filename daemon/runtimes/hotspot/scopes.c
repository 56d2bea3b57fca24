#include "runtimes/hotspot/scopes.h"

#include "runtimes/hotspot/numbers.h"

#define SCOPES_MAX 128
#define PCS_PIECE_SIZE 2048

/* What malloc takes for each. */
#define SITE_OVERHEAD 16

struct hotspot_pc_desc {
	uint32_t after, pc, scope;
};

static uint32_t column(struct cursor row, uint64_t offset)
{
	cursor_take(&row, offset);
	return cursor_u32(&row);
}

/* The table starts and ends with a sentinel, at -1 and beyond the code. Neither has a scope. */
static bool find_pc_desc(struct hotspot_jvm *jvm, const struct hotspot_blob_header *header,
			 uint32_t pc, struct hotspot_pc_desc *ret)
{
	const struct hotspot_layout *layout = &jvm->layout;
	uint64_t stride = layout->pc_desc.size;
	uint8_t piece[PCS_PIECE_SIZE];

	if (stride == 0)
		return false;

	uint64_t low = 0, high = header->pcs_size / stride;
	while ((high - low) * stride > sizeof(piece)) {
		uint64_t middle = low + (high - low) / 2;

		if (remote_number(&jvm->memory, header->pcs + middle * stride + layout->pc_desc.pc,
				  4) < pc)
			low = middle;
		else
			high = middle + 1;
	}
	remote_read(&jvm->memory, header->pcs + low * stride, piece, (high - low) * stride);
	for (size_t i = 1; i < high - low; i++) {
		struct cursor row = cursor_over(piece + i * stride, stride),
			      previous = cursor_over(piece + (i - 1) * stride, stride);

		*ret = (struct hotspot_pc_desc){
			.after = low + i == 1 ? 0 : column(previous, layout->pc_desc.pc),
			.pc = column(row, layout->pc_desc.pc),
			.scope = column(row, layout->pc_desc.scope),
		};
		if (ret->pc >= pc)
			return true;
	}
	return false;
}

/* A scope starts with its caller's offset, its method's place in the metadata, and its bytecode. */
static bool take_scope(struct hotspot_jvm *jvm, const struct hotspot_blob_header *header,
		       uint32_t *offset, struct hotspot_scope *ret)
{
	uint8_t bytes[3 * HOTSPOT_NUMBER_SIZE_MAX];
	size_t size = MIN(saturating_sub(header->scopes_size, *offset), sizeof(bytes));
	struct cursor cursor = cursor_over(bytes, size);

	remote_read(&jvm->memory, header->scopes + *offset, bytes, size);
	*offset = hotspot_take_number(&cursor, jvm->layout.release);

	/* Both count from 1. Bytecode 0 stands for the method's entry. */
	uint64_t method = hotspot_take_number(&cursor, jvm->layout.release);
	ret->bytecode_index =
		(uint32_t)saturating_sub(hotspot_take_number(&cursor, jvm->layout.release), 1);
	if (cursor.failed || method == 0 || method > header->metadata_size / 8)
		return false;
	ret->method = remote_word(&jvm->memory, header->metadata + 8 * (method - 1));
	return true;
}

static struct hotspot_site *read_site(struct hotspot_jvm *jvm, struct hotspot_blob *blob,
				      uint32_t pc)
{
	struct hotspot_scope scopes[SCOPES_MAX];
	struct hotspot_pc_desc desc;
	uint32_t n = 0;

	jvm->memory.failed = false;
	if (jvm->blobs_size > HOTSPOT_CACHE_SIZE_MAX ||
	    !find_pc_desc(jvm, &blob->header, pc, &desc))
		return NULL;
	for (uint32_t offset = desc.scope; offset != 0; n++)
		if (n == SCOPES_MAX || !take_scope(jvm, &blob->header, &offset, &scopes[n]))
			return NULL;

	/* The tables of an nmethod that has just been freed may hold anything. */
	if (jvm->memory.failed || (n > 0 && scopes[n - 1].method != blob->header.method))
		return NULL;

	size_t size = sizeof(struct hotspot_site) + n * sizeof(scopes[0]);
	struct hotspot_site *site = malloc(size);
	if (!site)
		return NULL;
	*site = (struct hotspot_site){ blob->sites, desc.after, desc.pc, n };
	memcpy(site->scopes, scopes, n * sizeof(scopes[0]));
	blob->sites = site;
	blob->size += (uint32_t)size + SITE_OVERHEAD;
	jvm->blobs_size += size + SITE_OVERHEAD;
	return site;
}

const struct hotspot_site *hotspot_site_at(struct hotspot_jvm *jvm, struct hotspot_blob *blob,
					   uint64_t pc)
{
	uint32_t offset = MAX((uint32_t)(pc - blob->header.start) - blob->header.code, 1U);

	for (const struct hotspot_site *site = blob->sites; site; site = site->next)
		if (offset > site->after && offset <= site->pc)
			return site;
	return read_site(jvm, blob, offset);
}
