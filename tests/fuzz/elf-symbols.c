/*
 * The input is an ELF file, or else the text of /proc/kallsyms. Whatever entry comes of it must be
 * sound.
 */
#include <string.h>

#include "fuzz.h"
#include "symbols/elf-dynamic.h"
#include "symbols/elf-open.h"
#include "symbols/extract.h"

static int open_itself(void *fd, const char *path _unused_)
{
	return dup(*(int *)fd);
}

static int from_elf(const struct elf_file *file, struct entry_output output)
{
	_cleanup_(debug_file_done) struct debug_file debug = { 0 };
	char soname[NAME_MAX + 1];
	int fd = file->fd;

	if (elf_file_soname(file, soname))
		FUZZ_ASSERT(strlen(soname) <= NAME_MAX && !strchr(soname, '/'));
	debug_file_find(file, "/bin/app", &(struct debug_finder){ open_itself, .context = &fd },
			&debug);
	return extract_elf(file, &debug, &(struct object){ 0 }, output);
}

static int from_kallsyms(int fd, struct entry_output output)
{
	_cleanup_(kernel_symbols_done) struct kernel_symbols symbols = { 0 };

	return kernel_symbols_read(fd, &symbols) ?: extract_kernel(&symbols, output);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_close_ int fd = fuzz_file(data, size);
	_cleanup_(elf_file_done) struct elf_file file = { 0 };
	_cleanup_(buffer_done) struct buffer bytes = { 0 };
	_cleanup_(entry_freep) struct entry *entry = NULL;
	struct entry_output output = entry_output_to_buffer(&bytes);
	const char *problem;

	if ((elf_file_open(fd, &file) < 0 ? from_kallsyms(fd, output) : from_elf(&file, output)) <
	    0)
		return 0;
	FUZZ_ASSERT(entry_open(&bytes, &entry, &problem) == 0);
	FUZZ_ASSERT(entry_check(entry, &problem) == 0);
	return 0;
}
