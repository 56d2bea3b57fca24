/*
 * A command is a file that defines a struct command, a line in commands.def and one in meson.build.
 * By the time that it runs, its options, filters and number of arguments have been checked.
 */
#pragma once

#include "base/buffer.h"
#include "replay/cgroup.h"
#include "replay/process.h"

enum {
	STATUS_ANSWERED = 0,
	STATUS_FAILED = 1,
	STATUS_WRONG_CALL = 2,
	STATUS_CANNOT_ANSWER = 3,
};

/* The common options that a command takes, besides -D and --help. */
enum {
	TAKES_PROCESSES = 1, /* --pid, --comm, --unit, --cgroup, --container */
	TAKES_WINDOW = 2,    /* --since, --until */
	TAKES_JSON = 4,
	TAKES_ALL = 7,
	/* The first argument is a PID, unless --pid gives it. It goes to the selection. */
	TAKES_PID_ARGUMENT = 8,
};

struct command_option {
	const char *name;
	char letter;	   /* 0 for none. Taken: D, p, S, U, j, h, V. */
	const char *value; /* Its name in --help; NULL if the option takes none. */
	const char *help;
};

struct invocation;

#define ARGUMENTS_ANY SIZE_MAX

struct command {
	const char *name;      /* One word, or two: "fleet top". */
	const char *arguments; /* For --help: "PID ADDR…". May be NULL. */
	const char *summary;   /* One short line, without a full stop. */
	const char *details;   /* Paragraphs for --help, each line ending in \n. May be NULL. */
	const char *examples;  /* Lines, each indented by two and ending in \n. */
	const struct command_option *options; /* Ends in a zeroed one. May be NULL. */
	unsigned takes;
	size_t min_arguments, max_arguments;		 /* Not counting a TAKES_PID_ARGUMENT. */
	int (*run)(const struct invocation *invocation); /* Returns the exit status. */
};

#define COMMAND(name) extern const struct command command_##name;
#include "commands.def"
#undef COMMAND

struct given_option {
	const struct command_option *option;
	const char *value;
};

struct invocation {
	const struct command *command;
	const char *dir;
	struct selection selection;
	bool json;
	char **arguments;
	size_t n_arguments;
	ARRAY(struct given_option) given;
	struct buffer pid_list; /* Holds the selection's pid. */
};

/* The last value of an option; "" for one that takes none; NULL if it was not given. */
const char *option_value(const struct invocation *invocation, const char *name);

/* Each value of an option in turn, from *@position on, which starts at 0; then NULL. */
const char *option_next(const struct invocation *invocation, const char *name, size_t *position);

/*
 * These return 0, leaving *@ret alone if the option was not given; or they say what is wrong and
 * return the exit status.
 */
int option_span(const struct invocation *invocation, const char *name, uint64_t *ret);
int option_count(const struct invocation *invocation, const char *name, uint64_t *ret);
/* A wall time; a kernel log stamp also sets the boot and the monotonic time. */
int option_instant(const struct invocation *invocation, const char *name, struct log_time *ret);
/* SINCE..UNTIL, of which either may be empty and is then 0. */
int option_window(const struct invocation *invocation, const char *name, uint64_t *ret_since,
		  uint64_t *ret_until);
/* The value's index in @choices, which ends in NULL. Letter case does not matter. */
int option_choice(const struct invocation *invocation, const char *name, const char *const *choices,
		  unsigned *ret);
/* Likewise, for a @word that is one part of the value. */
int choose(const struct invocation *invocation, const char *name, struct slice word,
	   const char *const *choices, unsigned *ret);

/* clang-format off */
#define QUOTE(text) #text
#define LIMIT_OPTION(table_rows) \
	{ "limit", 'n', "ROWS", "At most this many; 0 for all (" QUOTE(table_rows) "; all in JSON)" }
/* clang-format on */

/* Reads that. It always sets *@ret, and to UINT64_MAX for all rows. */
int option_limit(const struct invocation *invocation, uint64_t table_rows, uint64_t *ret);
