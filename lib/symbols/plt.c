/*
 * PLT entries have no symbols, and each linker orders them in its own way. So an entry is decoded
 * as far as its jump, and named after the relocation of the slot that it jumps through.
 */
#include "base/cursor.h"
#include "symbols/elf-dynamic.h"
#include "symbols/source.h"

#define PLT_SIZE_MAX (2 * MIB)
#define STUB_SIZE_MAX 32

struct stub {
	uint64_t address;
	uint64_t key; /* Its slot; later, for an indirect function, the address of the resolver. */
	uint32_t size;
};

typedef ARRAY(struct stub) stub_list;

struct plt_naming {
	const struct elf_file *file;
	const struct symbol_source *table;
	const struct elf_section *lazy_relocations;
	uint64_t got;
	stub_list stubs, indirect;
	struct symbol_source *source;
};

static void plt_naming_done(struct plt_naming *naming)
{
	free(naming->stubs.items);
	free(naming->indirect.items);
}

static bool skip(struct cursor *code, const char *opcode)
{
	size_t size = strlen(opcode);

	return cursor_left(code) >= size && memcmp(code->at, opcode, size) == 0 &&
	       cursor_take(code, size);
}

/* With indirect branch tracking, the half that binds lazily has only its relocation's place. */
static bool decode_push(const struct plt_naming *naming, struct cursor code, struct stub *stub)
{
	uint32_t index = cursor_u32(&code) / (naming->file->is_64 ? 1 : sizeof(Elf32_Rel));
	struct relocation relocation;

	if (!naming->lazy_relocations ||
	    !elf_relocation_at(naming->file, naming->lazy_relocations, index, &relocation))
		return false;
	stub->key = relocation.address;
	return true;
}

/* [endbr] [mov $index, register] [bnd] jmp *slot; or, for a retpoline, mov slot, %r11 */
static bool decode_x86(const struct plt_naming *naming, struct cursor code, struct stub *stub)
{
	const uint8_t *start = code.at;
	bool is_64 = naming->file->is_64;

	if (skip(&code, is_64 ? "\xf3\x0f\x1e\xfa" : "\xf3\x0f\x1e\xfb") && skip(&code, "\x68"))
		return decode_push(naming, code, stub);
	if (skip(&code, is_64 ? "\x41\xbb" : "\xb9"))
		cursor_u32(&code);
	skip(&code, "\xf2");

	bool is_in_got = !is_64 && skip(&code, "\xff\xa3");
	if (!is_in_got && !skip(&code, "\xff\x25") && !(is_64 && skip(&code, "\x4c\x8b\x1d")))
		return false;

	uint64_t operand = (uint64_t)cursor_signed_le(&code, 4);
	stub->key = is_64 ? stub->address + (uint64_t)(code.at - start) + operand
			  : (uint32_t)(operand + (is_in_got ? naming->got : 0));
	return !code.failed;
}

/* [bti c] adrp x16, page; ldr x17, [x16, offset]; and more instructions */
static bool decode_aarch64(struct cursor code, struct stub *stub)
{
	uint64_t address = stub->address + (skip(&code, "\x5f\x24\x03\xd5") ? 4 : 0);
	uint32_t adrp = cursor_u32(&code), ldr = cursor_u32(&code);

	if ((adrp & 0x9f00001f) != 0x90000010 || (ldr & 0xffc003ff) != 0xf9400211)
		return false;

	const uint64_t sign = 1 << 20;
	uint64_t pages = (adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3);
	stub->key = (address & ~UINT64_C(0xfff)) + (((pages ^ sign) - sign) << 12) +
		    (uint64_t)(ldr >> 10 & 0xfff) * 8;
	return true;
}

static int find_stubs(struct plt_naming *naming, const char *name)
{
	const struct elf_section *section = elf_section_named(naming->file, name);
	if (!section || section->header.sh_size == 0 || section->header.sh_size > PLT_SIZE_MAX ||
	    section->header.sh_addr > UINT64_MAX - 2 * PLT_SIZE_MAX)
		return 0;

	size_t size = section->header.sh_size, first = naming->stubs.n;
	bool is_x86 = naming->file->machine != EM_AARCH64;
	_cleanup_free_ uint8_t *bytes = malloc(size);
	int r = bytes ? elf_section_read(naming->file, section, 0, bytes, size) : -ENOMEM;

	for (size_t at = 0; at < size && r == 0; at += is_x86 ? 8 : 4) {
		struct cursor code = cursor_over(bytes + at, size - at);
		struct stub stub = { section->header.sh_addr + at,
				     .size = MIN(size - at, STUB_SIZE_MAX) };

		if (!(is_x86 ? decode_x86(naming, code, &stub) : decode_aarch64(code, &stub)))
			continue;
		if (naming->stubs.n > first) {
			struct stub *last = &naming->stubs.items[naming->stubs.n - 1];

			last->size = MIN(last->size, stub.address - last->address);
		}
		r = array_push(&naming->stubs, stub);
		at += is_x86 ? 0 : 12;
	}
	return r;
}

static int compare_keys(const void *a, const void *b)
{
	const struct stub *x = a, *y = b;

	return COMPARE(x->key, y->key);
}

/* Returns the end of the list if there is none. */
static const struct stub *first_with_key(const stub_list *list, uint64_t key)
{
	size_t low = 0, high = list->n;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (list->items[middle].key < key)
			low = middle + 1;
		else
			high = middle;
	}
	return list->items + low;
}

#define STUBS_FOREACH(list, wanted, stub)                            \
	for (const struct stub *stub = first_with_key(list, wanted); \
	     stub < (list)->items + (list)->n && stub->key == (wanted); stub++)

/* A damaged file could name each stub over and over. */
static bool has_room(const struct plt_naming *naming)
{
	return naming->source->listed.n + naming->indirect.n <
	       MIN(8 * naming->stubs.n, LISTED_SYMBOLS_MAX);
}

static int name_stub(struct plt_naming *naming, const struct stub *stub, struct raw_symbol symbol)
{
	struct raw_symbol named = { stub->address, stub->size, symbol.name, .rank = symbol.rank };

	return array_push(&naming->source->listed, named);
}

static bool is_indirect(const struct elf_file *file, const struct relocation *relocation)
{
	return relocation->type == (file->machine == EM_AARCH64 ? R_AARCH64_IRELATIVE
				    : file->is_64		? R_X86_64_IRELATIVE
								: R_386_IRELATIVE);
}

static int take_relocation(void *context, const struct relocation *relocation)
{
	struct plt_naming *naming = context;
	const struct elf_section *table = naming->table->table;
	int r = 0;

	STUBS_FOREACH(&naming->stubs, relocation->address, stub)
	{
		struct stub indirect = { stub->address, relocation->addend, stub->size };
		uint32_t name; /* It leads a symbol of either class. */

		if (r < 0 || !has_room(naming))
			break;
		if (is_indirect(naming->file, relocation)) {
			if (relocation->has_addend ||
			    elf_read_at(naming->file, relocation->address, &indirect.key,
					sizeof(uint32_t)) == 0)
				r = array_push(&naming->indirect, indirect);
		} else if (relocation->symbol && table->header.sh_type == SHT_DYNSYM &&
			   elf_section_read(naming->file, table,
					    relocation->symbol * table->header.sh_entsize, &name,
					    sizeof(name)) == 0) {
			r = name_stub(naming, stub, (struct raw_symbol){ .name = name });
		}
	}
	return r;
}

static int take_symbol(void *context, const struct raw_symbol *symbol)
{
	struct plt_naming *naming = context;
	int r = 0;

	STUBS_FOREACH(&naming->indirect, symbol->address, stub)
	{
		if (r < 0 || !symbol->is_indirect || !has_room(naming))
			break;
		r = name_stub(naming, stub, *symbol);
	}
	return r;
}

int symbol_source_from_plt(const struct elf_file *file, const struct symbol_source *table,
			   struct symbol_source *source)
{
	static const char *const sections[] = { ".plt", ".plt.sec", ".plt.got", ".iplt" };
	_cleanup_(plt_naming_done) struct plt_naming naming = { file, table, .source = source };
	int r = 0;

	if (!table->table ||
	    (file->machine != EM_X86_64 && file->machine != EM_386 && file->machine != EM_AARCH64))
		return 0;
	naming.lazy_relocations = elf_section_named(file, file->is_64 ? ".rela.plt" : ".rel.plt");
	naming.got = elf_dynamic_value(file, DT_PLTGOT);
	for (size_t i = 0; i < ARRAY_SIZE(sections) && r == 0; i++)
		r = find_stubs(&naming, sections[i]);
	if (r < 0 || naming.stubs.n == 0)
		return r;
	array_sort(&naming.stubs, compare_keys);

	*source = (struct symbol_source){ table->fd, table->strings_offset, table->strings_size,
					  "@plt" };
	r = elf_relocations_visit(file, take_relocation, &naming);
	if (r < 0 || naming.indirect.n == 0)
		return r;
	array_sort(&naming.indirect, compare_keys);
	return symbol_source_visit(table, take_symbol, &naming);
}
