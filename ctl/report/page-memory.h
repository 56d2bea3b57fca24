/* The part of a page's data that is about memory. web/memory-data.js reads it. */
#pragma once

#include "report/page-data.h"

/* Writes the keys for points, trends, sites, holdings and boxes. */
void encode_memory(struct page_data *data, const struct report *report);
