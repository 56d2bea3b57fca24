/*
 * The commands and the common options. Finding one by name, suggesting one for a typo and all of
 * --help come from these two tables. This is the only module that knows every command.
 */
#pragma once

#include "cli/command.h"

#define SYSTEM_LOG_DIR "/var/log/mmapd"
#define LOCAL_LOG_DIR "./mmapd.data"

struct common_option {
	struct command_option option;
	unsigned takes; /* The TAKES_* flag that a command needs for it; 0 if all have it. */
};

/* Ends in a zeroed one. */
extern const struct common_option common_options[];

bool command_takes(const struct command *command, const struct common_option *common);

/* The command that the first of @n words name, or NULL. *@ret_used is how many that took. */
const struct command *command_find(char *const *words, size_t n, size_t *ret_used);

/* Whether @word is the first of the two words of some commands. */
bool command_group_exists(const char *word);

/* The name that @typed was probably meant to be, or NULL. */
const char *command_nearest(const char *typed);

/* The first lists the commands of @group, or with NULL all of them. */
void print_overview(const char *group);
void print_command_help(const struct command *command);
