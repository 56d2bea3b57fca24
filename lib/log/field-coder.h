/*
 * Codes the fields that EVENT_TYPES declares. Whatever its kind, a field is one varint in
 * COLUMN_OTHER that depends on no other event, and each block says how many fields a type has. So
 * a reader can skip the types and the fields that it does not know.
 */
#pragma once

#include "event/fields.h"
#include "log/definitions.h"

/* What a reader accepts of one type. */
#define LOGGED_FIELDS_MAX 255

size_t declared_fields(const struct event_declaration *declaration);

void fields_put(struct definition_encoder *defined, struct buffer *columns,
		const struct event_declaration *declaration, const struct event *event);

/* Reads @n_logged fields. Declared ones that an older writer did not have become 0 or NULL. */
void fields_get(struct definition_decoder *defined, struct cursor *columns,
		const struct event_declaration *declaration, size_t n_logged, struct event *event);
