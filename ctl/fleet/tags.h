/* A profile's stacks, in runs that have one owner's tag. */
#pragma once

#include "profile/profile.h"

void profile_sort_by_tag(struct profile *profile);

/* The end of the run of stacks that have the tag of the one at @first. */
size_t same_tag_until(const struct profile *profile, size_t first);
