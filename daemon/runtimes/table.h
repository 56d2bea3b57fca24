#pragma once

#include "runtimes/runtime.h"

/* NULL for a number that is no language's. */
const struct runtime *runtime_of(unsigned language);
