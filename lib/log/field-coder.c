#include "log/field-coder.h"

#include "log/range-coder.h"

size_t declared_fields(const struct event_declaration *declaration)
{
	size_t n = 0;

	FIELD_FOREACH(declaration, field)
		n++;
	return n;
}

void fields_put(struct definition_encoder *defined, struct buffer *columns,
		const struct event_declaration *declaration, const struct event *event)
{
	struct buffer *out = &columns[COLUMN_OTHER];

	FIELD_FOREACH(declaration, field) {
		union field_value value = event_get_field(event, field);

		switch (field->kind) {
		case FIELD_END:
		case FIELD_NUMBER:
		case FIELD_ADDRESS:
		case FIELD_FLAG:
		case FIELD_CHOICE:
			buffer_put_varint(out, value.number);
			break;
		case FIELD_BYTES:
			buffer_put_varint(out, to_pages(value.number));
			break;
		case FIELD_TIME:
			buffer_put_varint(out, zigzag(value.number - event->time));
			break;
		case FIELD_TEXT:
			definitions_put_text(defined, columns, COLUMN_OTHER, value.text);
			break;
		case FIELD_FILE:
			definitions_put_file(defined, columns, COLUMN_OTHER, value.file,
					     &(uint64_t){ 0 });
			break;
		case FIELD_STACK:
			definitions_put_stack(defined, columns, COLUMN_OTHER, value.stack);
			break;
		}
	}
}

static union field_value get_field(struct definition_decoder *defined, struct cursor *columns,
				   const struct event_field *field, uint64_t time)
{
	struct cursor *in = &columns[COLUMN_OTHER];
	union field_value value = { 0 };

	switch (field->kind) {
	case FIELD_END:
	case FIELD_NUMBER:
	case FIELD_ADDRESS:
		value.number = cursor_varint(in);
		break;
	case FIELD_FLAG:
		value.number = cursor_varint(in) != 0;
		break;
	case FIELD_CHOICE:
		value.number = cursor_varint(in);
		if (value.number >= field->n_choices)
			value.number = field->fallback;
		break;
	case FIELD_BYTES:
		value.number = from_pages(cursor_varint(in));
		break;
	case FIELD_TIME:
		value.number = time + unzigzag(cursor_varint(in));
		break;
	case FIELD_TEXT:
		value.text = definitions_get_text(defined, columns, COLUMN_OTHER);
		break;
	case FIELD_FILE:
		value.file = definitions_get_file(defined, columns, COLUMN_OTHER, &(uint64_t){ 0 });
		break;
	case FIELD_STACK:
		value.stack = definitions_get_stack(defined, columns, COLUMN_OTHER);
		break;
	}
	return value;
}

void fields_get(struct definition_decoder *defined, struct cursor *columns,
		const struct event_declaration *declaration, size_t n_logged, struct event *event)
{
	size_t n = 0;

	FIELD_FOREACH(declaration, field) {
		union field_value value = { 0 };

		if (n++ < n_logged)
			value = get_field(defined, columns, field, event->time);
		event_set_field(event, field, value);
	}
	for (; n < n_logged; n++)
		cursor_varint(&columns[COLUMN_OTHER]);
}
