#include "export/stand-ins.h"

#include <elf.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/destination.h"
#include "cli/message.h"

/* The code lies at this offset and address, and has a byte for each function. */
#define CODE_START 4096

enum {
	SECTION_CODE = 1,
	SECTION_SYMBOLS,
	SECTION_NAMES,
	SECTION_COUNT,
};

void stand_ins_done(struct stand_ins *stand_ins)
{
	for (enum language language = 0; language < LANGUAGE_COUNT; language++) {
		for (size_t i = 0; i < stand_ins->functions[language].n; i++)
			function_unref(stand_ins->functions[language].items[i]);
		free((void *)stand_ins->functions[language].items);
		free(stand_ins->paths[language]);
	}
	idmap_done(&stand_ins->addresses);
}

int stand_ins_learn(struct stand_ins *stand_ins, const struct stack *stack)
{
	for (size_t i = 0; stack && i < stack->depth; i++) {
		struct runtime_function *function = stack->frames[i].function;
		if (!function || stand_ins_address(stand_ins, function))
			continue;

		enum language language =
			language_named(function->runtime->bytes, function->runtime->size);
		if (language == LANGUAGE_COUNT)
			continue;
		if (idmap_put_number(&stand_ins->addresses, (uintptr_t)function,
				     STAND_IN_START(language) + CODE_START +
					     stand_ins->functions[language].n) < 0 ||
		    array_push(&stand_ins->functions[language], function) < 0)
			return -ENOMEM;
		function_ref(function);
	}
	return 0;
}

static uint32_t add_name(struct buffer *names, const char *name)
{
	size_t start = names->size;

	buffer_append(names, name, strlen(name) + 1);
	return (uint32_t)start;
}

static void put_zeros_until(struct buffer *file, size_t size)
{
	while (file->size < size && !file->failed)
		buffer_put_byte(file, 0);
}

static void put_library(struct buffer *file, struct runtime_function *const *functions, size_t n)
{
	_cleanup_(buffer_done) struct buffer names = { 0 };
	size_t sections_at = align_up(CODE_START + n, sizeof(uint64_t)),
	       symbols_at = sections_at + SECTION_COUNT * sizeof(Elf64_Shdr),
	       symbols_size = (n + 1) * sizeof(Elf64_Sym);
	const Elf64_Ehdr header = {
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
			     EV_CURRENT },
		.e_type = ET_DYN,
		.e_version = EV_CURRENT,
		.e_phoff = sizeof(header),
		.e_shoff = sections_at,
		.e_ehsize = sizeof(header),
		.e_phentsize = sizeof(Elf64_Phdr),
		.e_phnum = 1,
		.e_shentsize = sizeof(Elf64_Shdr),
		.e_shnum = SECTION_COUNT,
		.e_shstrndx = SECTION_NAMES,
	};
	const Elf64_Phdr segment = { PT_LOAD, PF_R | PF_X, .p_filesz = CODE_START + n,
				     .p_memsz = CODE_START + n, .p_align = CODE_START };
	Elf64_Shdr sections[SECTION_COUNT] = { { add_name(&names, "") } };

	sections[SECTION_CODE] = (Elf64_Shdr){ add_name(&names, ".text"),
					       SHT_PROGBITS,
					       SHF_ALLOC | SHF_EXECINSTR,
					       CODE_START,
					       CODE_START,
					       n };
	sections[SECTION_SYMBOLS] =
		(Elf64_Shdr){ add_name(&names, ".symtab"),    SHT_SYMTAB,
			      .sh_offset = symbols_at,	      .sh_size = symbols_size,
			      .sh_link = SECTION_NAMES,	      .sh_info = 1,
			      .sh_entsize = sizeof(Elf64_Sym) };
	sections[SECTION_NAMES] = (Elf64_Shdr){ add_name(&names, ".strtab"), SHT_STRTAB,
						.sh_offset = symbols_at + symbols_size };

	buffer_append(file, &header, sizeof(header));
	buffer_append(file, &segment, sizeof(segment));
	put_zeros_until(file, symbols_at + sizeof(Elf64_Sym));
	for (size_t i = 0; i < n; i++) {
		const Elf64_Sym symbol = { add_name(&names, functions[i]->name->bytes),
					   ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
					   0,
					   SECTION_CODE,
					   CODE_START + i,
					   1 };

		buffer_append(file, &symbol, sizeof(symbol));
	}
	sections[SECTION_NAMES].sh_size = names.size;
	buffer_append(file, names.data, names.size);
	file->failed |= names.failed;
	if (!file->failed)
		memcpy(file->data + sections_at, sections, sizeof(sections));
}

static int write_library(struct stand_ins *stand_ins, enum language language)
{
	_cleanup_(buffer_done) struct buffer library = { 0 };
	const char *path = stand_ins->paths[language];

	put_library(&library, stand_ins->functions[language].items,
		    stand_ins->functions[language].n);
	if (library.failed)
		return fail_no_memory();

	FILE *file = destination_open(path);
	if (!file)
		return STATUS_FAILED;
	say("the names of the %s functions go into %s; keep it at that path",
	    language_name(language), path);
	return destination_close(file, path,
				 fwrite(library.data, library.size, 1, file) == 1 ? 0 : -errno);
}

int stand_ins_write(struct stand_ins *stand_ins, const char *path)
{
	_cleanup_free_ char *whole = destination_is_stdout(path) ? NULL : realpath(path, NULL);
	struct stat status;
	bool has_place = whole && stat(whole, &status) == 0 && S_ISREG(status.st_mode);
	int result = STATUS_ANSWERED;

	for (enum language language = 0; result == STATUS_ANSWERED && language < LANGUAGE_COUNT;
	     language++) {
		const char *name = language_name(language);
		char *own;

		if (stand_ins->functions[language].n == 0)
			continue;
		if ((has_place ? asprintf(&own, "%s.%s", whole, name)
			       : asprintf(&own, "/%s", name)) < 0)
			return fail_no_memory();
		stand_ins->paths[language] = own;
		if (has_place)
			result = write_library(stand_ins, language);
		else
			say("perf will not name the %s functions; for that, export to a file with -o",
			    name);
	}
	return result;
}
