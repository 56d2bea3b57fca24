/*
 * A profile: stacks of named functions, each distinct one held once with its sums. Every output
 * reads this one form. It is filled from a log by a collector, or by hand from names. Names
 * are the observed program's bytes: whoever prints them escapes them.
 *
 * A profile starts zeroed, and owns all that it points to. Functions return 0 or -ENOMEM.
 */
#pragma once

#include "base/array.h"
#include "base/hashset.h"
#include "profile/unread.h"
#include "profile/value-type.h"

/* The root of a stack that does not reach its real one. Its object is "". */
#define PROFILE_TRUNCATED "[truncated]"

struct profile_function {
	const char *name;   /* As shown: "parse_header", "libfoo.so+0x1a2b". */
	const char *object; /* "libfoo.so", "[kernel]", "[jit]"; may be "". */
	const char *file;   /* Of its source; "" if that is unknown. */
	uint32_t line;
	uint32_t pid, tid; /* Where it stands for a process or a thread; else 0. */
	bool inlined;	   /* Wherever it appears. */
	uint32_t index;	   /* In the profile's functions. */

	/* Only in a profile by site: the file of its code, and the offset in that. Or "" and 0. */
	const char *path, *build_id;
	uint64_t address;
};

/* Whose a stack is. Stacks are summed only where all of this is equal. */
struct profile_owner {
	const char *comm;  /* The thread's. Within a profile, equal means the same pointer. */
	uint32_t pid, tid; /* 0 where processes or threads are not told apart. */
	uint64_t tag; /* The caller's own further key, such as a process and a slice of time. */
};

struct profile_stack {
	struct profile_owner owner;
	uint64_t count, weight; /* The profile's type says of what. */
	size_t depth;
	uint32_t functions[]; /* Indexes, leaf first. */
};

/* Why a profile may mislead although the log has no gap. */
enum profile_doubt {
	DOUBT_DUMPED_NAMES = 1, /* Some names hold only for the moment at which a JVM wrote them. */
	DOUBT_EXITED_CHILDREN =
		2, /* Time of its processes may stand under a parent that it lacks. */
};

struct profile {
	enum profile_type type; /* Set by whoever fills it. */
	bool by_line; /* Set beforehand: each file and line of a function is a function of its own.
		       */
	bool by_site; /* Likewise, with @by_line: each address, and whether it is inlined there. */
	/* In the order in which they were first added. */
	ARRAY(struct profile_function *) functions;
	ARRAY(struct profile_stack *) stacks;
	uint64_t count, weight;	  /* Of all stacks. */
	uint64_t too_deep_weight; /* Of the truncated stacks that were deeper than their copies. */
	unsigned doubts;
	struct unread_runtimes unread;
	uint64_t since, until; /* The wall time that it covers, or 0. For the caller to set. */

	struct hashset function_set, stack_set, comms;
};

void profile_done(struct profile *profile);

/* Lends the reason for one enum profile_doubt of @profile, to follow "uncertain: ". */
const char *profile_doubt_text(const struct profile *profile, unsigned doubt);

/* The function that @like would be taken for, or NULL. A language's goes by its file too. */
const struct profile_function *profile_find_function(const struct profile *profile,
						     const struct profile_function *like);

/* The same for a @function of @earlier. A deploy may have moved its file to another directory. */
const struct profile_function *profile_find_successor(const struct profile *profile,
						      const struct profile *earlier,
						      const struct profile_function *function);

/* Finds or adds a function, and gives its index. */
int profile_add_like(struct profile *profile, const struct profile_function *like, uint32_t *ret);

static inline int profile_add_function(struct profile *profile, const char *name,
				       const char *object, uint32_t *ret)
{
	return profile_add_like(profile, &(struct profile_function){ name, object, "" }, ret);
}

/* "native", "kernel", "jit" or a language's. NULL for a label such as PROFILE_TRUNCATED. */
const char *profile_runtime_of(const char *object);

bool profile_is_of_language(const char *object);

/* Appends its object; and for a language's function, the name of its file: "[python] app.py". */
void profile_put_module(const struct profile_function *function, struct buffer *text);

/* Adds to the sums of a stack, given leaf first. It copies @owner's comm; NULL is "". */
int profile_add_stack(struct profile *profile, struct profile_owner owner,
		      const uint32_t *functions, size_t depth, uint64_t count, uint64_t weight);

/* The same for a @stack of the profile @names, and for one that is only a @label. */
int profile_copy_stack(struct profile *profile, struct profile_owner owner,
		       const struct profile *names, const struct profile_stack *stack,
		       uint64_t count, uint64_t weight);
int profile_add_label(struct profile *profile, struct profile_owner owner, const char *label,
		      uint64_t count, uint64_t weight);

/* Lends the names of at most STACK_DEPTH_MAX + 1 functions, leaf first, and returns how many.
 * @stack may be NULL. */
size_t profile_stack_names(const struct profile *profile, const struct profile_stack *stack,
			   const char **names);
