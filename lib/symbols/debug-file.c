#include "symbols/debug-file.h"

#include <lzma.h>
#include <string.h>
#include <sys/mman.h>

#include "base/io.h"
#include "symbols/elf-open.h"

#define DEBUG_DIRECTORY "/usr/lib/debug"
#define STEP (16 * KIB)

/* What xz -9 asks for. Of its dictionary, only as much is touched as comes out. */
#define XZ_MEMORY_MAX (80 * MIB)

/* A larger file is not read for its checksum. */
#define CHECKSUMMED_SIZE_MAX (8 * GIB)

struct debug_link {
	char name[NAME_MAX + 1 + sizeof(uint32_t)];
	uint32_t checksum;
};

void debug_file_done(struct debug_file *debug)
{
	if (debug->is_open)
		close(debug->elf.fd);
	elf_file_done(&debug->elf);
	debug->is_open = false;
}

/* The section holds a file name, padding to four bytes, and that file's CRC-32. */
static bool read_link(const struct elf_file *file, struct debug_link *link)
{
	const struct elf_section *section = elf_section_named(file, ".gnu_debuglink");
	if (!section)
		return false;

	size_t size = MIN(section->header.sh_size, sizeof(link->name));
	if (elf_section_read(file, section, 0, link->name, size) < 0)
		return false;
	size_t checksum_at = align_up(strnlen(link->name, size) + 1, 4);
	if (checksum_at + sizeof(link->checksum) > size)
		return false;
	memcpy(&link->checksum, link->name + checksum_at, sizeof(link->checksum));
	return link->name[0] && !strchr(link->name, '/');
}

static bool has_checksum(const struct elf_file *debug, uint32_t expected)
{
	uint8_t bytes[STEP];
	uint32_t checksum = 0;

	if (debug->size > CHECKSUMMED_SIZE_MAX)
		return false;
	for (uint64_t at = 0; at < debug->size; at += STEP) {
		ssize_t n = pread_all(debug->fd, bytes, STEP, at);

		if (n <= 0)
			return false;
		checksum = lzma_crc32(bytes, (size_t)n, checksum);
	}
	return checksum == expected;
}

static bool belongs_to(const struct elf_file *debug, const struct elf_file *file)
{
	struct debug_link link;

	if (file->build_id_size)
		return elf_file_has_build_id(debug, file->build_id, file->build_id_size);
	return read_link(file, &link) && has_checksum(debug, link.checksum);
}

bool debug_file_open(int fd, struct debug_file *ret)
{
	ret->is_open = fd >= 0 && elf_file_open(fd, &ret->elf) == 0;
	if (!ret->is_open)
		closep(&fd);
	return ret->is_open;
}

static bool open_with_symbols(int fd, struct debug_file *debug)
{
	if (debug_file_open(fd, debug) && !elf_section_of_type(&debug->elf, SHT_SYMTAB))
		debug_file_done(debug);
	return debug->is_open;
}

bool debug_file_adopt(const struct elf_file *file, int fd, struct debug_file *ret)
{
	if (open_with_symbols(fd, ret) && !belongs_to(&ret->elf, file))
		debug_file_done(ret);
	return ret->is_open;
}

static int open_installed(const struct debug_finder *finder, const uint8_t *build_id, size_t size)
{
	_cleanup_(buffer_done) struct buffer path = { 0 };

	buffer_puts(&path, DEBUG_DIRECTORY "/.build-id/");
	for (size_t i = 0; i < size; i++)
		buffer_printf(&path, "%02x%s", build_id[i], i == 0 ? "/" : "");
	buffer_puts(&path, ".debug");
	return size && buffer_string(&path)
		       ? finder->open_path(finder->context, buffer_string(&path))
		       : -ENOENT;
}

static int fetch(const struct debug_finder *finder, const uint8_t *build_id, size_t size)
{
	return size && finder->fetch
		       ? finder->fetch(finder->context, WANT_DEBUG_FILE, build_id, size)
		       : -ENOENT;
}

int debug_finder_open(const struct debug_finder *finder, const uint8_t *build_id, size_t size)
{
	int fd = open_installed(finder, build_id, size);

	return fd >= 0 ? fd : fetch(finder, build_id, size);
}

const struct debug_place debug_places[] = {
	{ "", "" }, { "", "/.debug" }, { DEBUG_DIRECTORY, "" }, { 0 }
};

bool debug_file_find(const struct elf_file *file, const char *path,
		     const struct debug_finder *finder, struct debug_file *ret)
{
	_cleanup_(buffer_done) struct buffer candidate = { 0 };
	const char *slash = strrchr(path, '/');
	struct debug_link link;

	if (debug_file_adopt(file, open_installed(finder, file->build_id, file->build_id_size),
			     ret))
		return true;

	bool has_link = slash && read_link(file, &link);
	for (const struct debug_place *place = debug_places; has_link && place->before; place++) {
		candidate.size = 0;
		buffer_printf(&candidate, "%s%.*s%s/%s", place->before, (int)(slash - path), path,
			      place->after, link.name);
		const char *by_link = buffer_string(&candidate);
		if (by_link &&
		    debug_file_adopt(file, finder->open_path(finder->context, by_link), ret))
			return true;
	}
	return debug_file_adopt(file, fetch(finder, file->build_id, file->build_id_size), ret);
}

static bool unpack_xz(const struct elf_file *file, const struct elf_section *section, int out_fd)
{
	_cleanup_(lzma_end) lzma_stream stream = LZMA_STREAM_INIT;
	lzma_ret state = lzma_stream_decoder(&stream, XZ_MEMORY_MAX, 0);
	uint8_t in[STEP], out[STEP];

	while (state == LZMA_OK && stream.total_out <= MINI_DEBUG_INFO_SIZE_MAX) {
		if (stream.avail_in == 0) {
			size_t size = MIN(section->header.sh_size - stream.total_in, STEP);

			if (elf_section_read(file, section, stream.total_in, in, size) < 0)
				return false;
			stream.next_in = in;
			stream.avail_in = size;
		}
		stream.next_out = out;
		stream.avail_out = STEP;
		state = lzma_code(&stream, LZMA_RUN);
		if (write_all(out_fd, out, STEP - stream.avail_out) < 0)
			return false;
	}
	return state == LZMA_STREAM_END;
}

bool debug_file_unpack(const struct elf_file *file, struct debug_file *ret)
{
	const struct elf_section *section = elf_section_named(file, ".gnu_debugdata");
	if (!section)
		return false;

	_cleanup_close_ int fd = memfd_create("debugdata", MFD_CLOEXEC);
	return fd >= 0 && unpack_xz(file, section, fd) && open_with_symbols(take_fd(&fd), ret);
}
