/*
 * PLT entries have no symbols, and each linker orders them in its own way. So an entry is decoded
 * as far as its jump, and named after the relocation of the slot that it jumps through.
 */
#include "base/cursor.h"
#include "symbols/source.h"

#define PLT_SIZE_MAX (2 * MIB)
#define RELOCATIONS_PER_READ 256

struct stub {
	uint64_t address, slot;
	uint32_t size;
};

struct stubs {
	ARRAY(struct stub) list;
};

static void stubs_done(struct stubs *stubs)
{
	free(stubs->list.items);
}

static bool skip(struct cursor *code, const char *opcode)
{
	size_t size = strlen(opcode);

	return cursor_left(code) >= size && memcmp(code->at, opcode, size) == 0 &&
	       cursor_take(code, size);
}

/* [endbr64] [mov $index, %r11d] [bnd] jmp *slot(%rip) */
static bool decode_x86_64(struct cursor code, bool lazy, struct stub *stub)
{
	const uint8_t *start = code.at;

	stub->size = skip(&code, "\xf3\x0f\x1e\xfa") || lazy ? 16 : 8;
	if (skip(&code, "\x41\xbb"))
		cursor_u32(&code);
	skip(&code, "\xf2");
	if (!skip(&code, "\xff\x25"))
		return false;

	int64_t displacement = (int32_t)cursor_u32(&code);
	stub->slot = stub->address + (uint64_t)(code.at - start) + (uint64_t)displacement;
	return !code.failed;
}

/* adrp x16, page; ldr x17, [x16, offset]; and two more instructions */
static bool decode_aarch64(struct cursor code, struct stub *stub)
{
	uint32_t adrp = cursor_u32(&code), ldr = cursor_u32(&code);

	if ((adrp & 0x9f00001f) != 0x90000010 || (ldr & 0xffc003ff) != 0xf9400211)
		return false;

	const uint64_t sign = 1 << 20;
	uint64_t pages = (adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3);
	stub->slot = (stub->address & ~UINT64_C(0xfff)) + (((pages ^ sign) - sign) << 12) +
		     (uint64_t)(ldr >> 10 & 0xfff) * 8;
	stub->size = 16;
	return true;
}

static int find_stubs(const struct elf_file *file, const char *name, struct stubs *stubs)
{
	const struct elf_section *section = elf_section_named(file, name);
	if (!section || section->header.sh_size == 0 || section->header.sh_size > PLT_SIZE_MAX ||
	    section->header.sh_addr > UINT64_MAX - 2 * PLT_SIZE_MAX)
		return 0;

	size_t size = section->header.sh_size;
	bool is_x86 = file->machine == EM_X86_64, lazy = strcmp(name, ".plt.got") != 0;
	size_t step = !is_x86 ? 4 : lazy ? 16 : 8;
	_cleanup_free_ uint8_t *bytes = malloc(size);
	int r = bytes ? elf_section_read(file, section, 0, bytes, size) : -ENOMEM;

	for (size_t at = 0; at < size && r == 0;) {
		struct cursor code = cursor_over(bytes + at, size - at);
		struct stub stub = { .address = section->header.sh_addr + at };

		if (is_x86 ? decode_x86_64(code, lazy, &stub) : decode_aarch64(code, &stub)) {
			r = array_push(&stubs->list, stub);
			at += stub.size;
		} else {
			at += step;
		}
	}
	return r;
}

static int compare_slots(const void *a, const void *b)
{
	const struct stub *x = a, *y = b;

	return COMPARE(x->slot, y->slot);
}

static int name_stub(const struct symbol_source *dynamic, const Elf64_Rela *relocation,
		     const struct stubs *stubs, struct symbol_source *source)
{
	uint64_t index = ELF64_R_SYM(relocation->r_info);
	struct stub key = { .slot = relocation->r_offset };
	Elf64_Sym symbol;

	if (index == 0 || source->listed.n >= stubs->list.n)
		return 0;
	const struct stub *stub =
		bsearch(&key, stubs->list.items, stubs->list.n, sizeof(key), compare_slots);
	if (!stub || elf_section_read(dynamic->file, dynamic->table, index * sizeof(symbol),
				      &symbol, sizeof(symbol)) < 0)
		return 0;

	struct raw_symbol named = {
		.address = stub->address,
		.size = stub->size,
		.name = symbol.st_name,
	};
	return array_push(&source->listed, named);
}

static int name_stubs(const struct symbol_source *dynamic, const char *section_name,
		      const struct stubs *stubs, struct symbol_source *source)
{
	const struct elf_section *section = elf_section_named(dynamic->file, section_name);
	Elf64_Rela relocations[RELOCATIONS_PER_READ];
	size_t count = section ? section->header.sh_size / sizeof(*relocations) : 0;
	int r = 0;

	for (size_t first = 0; first < count && r == 0; first += RELOCATIONS_PER_READ) {
		size_t n = MIN(count - first, RELOCATIONS_PER_READ);

		r = elf_section_read(dynamic->file, section, first * sizeof(*relocations),
				     relocations, n * sizeof(*relocations));
		for (size_t i = 0; i < n && r == 0; i++)
			r = name_stub(dynamic, &relocations[i], stubs, source);
	}
	return r;
}

int symbol_source_from_plt(const struct elf_file *file, struct symbol_source *source)
{
	static const char *const sections[] = { ".plt", ".plt.sec", ".plt.got" };
	_cleanup_(stubs_done) struct stubs stubs = { 0 };
	struct symbol_source dynamic = { 0 };
	int r = 0;

	symbol_source_from_table(file, SHT_DYNSYM, &dynamic);
	if (!dynamic.table || !file->is_64 ||
	    (file->machine != EM_X86_64 && file->machine != EM_AARCH64))
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(sections) && r == 0; i++)
		r = find_stubs(file, sections[i], &stubs);
	if (r < 0 || stubs.list.n == 0)
		return r;
	array_sort(&stubs.list, compare_slots);

	*source = dynamic;
	source->table = NULL;
	source->suffix = "@plt";
	r = name_stubs(&dynamic, ".rela.plt", &stubs, source);
	return r < 0 ? r : name_stubs(&dynamic, ".rela.dyn", &stubs, source);
}
