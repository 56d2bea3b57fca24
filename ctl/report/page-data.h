/*
 * One attempt at the JSON of a report, which web/data.js reads.
 *
 * A page has a size limit. If an attempt exceeds it, the next one has a higher @reduction, which
 * halves the room for all that can be cut: texts, stacks and lists. Each function's name is written
 * once, in a list at the end, and everything else refers to it by number.
 */
#pragma once

#include "output/json.h"
#include "report/report.h"

/* All but @reduction starts zeroed. Running out of memory sets @json's @failed. */
struct page_data {
	struct buffer json;
	unsigned reduction;
	struct profile functions; /* Those that the page needs, from all profiles. */
	struct buffer scratch;
};

void page_data_done(struct page_data *data);

/* NULL is null. Controls and invalid UTF-8 become \xNN, and very long text is cut. */
void page_data_text(struct page_data *data, const char *text);

/* These write a key and its value. */
void page_data_text_field(struct page_data *data, const char *key, const char *text);
void page_data_number_field(struct page_data *data, const char *key, uint64_t number);

/* Writes the function's number on the page. */
void page_data_function(struct page_data *data, const struct profile_function *function);
