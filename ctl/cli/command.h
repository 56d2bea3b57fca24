/*
 * A command is a file in commands/ that defines a struct command, with a line in commands.def and
 * one in commands/meson.build. By the time that it runs, its options, filters and number of
 * arguments have been checked, and its struct invocation holds them.
 */
#pragma once

#include "base/buffer.h"
#include "replay/cgroup.h"
#include "replay/process.h"

enum {
	STATUS_ANSWERED = 0,
	STATUS_FAILED = 1,
	STATUS_USAGE_ERROR = 2,
	STATUS_CANNOT_ANSWER = 3,
};

/* The common options that a command takes, besides -D and --help. */
enum {
	TAKES_PROCESSES = 1, /* --pid, --comm, --unit, --cgroup, --container, --pod, --namespace */
	TAKES_WINDOW = 2,    /* --since, --until */
	TAKES_JSON = 4,
	TAKES_ALL = 7,
	/* The first argument is a PID, unless --pid gives it. It goes to the selection. */
	TAKES_PID_ARGUMENT = 8,
	/* Likewise, but it may be left out, or be a list. */
	TAKES_OPTIONAL_PID = 16,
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
