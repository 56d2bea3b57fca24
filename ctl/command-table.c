#include "command-table.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#define TYPED_SIZE_MAX 40

#define COMMAND(name) extern const struct command command_##name;
#include "commands.def"
#undef COMMAND

static const struct command *const commands[] = {
#define COMMAND(name) &command_##name,
#include "commands.def"
#undef COMMAND
	NULL,
};

const struct common_option common_options[] = {
	{ { "pid", 'p', "PID[,PID...]", "Only these processes" }, TAKES_PROCESSES },
	{ { "comm", 0, "NAME", "Only processes of this name or shell pattern" }, TAKES_PROCESSES },
	{ { "unit", 0, "UNIT", "Only this systemd unit or slice" }, TAKES_PROCESSES },
	{ { "cgroup", 0, "PATH", "Only this cgroup and those below it" }, TAKES_PROCESSES },
	{ { "container", 0, "ID", "Only this container; a PID is then the one inside" },
	  TAKES_PROCESSES },
	{ { "pod", 0, "NAME", "Only pods of this name or shell pattern" }, TAKES_PROCESSES },
	{ { "namespace", 0, "NAME", "Only this Kubernetes namespace" }, TAKES_PROCESSES },
	{ { "since", 'S', "TIME", "From this time on" }, TAKES_WINDOW },
	{ { "until", 'U', "TIME", "Up to this time" }, TAKES_WINDOW },
	{ { "json", 'j', NULL, "Print one JSON object a line" }, TAKES_JSON },
	{ { "log-dir", 'D', "DIR",
	    "The log (" LOCAL_LOG_DIR " if it exists, else " SYSTEM_LOG_DIR ")" } },
	{ { "help", 'h', NULL, "Show this help" } },
	{ { "version", 'V', NULL, "Show the version" } },
	{ { 0 } },
};

static const char time_help[] =
	"TIME is 14:05, \"2026-03-01 14:05:07\", yesterday, -5min, \"5 min ago\", RFC 3339,\n"
	"@EPOCH.fraction, or a stamp from the kernel's log, such as \"[8123.456789]\".\n";

bool command_takes(const struct command *command, const struct common_option *common)
{
	if (common->option.letter == 'p' && (command->takes & TAKES_PID_ARGUMENT))
		return true;
	return (command->takes & common->takes) == common->takes;
}

/* The second word of @command's name, if @group is the first. */
static const char *name_in_group(const struct command *command, const char *group)
{
	size_t size = strlen(group);

	if (strncmp(command->name, group, size) != 0 || command->name[size] != ' ')
		return NULL;
	return command->name + size + 1;
}

const struct command *command_find(char *const *words, size_t n, size_t *ret_used)
{
	for (const struct command *const *each = commands; *each; each++) {
		const char *second = n > 1 ? name_in_group(*each, words[0]) : NULL;

		*ret_used = second ? 2 : 1;
		if (strcmp(second ? second : (*each)->name, words[*ret_used - 1]) == 0)
			return *each;
	}
	return NULL;
}

bool command_group_exists(const char *word)
{
	for (const struct command *const *each = commands; *each; each++)
		if (name_in_group(*each, word))
			return true;
	return false;
}

/* How many insertions, deletions, replacements and swaps of neighbours lie between the two. */
static size_t edit_distance(const char *typed, const char *name)
{
	size_t rows = strnlen(typed, TYPED_SIZE_MAX), columns = strnlen(name, TYPED_SIZE_MAX);
	size_t cost[TYPED_SIZE_MAX + 1][TYPED_SIZE_MAX + 1];

	for (size_t i = 0; i <= rows; i++) {
		for (size_t j = 0; j <= columns; j++) {
			if (i == 0 || j == 0) {
				cost[i][j] = i + j;
				continue;
			}
			bool differs = tolower((uint8_t)typed[i - 1]) != name[j - 1];
			size_t best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;

			best = MIN(best, cost[i - 1][j - 1] + differs);
			if (i > 1 && j > 1 && typed[i - 1] == name[j - 2] &&
			    typed[i - 2] == name[j - 1])
				best = MIN(best, cost[i - 2][j - 2] + 1);
			cost[i][j] = best;
		}
	}
	return cost[rows][columns];
}

const char *command_nearest(const char *typed)
{
	size_t size = strlen(typed), least = size > 3 ? 3 : 2;
	const char *nearest = NULL;

	for (const struct command *const *each = commands; *each; each++) {
		bool is_start = size > 1 && strncmp((*each)->name, typed, size) == 0;
		size_t distance = is_start ? 1 : edit_distance(typed, (*each)->name);

		if (distance < least) {
			least = distance;
			nearest = (*each)->name;
		}
	}
	return nearest;
}

/* Ends a line of which @used columns are filled, with @text in a column of its own. */
static void print_beside(int used, const char *text)
{
	enum {
		COLUMN = 26
	};

	if (used > COLUMN - 2) {
		putchar('\n');
		used = 0;
	}
	printf("%*s%s\n", COLUMN - used, "", text);
}

static void print_option(const struct command_option *option)
{
	int used = option->letter ? printf("  -%c, ", option->letter) : printf("      ");

	used += printf("--%s", option->name);
	if (option->value)
		used += printf(" %s", option->value);
	print_beside(used, option->help);
}

static int print_synopsis(const struct command *command)
{
	if (!command->arguments)
		return printf("%s", command->name);
	return printf("%s %s", command->name, command->arguments);
}

void print_overview(const char *group)
{
	puts("Usage: mmapctl [-D DIR] COMMAND [OPTION...] [ARGUMENT...]\n\n"
	     "Answers questions about the address spaces that mmapd recorded.\n\nCommands:");
	for (const struct command *const *each = commands; *each; each++) {
		if (group && !name_in_group(*each, group))
			continue;
		int used = printf("  ");

		used += print_synopsis(*each);
		print_beside(used, (*each)->summary);
	}
	puts("\nOptions, where they make sense:");
	for (const struct common_option *each = common_options; each->option.name; each++)
		print_option(&each->option);
	printf("\n%s\nExamples:\n"
	       "  mmapctl ps --comm nginx\n"
	       "  mmapctl maps 4242 --at '5 min ago'\n"
	       "  mmapctl resolve 4242 7f3a1c2b4e10\n"
	       "  mmapctl top --unit nginx --since 14:05\n\n"
	       "For more, see 'mmapctl COMMAND --help' and mmapctl(1).\n",
	       time_help);
}

void print_command_help(const struct command *command)
{
	printf("Usage: mmapctl ");
	print_synopsis(command);
	printf(" [OPTION...]\n\n%s.\n", command->summary);
	if (command->details)
		printf("\n%s", command->details);
	puts("\nOptions:");
	for (const struct command_option *each = command->options; each && each->name; each++)
		print_option(each);
	for (const struct common_option *each = common_options; each->option.name; each++)
		if (command_takes(command, each) &&
		    !(each->option.letter == 'p' && (command->takes & TAKES_PID_ARGUMENT)))
			print_option(&each->option);
	if (command->takes & TAKES_WINDOW)
		printf("\n%s", time_help);
	if (command->examples)
		printf("\nExamples:\n%s", command->examples);
}
