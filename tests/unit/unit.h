#pragma once

#include <check.h>

#include "random.h"

/* Each test program defines this. */
void add_tests(TCase *tests);
