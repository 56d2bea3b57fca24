#include "symbols/elf-file.h"

#include <pthread.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>
#include <zstd.h>

#include "base/cursor.h"
#include "base/io.h"
#include "symbols/elf-dynamic.h"

#define NOTES_SIZE_MAX (64 * KIB)
#define SECTION_NAMES_SIZE_MAX MIB
#define PROGRAM_HEADERS_MAX 256
#define COMPRESSED_WITH_ZSTD 2 /* ELFCOMPRESS_ZSTD */

DEFINE_CLEANUP(Elf *, elf_end)

static void start_libelf(void)
{
	elf_version(EV_CURRENT);
}

/* libelf allocates for every section as it opens a file, so their number is checked before. */
static int check_header(int fd)
{
	union {
		Elf32_Ehdr narrow;
		Elf64_Ehdr wide;
	} header;

	ssize_t n = pread_all(fd, &header, sizeof(header), 0);
	if (n < 0)
		return (int)n;
	if ((size_t)n < sizeof(header) || memcmp(header.wide.e_ident, ELFMAG, SELFMAG) != 0 ||
	    header.wide.e_ident[EI_DATA] != ELFDATA2LSB)
		return -ENOEXEC;

	bool is_64 = header.wide.e_ident[EI_CLASS] == ELFCLASS64;
	size_t sections = is_64 ? header.wide.e_shnum : header.narrow.e_shnum;
	bool has_table = is_64 ? header.wide.e_shoff != 0 : header.narrow.e_shoff != 0;
	return sections > ELF_SECTIONS_MAX || (sections == 0 && has_table) ? -ENOEXEC : 0;
}

static void read_notes(struct elf_file *file, Elf *elf, uint64_t offset, uint64_t size,
		       uint64_t alignment)
{
	if (size > NOTES_SIZE_MAX || offset > file->size)
		return;

	Elf_Data *data = elf_getdata_rawchunk(elf, (int64_t)offset, size,
					      alignment == 8 ? ELF_T_NHDR8 : ELF_T_NHDR);
	GElf_Nhdr note;
	size_t name, value;

	for (size_t at = 0; data && (at = gelf_getnote(data, at, &note, &name, &value)) > 0;) {
		const char *bytes = data->d_buf;

		file->is_go |= note.n_namesz >= sizeof("Go") &&
			       memcmp(bytes + name, "Go", sizeof("Go")) == 0;
		if (!file->build_id_size && note.n_type == NT_GNU_BUILD_ID &&
		    note.n_namesz == sizeof(ELF_NOTE_GNU) &&
		    memcmp(bytes + name, ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU)) == 0 &&
		    note.n_descsz <= BUILD_ID_SIZE_MAX) {
			memcpy(file->build_id, bytes + value, note.n_descsz);
			file->build_id_size = (uint8_t)note.n_descsz;
		}
	}
}

static struct load_segment segment_of(const GElf_Phdr *header)
{
	return (struct load_segment){
		.address = header->p_vaddr,
		.offset = header->p_offset,
		.file_size = header->p_filesz,
		.executable = header->p_flags & PF_X,
	};
}

static void add_segment(struct elf_file *file, const GElf_Phdr *header)
{
	uint64_t page = (uint64_t)getpagesize();
	struct layout *layout = &file->layout;

	if (layout->n_segments == LAYOUT_SEGMENTS_MAX)
		return;
	if (layout->n_segments == 0)
		layout->base = header->p_vaddr & ~(page - 1);
	layout->segments[layout->n_segments++] = segment_of(header);
}

static int read_sections(struct elf_file *file, Elf *elf, size_t names_index)
{
	for (Elf_Scn *scn = elf_getscn(elf, 0); scn; scn = elf_nextscn(elf, scn)) {
		struct elf_section section = { 0 };

		if (!gelf_getshdr(scn, &section.header))
			break;
		if (array_push(&file->sections, section) < 0)
			return -ENOMEM;
	}

	const struct elf_section *names = elf_section_at(file, names_index);
	if (!names || names->header.sh_size > SECTION_NAMES_SIZE_MAX)
		return 0;
	for (size_t i = 0; i < file->sections.n; i++) {
		struct elf_section *section = &file->sections.items[i];
		const char *name = elf_strptr(elf, names_index, section->header.sh_name);

		if (name)
			memcpy(section->name, name, strnlen(name, sizeof(section->name) - 1));
	}
	return 0;
}

int elf_file_open(int fd, struct elf_file *ret)
{
	static pthread_once_t started = PTHREAD_ONCE_INIT;
	struct stat status;
	GElf_Ehdr header;

	if (fstat(fd, &status) < 0)
		return -errno;
	int r = check_header(fd);
	if (r < 0)
		return r;

	pthread_once(&started, start_libelf);
	_cleanup_(elf_endp) Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
	if (!elf || !gelf_getehdr(elf, &header) || header.e_phnum > PROGRAM_HEADERS_MAX ||
	    (header.e_type != ET_EXEC && header.e_type != ET_DYN))
		return -ENOEXEC;

	struct elf_file file = {
		.fd = fd,
		.size = (uint64_t)status.st_size,
		.machine = header.e_machine,
		.is_64 = header.e_ident[EI_CLASS] == ELFCLASS64,
		.is_program = header.e_type == ET_EXEC,
		.entry = header.e_entry,
	};
	r = read_sections(&file, elf, header.e_shstrndx);
	if (r < 0) {
		elf_file_done(&file);
		return r;
	}
	/* The section comes first, because a debug file's program headers can be out of date. */
	const struct elf_section *notes = elf_section_named(&file, ".note.gnu.build-id");
	if (notes)
		read_notes(&file, elf, notes->header.sh_offset, notes->header.sh_size,
			   notes->header.sh_addralign);

	GElf_Phdr segment;
	for (int i = 0; i < header.e_phnum && gelf_getphdr(elf, i, &segment); i++) {
		file.is_program |= segment.p_type == PT_INTERP;
		if (segment.p_type == PT_LOAD)
			add_segment(&file, &segment);
		if (segment.p_type == PT_GNU_EH_FRAME)
			file.eh_frame_header = segment_of(&segment);
		if (segment.p_type == PT_DYNAMIC)
			file.dynamic = segment_of(&segment);
		if (segment.p_type == PT_NOTE)
			read_notes(&file, elf, segment.p_offset, segment.p_filesz, segment.p_align);
	}
	file.is_go |= elf_has_section(&file, ".go.buildinfo");
	if (file.sections.n <= 1 && elf_invent_sections(&file) < 0) {
		elf_file_done(&file);
		return -ENOMEM;
	}
	*ret = file;
	return 0;
}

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

bool elf_file_soname(const struct elf_file *file, char name[NAME_MAX + 1])
{
	uint64_t place = elf_dynamic_value(file, DT_SONAME);
	size_t size = MIN(saturating_sub(elf_dynamic_value(file, DT_STRSZ), place), NAME_MAX + 1);

	return place &&
	       elf_read_at(file, elf_dynamic_value(file, DT_STRTAB) + place, name, size) == 0 &&
	       memchr(name, 0, size) && name[0] && !strchr(name, '/');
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
