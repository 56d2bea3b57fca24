/* Coarser views of a profile, in which each "function" stands for an object or for an owner. */
#pragma once

#include "profile/profile.h"

/* Both replace the functions and stacks of @profile. They return 0 or -ENOMEM. */
int profile_group_by_object(struct profile *profile);
int profile_group_by_owner(struct profile *profile);

/*
 * Lends the object that more than half of the weight goes to, or NULL. @object_of gives each
 * stack's, or NULL for a stack that does not count.
 */
const char *profile_majority(const struct profile *profile,
			     const char *(*object_of)(const struct profile *profile,
						      const struct profile_stack *stack));
