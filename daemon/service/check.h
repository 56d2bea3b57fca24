#pragma once

#include "recorder/recorder.h"

/* --check: prints what this host allows. Returns whether the recording that is asked for works. */
bool check_host(const struct recorder_setup *setup);
