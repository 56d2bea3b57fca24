#include <string.h>
#include <xxhash.h>
#include <zstd.h>

#include "symbols/entry.h"

/* Large enough to compress well, and small enough to unpack in a tenth of a millisecond. */
#define CHUNK_SIZE (64 * KIB)
#define UNPACKED_SIZE_MAX GIB
#define COMPRESSION_LEVEL 3

struct entry_writer {
	struct entry_output output;
	ZSTD_CCtx *compressor;
	uint64_t written, unpacked;

	/* The chunk being filled. */
	struct buffer numbers, names;
	uint64_t n_ranges, first_address, last_end;

	struct buffer chunk_list;
	uint32_t n_chunks;
};

static int append_to_buffer(void *context, const void *data, size_t size)
{
	struct buffer *buffer = context;

	buffer_append(buffer, data, size);
	return buffer->failed ? -ENOMEM : 0;
}

struct entry_output entry_output_to_buffer(struct buffer *buffer)
{
	return (struct entry_output){ append_to_buffer, buffer };
}

static int put(struct entry_writer *writer, const struct buffer *bytes)
{
	if (bytes->failed)
		return -ENOMEM;
	writer->written += bytes->size;
	if (writer->written > ENTRY_SIZE_MAX)
		return -EFBIG;
	return writer->output.write(writer->output.context, bytes->data, bytes->size);
}

int entry_writer_new(struct entry_output output, uint32_t flags, struct entry_writer **ret)
{
	_cleanup_(entry_writer_freep) struct entry_writer *writer = calloc(1, sizeof(*writer));
	_cleanup_(buffer_done) struct buffer header = { 0 };

	if (!writer)
		return -ENOMEM;
	writer->output = output;
	writer->compressor = ZSTD_createCCtx();
	if (!writer->compressor)
		return -ENOMEM;

	buffer_append(&header, ENTRY_MAGIC, ENTRY_MAGIC_SIZE);
	buffer_put_le(&header, ENTRY_VERSION, 4);
	buffer_put_le(&header, flags, 4);
	buffer_put_le(&header, XXH3_64bits(header.data, header.size), 8);
	int r = put(writer, &header);
	if (r < 0)
		return r;
	*ret = take_ptr(&writer);
	return 0;
}

void entry_writer_free(struct entry_writer *writer)
{
	if (!writer)
		return;
	ZSTD_freeCCtx(writer->compressor);
	buffer_done(&writer->numbers);
	buffer_done(&writer->names);
	buffer_done(&writer->chunk_list);
	free(writer);
}

static int end_chunk(struct entry_writer *writer)
{
	_cleanup_(buffer_done) struct buffer plain = { 0 }, packed = { 0 };

	if (writer->n_ranges == 0)
		return 0;
	buffer_put_varint(&plain, writer->n_ranges);
	buffer_append(&plain, writer->numbers.data, writer->numbers.size);
	buffer_append(&plain, writer->names.data, writer->names.size);

	size_t bound = ZSTD_compressBound(plain.size);
	if (plain.failed || !buffer_room(&packed, bound))
		return -ENOMEM;
	size_t size = ZSTD_compressCCtx(writer->compressor, packed.data, bound, plain.data,
					plain.size, COMPRESSION_LEVEL);
	if (ZSTD_isError(size))
		return -ENOMEM;
	packed.size = size;

	buffer_put_le(&writer->chunk_list, writer->first_address, 8);
	buffer_put_le(&writer->chunk_list, packed.size, 4);
	buffer_put_le(&writer->chunk_list, plain.size, 4);
	buffer_put_le(&writer->chunk_list, XXH3_64bits(packed.data, packed.size), 8);
	writer->n_chunks++;
	writer->n_ranges = writer->numbers.size = writer->names.size = 0;
	writer->unpacked += plain.size;
	return writer->unpacked > UNPACKED_SIZE_MAX ? -EFBIG : put(writer, &packed);
}

int entry_writer_add(struct entry_writer *writer, const struct named_range *range)
{
	if (writer->n_ranges++ == 0)
		writer->first_address = writer->last_end = range->start;
	buffer_put_varint(&writer->numbers, range->start - writer->last_end);
	buffer_put_varint(&writer->numbers, range->size);
	buffer_put_varint(&writer->numbers, range->skipped << 1 | range->is_data);
	buffer_append(&writer->names, range->name, strlen(range->name) + 1);
	writer->last_end = range->start + range->size;

	if (writer->numbers.failed || writer->names.failed)
		return -ENOMEM;
	return writer->numbers.size + writer->names.size < CHUNK_SIZE ? 0 : end_chunk(writer);
}

int entry_writer_finish(struct entry_writer *writer, const struct object *object,
			const struct layout *layout)
{
	_cleanup_(buffer_done) struct buffer index = { 0 };

	int r = end_chunk(writer);
	if (r < 0)
		return r;
	if (writer->chunk_list.failed)
		return -ENOMEM;

	buffer_append(&index, object->hash, CONTENT_HASH_SIZE);
	buffer_put_byte(&index, object->build_id_size);
	buffer_append(&index, object->build_id, object->build_id_size);
	buffer_put_le(&index, layout->base, 8);
	buffer_put_byte(&index, (uint8_t)layout->n_segments);
	for (size_t i = 0; i < layout->n_segments; i++) {
		const struct load_segment *segment = &layout->segments[i];

		buffer_put_le(&index, segment->address, 8);
		buffer_put_le(&index, segment->offset, 8);
		buffer_put_le(&index, segment->file_size, 8);
		buffer_put_byte(&index, segment->executable);
	}
	buffer_put_le(&index, writer->n_chunks, 4);
	buffer_append(&index, writer->chunk_list.data, writer->chunk_list.size);

	uint64_t checksum = XXH3_64bits(index.data, index.size);
	buffer_put_le(&index, index.size, 4);
	buffer_put_le(&index, checksum, 8);
	return put(writer, &index);
}
