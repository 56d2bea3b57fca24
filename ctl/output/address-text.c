#include "output/address-text.h"

#include <inttypes.h>

#include "base/escape.h"

static void put_string(struct buffer *line, const char *text)
{
	buffer_put_escaped(line, text, strlen(text));
}

/* "/usr/lib/libfoo.so+0x1119 (foo+0x9)" */
static void put_place(struct buffer *line, const struct mapping *mapping, uint64_t address,
		      const struct symbol *symbol)
{
	put_string(line, mapping->file ? mapping->file->path->bytes : "anonymous memory");
	if (file_is_backed(mapping->file))
		buffer_printf(line, "+0x%" PRIx64, mapping_offset_at(mapping, address));
	if (!symbol->name)
		return;
	buffer_puts(line, " (");
	put_string(line, symbol->name);
	buffer_printf(line, "+0x%" PRIx64 ")", symbol->offset);
}

static void put_departure(struct buffer *line, const struct occupant *occupant)
{
	static const char *const deeds[] = {
		[DEPARTURE_UNMAPPED] = "unmapped it",
		[DEPARTURE_REPLACED] = "mapped over it",
		[DEPARTURE_MOVED] = "moved it away",
		[DEPARTURE_EXEC] = "called exec",
	};

	if (occupant->departure == DEPARTURE_UNSEEN)
		buffer_puts(line, " was here until it was found to be gone");
	else
		buffer_printf(line, " was here until thread %" PRIu32 " %s", occupant->unmapped_by,
			      deeds[occupant->departure]);
	buffer_printf(line, " %s earlier", format_span(occupant->vacant_for).text);
}

void put_occupant_details(struct buffer *line, const struct occupant *occupant)
{
	const struct mapping *mapping = &occupant->mapping;
	char hex[BUILD_ID_HEX_SIZE];

	buffer_printf(line, "  mapping   %08" PRIx64 "-%08" PRIx64 " %s %s\n", mapping->start,
		      mapping->end, perms_name(mapping->perms),
		      format_size(mapping->end - mapping->start).text);
	if (object_build_id_hex(occupant_object(occupant), hex))
		buffer_printf(line, "  build id  %s\n", hex);
	buffer_printf(line, "  mapped    %s%s", mapping->synthesized ? "before " : "",
		      format_local_time(occupant->mapped_at, 6).text);
	if (!mapping->synthesized)
		buffer_printf(line, " by thread %" PRIu32 " (%s)", mapping->tid,
			      call_name(mapping->call));
	buffer_put_byte(line, '\n');
	if (occupant->departure == DEPARTURE_NONE)
		return;

	buffer_puts(line, "  unmapped  ");
	if (occupant->unmapped_since)
		buffer_printf(line, "between %s and ",
			      format_local_time(occupant->unmapped_since, 6).text);
	else if (occupant->departure == DEPARTURE_UNSEEN)
		buffer_puts(line, "before ");
	buffer_puts(line, format_local_time(occupant->unmapped_at, 6).text);
	if (occupant->unmapped_by)
		buffer_printf(line, " by thread %" PRIu32 " (%s)", occupant->unmapped_by,
			      call_name(occupant->unmap_call));
	buffer_put_byte(line, '\n');
}

void put_address_sentence(struct buffer *line, const struct resolver *resolver,
			  const struct resolver_row *row, const struct symbol *symbol)
{
	const struct resolution *resolution = row->resolution;
	bool lacks_data = resolver->moment->coverage.missing_ever & RECORDED_DATA;

	buffer_printf(line, "0x%" PRIx64 ": ", resolution->address);
	if (!resolution->mapped)
		buffer_puts(line, lacks_data ? "no code" : "nothing");
	if (!row->occupant) {
		buffer_puts(line, resolution->address >= NULL_PAGE_END || resolver->history
					  ? ", and the log shows none there before\n"
					  : ": it is a null pointer\n");
		return;
	}
	buffer_puts(line, resolution->mapped ? "" : ": ");
	put_place(line, &row->occupant->mapping, resolution->address, symbol);
	if (!resolution->mapped)
		put_departure(line, row->occupant);
	buffer_put_byte(line, '\n');
}
