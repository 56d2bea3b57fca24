/* Common options may stand before the command, so the line is read in two parts. */
#include "arguments.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "base/format.h"
#include "cli/message.h"
#include "cli/options.h"
#include "command-table.h"

#define OPTIONS_MAX 64
#define FIRST_LONG_CODE 256

/* What getopt_long() needs. An option's code is FIRST_LONG_CODE and its index. */
struct option_table {
	const struct command_option *options[OPTIONS_MAX];
	struct option longs[OPTIONS_MAX + 1];
	char letters[2 * OPTIONS_MAX + 3];
	size_t n;
};

static void table_add(struct option_table *table, const struct command_option *option)
{
	char *letters = strchr(table->letters, 0);

	if (table->n == OPTIONS_MAX)
		return;
	table->options[table->n] = option;
	table->longs[table->n] = (struct option){
		.name = option->name,
		.has_arg = option->value ? required_argument : no_argument,
		.val = FIRST_LONG_CODE + (int)table->n,
	};
	table->n++;
	letters[0] = option->letter;
	if (option->letter && option->value)
		letters[1] = ':';
}

/* The option's index, or the table's size if there is none. */
static size_t table_find(const struct option_table *table, int code)
{
	size_t i = 0;

	while (i < table->n && table->longs[i].val != code &&
	       (code == 0 || table->options[i]->letter != code))
		i++;
	return i;
}

static int reject_unknown(const struct invocation *invocation, const struct option_table *table,
			  const char *word)
{
	size_t known = table_find(table, optopt), size = strcspn(word, "=");
	const char *first = NULL;

	if (known < table->n)
		return usage_error(invocation, "--%s takes no value", table->options[known]->name);
	if (optopt)
		return usage_error(invocation, "there is no option -%c", optopt);
	for (size_t i = 0; i < table->n; i++) {
		const char *name = table->options[i]->name;

		if (strncmp(name, word + 2, size - 2) != 0)
			continue;
		if (first)
			return usage_error(invocation, "%.*s could be --%s or --%s", (int)size,
					   word, first, name);
		first = name;
	}
	return usage_error(invocation, "there is no option %.*s", (int)size, word);
}

/* Leaves optind at the first argument. Without a command, it stops there. */
static int read_options(struct invocation *invocation, int argc, char **argv)
{
	const struct command *command = invocation->command;
	struct option_table table = { 0 };
	int code;

	snprintf(table.letters, sizeof(table.letters), "%s", command ? ":" : "+:");
	for (const struct command_option *each = command ? command->options : NULL;
	     each && each->name; each++)
		table_add(&table, each);
	for (const struct common_option *each = common_options; each->option.name; each++)
		if (!command || command_takes(command, each))
			table_add(&table, &each->option);

	optind = 0;
	while ((code = getopt_long(argc, argv, table.letters, table.longs, NULL)) != -1) {
		size_t index = table_find(&table, code == ':' ? optopt : code);
		if (index == table.n)
			return reject_unknown(invocation, &table, argv[optind - 1]);

		const struct command_option *option = table.options[index];
		if (code == ':')
			return usage_error(invocation, "--%s needs a value: %s", option->name,
					   option->value);
		if (array_push(&invocation->given,
			       (struct given_option){ option, option->value ? optarg : "" }) < 0)
			return fail_no_memory();
	}
	return 0;
}

static int reject_command(const struct invocation *invocation, char **words, size_t n)
{
	bool in_group = command_group_exists(words[0]);
	char typed[128];

	if (in_group && (n == 1 || words[1][0] == '-'))
		return usage_error(invocation, "'%s' needs a second word", words[0]);
	snprintf(typed, sizeof(typed), "%s%s%s", words[0], in_group ? " " : "",
		 in_group ? words[1] : "");
	const char *nearest = command_nearest(typed);
	if (nearest)
		return usage_error(invocation, "there is no command '%s'; did you mean '%s'?",
				   typed, nearest);
	return usage_error(invocation, "there is no command '%s'", typed);
}

static int check_early_options(const struct invocation *invocation)
{
	for (const struct common_option *each = common_options; each->option.name; each++)
		if (!command_takes(invocation->command, each) &&
		    option_value(invocation, each->option.name))
			return usage_error(invocation, "there is no option --%s",
					   each->option.name);
	return 0;
}

static int read_pids(struct invocation *invocation)
{
	struct buffer *list = &invocation->pid_list;
	struct mmapd_error err;
	const char *value;
	size_t n = 0;

	for (size_t at = 0; (value = option_next(invocation, "pid", &at)); n++)
		buffer_printf(list, "%s%s", n ? "," : "", value);
	bool takes_one = invocation->command->takes & TAKES_PID_ARGUMENT;
	bool is_given =
		(invocation->command->takes & TAKES_OPTIONAL_PID) && invocation->n_arguments > 0;
	if ((takes_one || is_given) && n == 0) {
		if (invocation->n_arguments == 0)
			return usage_error(invocation, "a PID is missing; 'mmapctl ps' lists them");
		buffer_puts(list, *invocation->arguments++);
		invocation->n_arguments--;
	} else if (n == 0) {
		return 0;
	}

	invocation->selection.pid = buffer_string(list);
	if (!invocation->selection.pid)
		return fail_no_memory();
	int count = selection_check_pids(invocation->selection.pid, &err);
	if (count < 0)
		return count == -EINVAL ? usage_error(invocation, "%s", err.message) : fail(&err);
	if (takes_one && count > 1)
		return usage_error(invocation, "this command takes one PID, not %d", count);
	return 0;
}

/* Taking only the last of two would silently answer another question. */
static int read_filter(const struct invocation *invocation, const char *name, const char **ret)
{
	size_t position = 0;

	*ret = option_next(invocation, name, &position);
	if (*ret && !**ret)
		return usage_error(invocation, "--%s is empty", name);
	if (option_next(invocation, name, &position))
		return usage_error(invocation, "--%s can be given only once", name);
	return 0;
}

static int read_process_filters(struct invocation *invocation)
{
	struct selection *selection = &invocation->selection;

	int status = read_filter(invocation, "comm", &selection->comm);
	if (status == 0)
		status = read_filter(invocation, "unit", &selection->unit);
	if (status == 0)
		status = read_filter(invocation, "cgroup", &selection->cgroup);
	if (status == 0)
		status = read_filter(invocation, "pod", &selection->pod);
	if (status == 0)
		status = read_filter(invocation, "namespace", &selection->namespace_name);
	return status ? status : read_filter(invocation, "container", &selection->container);
}

static int read_window(struct invocation *invocation)
{
	struct selection *selection = &invocation->selection;

	int status = option_instant(invocation, "since", &selection->exact_since);
	if (status == 0)
		status = option_instant(invocation, "until", &selection->exact_until);
	selection->since = selection->exact_since.wall;
	selection->until = selection->exact_until.wall;
	if (status == 0 && selection_is_backwards(selection))
		return usage_error(invocation, "--since, %s, is later than --until, %s",
				   format_local_time(selection->since, 3).text,
				   format_local_time(selection->until, 3).text);
	return status;
}

static int read_common(struct invocation *invocation)
{
	const struct command *command = invocation->command;

	invocation->dir = option_value(invocation, "log-dir");
	if (invocation->dir && !*invocation->dir)
		return usage_error(invocation, "--log-dir is empty");
	if (!invocation->dir)
		invocation->dir = access(LOCAL_LOG_DIR, F_OK) == 0 ? LOCAL_LOG_DIR : SYSTEM_LOG_DIR;
	invocation->json = option_value(invocation, "json");

	int status =
		command->takes & (TAKES_PROCESSES | TAKES_PID_ARGUMENT) ? read_pids(invocation) : 0;
	if (status)
		return status;
	if (invocation->n_arguments < command->min_arguments)
		return usage_error(invocation, "an argument is missing: mmapctl %s %s",
				   command->name, command->arguments);
	if (invocation->n_arguments > command->max_arguments)
		return usage_error(invocation, "'%s' is one argument too many",
				   invocation->arguments[command->max_arguments]);
	if (command->takes & TAKES_PROCESSES)
		status = read_process_filters(invocation);
	return status == 0 && (command->takes & TAKES_WINDOW) ? read_window(invocation) : status;
}

static bool is_help(const char *word)
{
	return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0;
}

int invocation_parse(struct invocation *invocation, int argc, char **argv)
{
	int status = read_options(invocation, argc, argv);
	if (status)
		return status;

	char **words = argv + optind;
	size_t n = optind < argc ? (size_t)(argc - optind) : 0, used = 0;
	bool wants_help = option_value(invocation, "help");
	if (n > 0 && is_help(words[0])) {
		wants_help = true;
		words++;
		n--;
	}
	const struct command *command = n > 0 ? command_find(words, n, &used) : NULL;
	if (command) {
		invocation->command = command;
		words += used - 1; /* It stands in for the program's name. */
		n -= used - 1;
		status = check_early_options(invocation);
		if (status == 0)
			status = read_options(invocation, (int)n, words);
		if (status)
			return status;
		invocation->arguments = words + optind;
		invocation->n_arguments = n - (size_t)optind;
	}

	invocation->command = NULL;
	if (option_value(invocation, "version")) {
		puts("mmapctl " MMAPD_VERSION);
	} else if (command && (wants_help || option_value(invocation, "help"))) {
		print_command_help(command);
	} else if (command) {
		invocation->command = command;
		return read_common(invocation);
	} else if (n == 0 && !wants_help) {
		return usage_error(invocation, "a command is missing, such as 'ps' or 'status'");
	} else if (n == 0) {
		print_overview(NULL);
	} else if (command_group_exists(words[0]) && (wants_help || (n > 1 && is_help(words[1])))) {
		print_overview(words[0]);
	} else {
		return reject_command(invocation, words, n);
	}
	return 0;
}

void invocation_done(struct invocation *invocation)
{
	free(invocation->given.items);
	buffer_done(&invocation->pid_list);
}
