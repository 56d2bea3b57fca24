#include "event/fields.h"

#include <assert.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
	       "a short member is a value's first bytes");

#define DECLARATION(type, name, ...) { { __VA_ARGS__ } },

const struct event_declaration event_declarations[EVENT_TYPE_COUNT + 1] = { EVENT_TYPES(
	DECLARATION) };

union field_value event_get_field(const struct event *event, const struct event_field *field)
{
	union field_value value = { 0 };

	assert(field->size <= sizeof(value));
	memcpy(&value, (const char *)event + field->offset, field->size);
	return value;
}

void event_set_field(struct event *event, const struct event_field *field, union field_value value)
{
	assert(field->size <= sizeof(value));
	memcpy((char *)event + field->offset, &value, field->size);
}
