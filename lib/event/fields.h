/*
 * The table EVENT_TYPES as data, for code that treats all types alike: the log's codec, and
 * mmapctl's output.
 */
#pragma once

#include "event/event.h"

#define EVENT_FIELDS_MAX 16

/* The member is an unsigned integer of any size, or a bool, unless its type is named here. */
enum field_kind {
	FIELD_END,
	FIELD_NUMBER,
	FIELD_BYTES, /* A size. It takes the least room if it is whole pages. */
	FIELD_ADDRESS,
	FIELD_FLAG,   /* bool */
	FIELD_CHOICE, /* A member of an enumeration. Declare it with CHOICE(). */
	FIELD_TIME,   /* uint64_t, on the clock of the event's own time and mostly near it. */
	FIELD_TEXT,   /* struct text *. Like the next two, it may be NULL. */
	FIELD_FILE,   /* struct file * */
	FIELD_STACK,  /* struct stack * */
};

struct event_field {
	enum field_kind kind;
	uint8_t offset, size; /* Within struct event. */
	const char *key;

	const char *(*choice_name)(unsigned choice);
	uint8_t n_choices;
	uint8_t fallback; /* Stands for a choice from a newer log. */
};

#define FIELD_PLACE(member) offsetof(struct event, member), sizeof(typeof((struct event){}.member))

/* clang-format off */
#define FIELD(kind, member, key) { FIELD_##kind, FIELD_PLACE(member), key }
#define CHOICE(member, key, name, count, fallback) \
	{ FIELD_CHOICE, FIELD_PLACE(member), key, name, count, fallback }
/* clang-format on */

struct event_declaration {
	struct event_field fields[EVENT_FIELDS_MAX + 1]; /* Up to one of kind FIELD_END. */
};

/* The last one stands for every type from a newer log. It has no fields. */
extern const struct event_declaration event_declarations[EVENT_TYPE_COUNT + 1];

static inline const struct event_declaration *event_declaration(unsigned type)
{
	return &event_declarations[type < EVENT_TYPE_COUNT ? type : EVENT_TYPE_COUNT];
}

#define FIELD_FOREACH(declaration, field) \
	for (const struct event_field *field = (declaration)->fields; field->kind; field++)

/* Which member holds the value follows from the field's kind. */
union field_value {
	uint64_t number;
	struct text *text;
	struct file *file;
	struct stack *stack;
};

union field_value event_get_field(const struct event *event, const struct event_field *field);
void event_set_field(struct event *event, const struct event_field *field, union field_value value);
