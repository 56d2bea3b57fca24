#include "export/kernel.h"

#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <systemd/sd-id128.h>

#include "base/io.h"

static uint64_t read_text_address(void)
{
	FILE *symbols = fopen("/proc/kallsyms", "re");
	uint64_t address = 0;
	char line[1024];

	if (!symbols)
		return 0;
	while (fgets(line, sizeof(line), symbols)) {
		if (strstr(line, " _text\n")) {
			address = strtoull(line, NULL, 16);
			break;
		}
	}
	fclose(symbols);
	return address;
}

void kernel_notes_parse(struct cursor notes, struct object *object)
{
	while (cursor_left(&notes)) {
		uint32_t name_size = cursor_u32(&notes), size = cursor_u32(&notes);
		uint32_t type = cursor_u32(&notes);
		const uint8_t *name = cursor_take(&notes, align_up(name_size, 4));
		const uint8_t *id = cursor_take(&notes, align_up(size, 4));

		if (name && id && type == NT_GNU_BUILD_ID && name_size == sizeof(ELF_NOTE_GNU) &&
		    memcmp(name, ELF_NOTE_GNU, name_size) == 0 && size <= BUILD_ID_SIZE_MAX) {
			memcpy(object->build_id, id, size);
			object->build_id_size = (uint8_t)size;
			return;
		}
	}
}

bool running_kernel_describe(const uint8_t boot[BOOT_ID_SIZE], struct running_kernel *ret)
{
	_cleanup_(buffer_done) struct buffer notes = { 0 };
	sd_id128_t running;

	if (sd_id128_get_boot(&running) < 0 || memcmp(running.bytes, boot, BOOT_ID_SIZE) != 0)
		return false;
	*ret = (struct running_kernel){ .text = read_text_address() };
	if (read_file_at(AT_FDCWD, "/sys/kernel/notes", MIB, &notes) >= 0)
		kernel_notes_parse(cursor_over(notes.data, notes.size), &ret->object);
	return ret->text != 0;
}
