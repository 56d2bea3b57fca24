/*
 * One attempt at the JSON of a report, which web/data.js reads.
 *
 * A page has a size limit. If an attempt exceeds it, the next one has a higher @reduction, which
 * halves the room for all that can be cut: texts, stacks and lists. Each function is written
 * once, in a list at the end, and everything else refers to it by number.
 */
#pragma once

#include "output/json.h"
#include "report/report.h"

/* It starts as PAGE_DATA_INIT(). Running out of memory sets @json's @failed. */
struct page_data {
	const struct report *report;
	unsigned reduction;
	struct buffer json;
	struct profile functions; /* Those that the page needs, from all profiles. */
	struct buffer scratch;
};

#define PAGE_DATA_INIT(report, reduction)                    \
	{                                                    \
		report, reduction, .functions.by_line = true \
	}

void page_data_done(struct page_data *data);

/* NULL is null. Controls and invalid UTF-8 become \xNN, and very long text is cut. */
void page_data_text(struct page_data *data, const char *text);

/* In microseconds from the report's start. 0 is null. */
void page_data_time(struct page_data *data, uint64_t time);

/* These write a key and its value. */
void page_data_time_field(struct page_data *data, const char *key, uint64_t time);
void page_data_text_field(struct page_data *data, const char *key, const char *text);
void page_data_number_field(struct page_data *data, const char *key, uint64_t number);

/* Writes the function's number on the page. */
void page_data_function(struct page_data *data, const struct profile_function *function);

/* Writes a key, and opens its list. */
void page_data_open_list(struct page_data *data, const char *key);

/* Writes the list of functions, and that of their texts. Nothing may refer to one afterwards. */
void page_data_end_functions(struct page_data *data);
