/* The table of hottest functions, for `top` and `fleet top`. */
#pragma once

#include "query/profile.h"

struct top_options {
	enum ranking_order order;
	size_t limit; /* Rows; 0 for all. */
	bool json;
	bool certain; /* For the JSON key. */
};

/* Sorts @ranking and prints it on stdout. Returns 0 or -ENOMEM. */
int top_print(struct ranking *ranking, const struct top_options *options);
