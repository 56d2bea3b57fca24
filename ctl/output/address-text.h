/* What was at an address, in words. */
#pragma once

#include "answers/resolve.h"

/* One line: "0x7f3a1c2b4119: nothing: libfoo.so+0x1119 was here until...". */
void put_address_sentence(struct buffer *line, const struct resolver *resolver,
			  const struct resolver_row *row, const struct symbol *symbol);

/* Indented lines on its mapping, and on when that came and went. */
void put_occupant_details(struct buffer *line, const struct occupant *occupant);
