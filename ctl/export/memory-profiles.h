/* The rows of `growth` and of `faults --by stack` as profiles. Both return the exit status. */
#pragma once

#include "cli/samples.h"

int growth_profile_read(const struct samples_request *request, struct profile *profile);
int faults_profile_read(const struct samples_request *request, struct profile *profile);
