#include "symbol-fixture.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/hashset.h"
#include "base/io.h"
#include "symbols/elf-open.h"
#include "symbols/extract.h"

enum {
	SECTION_TEXT = 1,
	SECTION_SYMBOLS,
	SECTION_NAMES,
	SECTION_COUNT,
};

struct front {
	Elf64_Ehdr header;
	Elf64_Phdr segments[3];
	Elf64_Nhdr note;
	char owner[4];
	uint8_t build_id[8];
};

Elf64_Sym *test_elf_add(struct test_elf *elf, const char *name, uint64_t start, uint64_t size)
{
	Elf64_Sym symbol = {
		.st_name = (uint32_t)elf->names.size,
		.st_info = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
		.st_shndx = SECTION_TEXT,
		.st_value = TEST_TEXT_ADDRESS + start,
		.st_size = size,
	};

	buffer_append(&elf->names, name, strlen(name) + 1);
	if (array_push(&elf->symbols, symbol) < 0)
		abort();
	return &elf->symbols.items[elf->symbols.n - 1];
}

struct buffer test_elf_finish(struct test_elf *elf)
{
	size_t table_size = elf->symbols.n * sizeof(Elf64_Sym);
	const Elf64_Shdr sections[SECTION_COUNT] = {
		[SECTION_TEXT] = { 0, SHT_NOBITS, SHF_ALLOC | SHF_EXECINSTR, TEST_TEXT_ADDRESS,
				   TEST_TEXT_OFFSET, TEST_TEXT_SIZE },
		[SECTION_SYMBOLS] = { 0, SHT_SYMTAB, 0, 0, sizeof(struct front) + sizeof(sections),
				      table_size, SECTION_NAMES, .sh_entsize = sizeof(Elf64_Sym) },
		[SECTION_NAMES] = { 0, SHT_STRTAB, 0, 0,
				    sizeof(struct front) + sizeof(sections) + table_size,
				    elf->names.size },
	};
	struct front front = {
		.header = {
			.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
				     EV_CURRENT },
			.e_type = ET_EXEC,
			.e_machine = EM_X86_64,
			.e_version = EV_CURRENT,
			.e_phoff = offsetof(struct front, segments),
			.e_shoff = sizeof(front),
			.e_ehsize = sizeof(Elf64_Ehdr),
			.e_phentsize = sizeof(Elf64_Phdr),
			.e_phnum = elf->build_id ? 3 : 2,
			.e_shentsize = sizeof(Elf64_Shdr),
			.e_shnum = SECTION_COUNT,
		},
		.segments = {
			{ PT_LOAD, PF_R, 0, 0x400000, 0, TEST_TEXT_OFFSET, TEST_TEXT_OFFSET },
			{ PT_LOAD, PF_R | PF_X, TEST_TEXT_OFFSET, TEST_TEXT_ADDRESS, 0,
			  TEST_TEXT_SIZE, TEST_TEXT_SIZE },
			{ PT_NOTE, PF_R, offsetof(struct front, note), .p_filesz = 24, .p_align = 4 },
		},
		.note = { 4, 8, NT_GNU_BUILD_ID },
		.owner = "GNU",
	};
	struct buffer image = { 0 };

	memset(front.build_id, elf->build_id, sizeof(front.build_id));
	buffer_append(&image, &front, sizeof(front));
	buffer_append(&image, sections, sizeof(sections));
	buffer_append(&image, elf->symbols.items, table_size);
	buffer_append(&image, elf->names.data, elf->names.size);
	ck_assert(!image.failed && !elf->names.failed);
	free(elf->symbols.items);
	buffer_done(&elf->names);
	return image;
}

struct buffer test_elf_with(const char *name, uint8_t build_id)
{
	struct test_elf elf = { .build_id = build_id };

	test_elf_add(&elf, name, 0, 16);
	return test_elf_finish(&elf);
}

void test_store_start(struct test_store *test)
{
	*test = (struct test_store){ .pool = pool_new() };
	test_directory_make(test->dir, sizeof(test->dir));
	test->dir_fd = open(test->dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	ck_assert_int_eq(store_new(test->dir_fd, &test->store), 0);
}

void test_store_done(struct test_store *test)
{
	store_free(test->store);
	pool_release(test->pool);
	close(test->dir_fd);
	test_directory_remove(test->dir);
}

const char *test_store_path(struct test_store *test, const char *name)
{
	snprintf(test->path, sizeof(test->path), "%s/%s", test->dir, name);
	return test->path;
}

struct making {
	struct elf_file elf;
	struct object object;
};

static int produce(void *context, struct entry_output output)
{
	static const struct debug_file none;
	const struct making *making = context;

	return extract_elf(&making->elf, &none, &making->object, output);
}

int test_store_add(struct test_store *test, const struct buffer *image, struct file **ret)
{
	_cleanup_close_ int fd = memfd_create("elf", MFD_CLOEXEC);
	uint64_t hash = hash_bytes(image->data, image->size, 0);
	struct making making = { 0 };

	ck_assert_int_eq(write_all(fd, image->data, image->size), 0);
	int r = elf_file_open(fd, &making.elf);
	memcpy(making.object.hash, &hash, sizeof(hash));
	memcpy(making.object.build_id, making.elf.build_id, BUILD_ID_SIZE_MAX);
	making.object.build_id_size = making.elf.build_id_size;
	if (r == 0)
		r = store_add(test->store, &making.object, produce, &making);
	elf_file_done(&making.elf);

	*ret = pool_file(test->pool, "/bin/app", 8, (struct file_id){ 8, 1, 2, hash });
	ck_assert_int_eq(file_set_object(*ret, &making.object), 0);
	return r;
}

const char *test_store_name(struct test_store *test, struct file *file, uint64_t start)
{
	_cleanup_(symbolizer_freep) struct symbolizer *symbolizer = NULL;
	_cleanup_(buffer_done) struct buffer name = { 0 };
	const struct frame frame = { file, TEST_TEXT_OFFSET + start, FRAME_FILE };
	static char text[2 * SYMBOL_NAME_MAX];

	ck_assert_int_eq(symbolizer_open(test->dir, &symbolizer, NULL), 0);
	ck_assert_int_eq(symbolizer_display_name(symbolizer, &frame, &name), 0);
	snprintf(text, sizeof(text), "%s", buffer_string(&name));
	return text;
}
