#include "symbols/elf-open.h"

#include <pthread.h>
#include <string.h>
#include <sys/stat.h>

#include "base/io.h"
#include "symbols/elf-dynamic.h"

#define NOTES_SIZE_MAX (64 * KIB)
#define SECTION_NAMES_SIZE_MAX MIB
/* Not the host's page size: a log counts from the base, and may be read on another machine. */
#define BASE_ALIGNMENT 4096

#define PROGRAM_HEADERS_MAX 256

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
	struct layout *layout = &file->layout;

	if (layout->n_segments == LAYOUT_SEGMENTS_MAX)
		return;
	if (layout->n_segments == 0)
		layout->base = header->p_vaddr & -(uint64_t)BASE_ALIGNMENT;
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
