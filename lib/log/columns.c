#include "log/columns.h"

#include <zstd_errors.h>

#define COMPRESSION_LEVEL 1
/* A column repeats itself nearby or not at all, and zstd takes memory by the window. */
#define WINDOW_LOG 15

/* From this size on, a column is worth entropy tables of its own. */
#define OWN_TABLES_SIZE 192

void packer_done(struct packer *packer)
{
	for (size_t i = 0; i < COLUMN_COUNT; i++)
		buffer_done(&packer->columns[i]);
	buffer_done(&packer->raw);
	ZSTD_freeCCtx(take_ptr(&packer->context));
}

/* Compresses @raw up to @end. False if @out is full, or zstd has failed. */
static bool compress_to(struct packer *packer, ZSTD_inBuffer *in, size_t end, ZSTD_outBuffer *out)
{
	in->size = end;
	return ZSTD_compressStream2(packer->context, out, in,
				    end < packer->raw.size ? ZSTD_e_flush : ZSTD_e_end) == 0;
}

/* Returns the compressed size, or 0 if storing the payload as it is will do better. */
static size_t compress(struct packer *packer, size_t start, void *room)
{
	ZSTD_inBuffer in = { .src = packer->raw.data };
	ZSTD_outBuffer out = { .dst = room, .size = packer->raw.size - 1 };

	if (!packer->context)
		packer->context = ZSTD_createCCtx();
	if (!packer->context)
		return 0;
	ZSTD_CCtx_reset(packer->context, ZSTD_reset_session_only);
	ZSTD_CCtx_setParameter(packer->context, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
	ZSTD_CCtx_setParameter(packer->context, ZSTD_c_windowLog, WINDOW_LOG);
	ZSTD_CCtx_setParameter(packer->context, ZSTD_c_contentSizeFlag, 0);
	ZSTD_CCtx_setPledgedSrcSize(packer->context, packer->raw.size);

	for (size_t i = 0; i < COLUMN_COUNT; i++) {
		size_t end = start + packer->columns[i].size;

		if (end - start >= OWN_TABLES_SIZE &&
		    ((start > in.pos && !compress_to(packer, &in, start, &out)) ||
		     !compress_to(packer, &in, end, &out)))
			return 0;
		start = end;
	}
	return in.pos == packer->raw.size || compress_to(packer, &in, start, &out) ? out.pos : 0;
}

int packer_finish(struct packer *packer, struct block *block, struct buffer *out)
{
	struct buffer *raw = &packer->raw;
	size_t skipped = 0;

	raw->size = 0;
	for (size_t i = 0; i < COLUMN_COUNT; i++) {
		raw->failed |= packer->columns[i].failed;
		if (packer->columns[i].size == 0) {
			skipped++;
			continue;
		}
		buffer_put_varint(raw, skipped + 1);
		buffer_put_varint(raw, packer->columns[i].size);
		skipped = 0;
	}
	buffer_put_varint(raw, 0);
	size_t directory_size = raw->size;
	for (size_t i = 0; i < COLUMN_COUNT; i++)
		buffer_append(raw, packer->columns[i].data, packer->columns[i].size);

	uint8_t *room = raw->failed ? NULL : buffer_room(out, raw->size);
	if (!room)
		return -ENOMEM;
	if (raw->size > BLOCK_SIZE_MAX)
		return -EMSGSIZE;
	block->raw_size = raw->size;
	block->size = compress(packer, directory_size, room);
	if (block->size == 0) {
		memcpy(room, raw->data, raw->size);
		block->size = raw->size;
	}
	block->checksum = log_checksum(room, block->size, 0);
	out->size += block->size;
	for (size_t i = 0; i < COLUMN_COUNT; i++)
		packer->columns[i].size = 0;
	return 0;
}

void unpacker_done(struct unpacker *unpacker)
{
	buffer_done(&unpacker->raw);
	ZSTD_freeDCtx(take_ptr(&unpacker->context));
}

static int decompress(struct unpacker *unpacker, const struct block *block, const uint8_t *payload)
{
	if (!unpacker->context)
		unpacker->context = ZSTD_createDCtx();
	if (!unpacker->context || !buffer_room(&unpacker->raw, block->raw_size)) {
		buffer_done(&unpacker->raw);
		return -ENOMEM;
	}
	size_t size = ZSTD_decompressDCtx(unpacker->context, unpacker->raw.data, block->raw_size,
					  payload, block->size);
	if (ZSTD_getErrorCode(size) == ZSTD_error_memory_allocation)
		return -ENOMEM;
	return size == block->raw_size ? 0 : -EBADMSG;
}

int unpacker_start(struct unpacker *unpacker, const struct block *block, const uint8_t *payload)
{
	if (block->size != block->raw_size) {
		int r = decompress(unpacker, block, payload);
		if (r < 0)
			return r;
		payload = unpacker->raw.data;
	}
	struct cursor directory = cursor_over(payload, block->raw_size), data = directory;

	while (cursor_varint(&data))
		cursor_varint(&data);
	memset(unpacker->columns, 0, sizeof(unpacker->columns));
	for (uint64_t next = 0, step; (step = cursor_varint(&directory));) {
		uint64_t size = cursor_varint(&directory);
		const uint8_t *column = cursor_take(&data, size);

		next += MIN(step, UINT32_MAX);
		if (column && next <= COLUMN_COUNT)
			unpacker->columns[next - 1] = cursor_over(column, size);
	}
	return data.failed ? -EBADMSG : 0;
}
