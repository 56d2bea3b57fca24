#include "service/options.h"

#include <getopt.h>
#include <string.h>

#include "base/cleanup.h"
#include "service/config.h"

/* What getopt_long() returns for keys[0], clear of the letters. */
#define FIRST_KEY 256

const char options_help[] =
	"Usage: mmapd [OPTION...] --pid N[,N...] | --cgroup PATH | --all | -- COMMAND [ARG...]\n"
	"Record what processes map and unmap, and where their CPU time goes.\n"
	"\n"
	"Whom to record:\n"
	"  -p, --pid N[,N...]          these processes and their descendants\n"
	"  -a, --all                   every process in this PID namespace\n"
	"      --cgroup PATH           a cgroup v2 subtree\n"
	"      -- COMMAND [ARG...]     a new process, from its first instruction\n"
	"      --no-children           with --pid or COMMAND: no other process\n"
	"\n"
	"What to record:\n"
	"  -F, --frequency HZ          CPU samples a second, 0 for none\n"
	"                              (99; 19 with --all or --cgroup)\n"
	"      --stack-size SIZE       how much of the stack a sample copies (auto)\n"
	"      --runtimes LIST         whose frames to read: python, java, node, or\n"
	"                              none (all)\n"
	"      --map-stacks[=SIZE]     the call stack of each mapping of at least SIZE\n"
	"      --faults N              one page fault in N\n"
	"      --heap[=SIZE]           follow malloc, with a stack for each SIZE bytes\n"
	"                              (off; 256K); not with --all\n"
	"      --no-data               executable mappings only\n"
	"      --duration SPAN         stop after this long\n"
	"\n"
	"At what cost:\n"
	"      --unmaps MODE           auto, trace or poll; tracing is exact, and needs\n"
	"                              BPF (auto)\n"
	"      --attach MODE           auto, task or cpu: the events behind --pid and\n"
	"                              COMMAND (auto)\n"
	"      --budget PERCENT        the share of the host's CPU that mmapd may use\n"
	"                              (1 with --all or --cgroup, else no limit)\n"
	"      --heap-cost PERCENT     stop --heap in a process of whose CPU time it\n"
	"                              takes more; none to insist (25)\n"
	"      --buffer-size SIZE      each CPU's ring (by the number of CPUs)\n"
	"\n"
	"The log:\n"
	"  -D, --log-dir DIR           ($LOGS_DIRECTORY, else ./mmapd.data)\n"
	"      --rotate-size SIZE      start a new segment after this much (16M)\n"
	"      --rotate-interval SPAN  or after this long (1h)\n"
	"      --max-size SIZE         keep the whole directory below this (1G)\n"
	"      --max-age SPAN          remove what is older (14d)\n"
	"\n"
	"Other:\n"
	"      --config FILE           read options from an INI file; flags win\n"
	"      --metrics-file FILE     keep Prometheus metrics in this file\n"
	"      --host NAME             the host's name in the log (its hostname)\n"
	"      --kubelet-root CGROUP   the kubelet's cgroup root, if it has one\n"
	"      --check                 say what this host allows, and record nothing\n"
	"  -q, --quiet                 print only warnings and errors\n"
	"  -h, --help, -V, --version\n"
	"\n"
	"Sizes: 4096, 64K, 1.5G, 10MiB. Spans: 500ms, 90s, 5min, 2h, 7d.\n"
	"\n"
	"Examples:\n"
	"  mmapd -- make -j8                     record a build, then: mmapctl top\n"
	"  mmapd -p \"$(pidof nginx)\" --duration 5min\n"
	"  mmapd -p 4242 --map-stacks=1M         who maps memory, then: mmapctl growth 4242\n"
	"  mmapd -p 4242 --heap                  the same for a leak inside malloc\n"
	"  mmapd --all --check                   could this user record the whole host?\n"
	"\n"
	"See mmapd(8) and mmapd.conf(5); mmapctl(1) reads the log.\n";

struct getopt_tables {
	struct option words[KEYS_MAX];
	char letters[2 * KEYS_MAX + 3];
};

static struct getopt_tables make_getopt_tables(void)
{
	/* Stop at COMMAND, and tell a missing value from an unknown option. */
	struct getopt_tables tables = { .letters = "+:" };
	char *letter = tables.letters + strlen(tables.letters);

	for (int i = 0; keys[i].name; i++) {
		bool is_switch = keys[i].form & KEY_SWITCH;

		tables.words[i] = (struct option){
			.name = keys[i].name,
			.has_arg = is_switch ? optional_argument : required_argument,
			.val = FIRST_KEY + i,
		};
		if (keys[i].letter)
			*letter++ = keys[i].letter;
		if (keys[i].letter && !is_switch)
			*letter++ = ':';
	}
	return tables;
}

static const struct key *key_of(int code)
{
	for (int i = 0; keys[i].name; i++)
		if (code == FIRST_KEY + i || code == keys[i].letter)
			return &keys[i];
	return NULL;
}

static int refuse_flag(int code, const char *word, struct mmapd_error *err)
{
	char name[64] = "";

	if (code == ':')
		return error_set(err, EINVAL, "%s needs a value", word);
	if (optopt)
		return error_set(err, EINVAL, "unknown option -%c", optopt);
	memcpy(name, word, MIN(strcspn(word, "="), sizeof(name) - 1));
	return error_set(err, EINVAL, "unknown option %s; the nearest is --%s", name,
			 key_nearest(name, false)->name);
}

static int read_flags(int argc, char **argv, struct partial_options *draft, struct mmapd_error *err)
{
	const struct getopt_tables tables = make_getopt_tables();
	int code, end_of_flags = 1;

	optind = 0;
	while ((code = getopt_long(argc, argv, tables.letters, tables.words, NULL)) != -1) {
		const struct key *key = key_of(code);
		if (!key)
			return refuse_flag(code, argv[optind - 1], err);

		int r = key->set(draft, optarg ? optarg : "yes", err);
		if (r < 0)
			return error_set(err, r, "--%s: %s", key->name, err->message);
		end_of_flags = optind;
	}
	if (optind >= argc)
		return 0;

	/* Without the "--", the size in "--map-stacks 1M" would be run. */
	const char *last = argv[optind - 1];
	if (optind == end_of_flags &&
	    (strcmp(last, "--map-stacks") == 0 || strcmp(last, "--heap") == 0))
		return error_set(err, EINVAL,
				 "unexpected \"%.64s\"; a size goes as %s=SIZE, "
				 "and a command after \"--\"",
				 argv[optind], last);
	if (optind == end_of_flags)
		return error_set(err, EINVAL,
				 "unexpected \"%.64s\"; a command goes after \"--\", "
				 "and processes after --pid, with commas between them",
				 argv[optind]);
	draft->options.command = argv + optind;
	return draft_set_target(draft, TARGET_COMMAND, err);
}

static void forget_target(struct options *options)
{
	options->target = TARGET_NONE;
	options->pids.n = 0;
	options->pids_digest = 0;
	free(take_ptr(&options->cgroup));
}

static int fill_in_defaults(struct partial_options *draft, struct mmapd_error *err)
{
	struct options *options = &draft->options;
	struct settings *settings = &options->settings;
	bool is_wide = options->target == TARGET_ALL || options->target == TARGET_CGROUP;
	static double cpus; /* The sandbox hides /sys by the time of a reload. */

	cpus = cpus ?: (double)sysconf(_SC_NPROCESSORS_ONLN);
	if (!draft->has_frequency)
		settings->frequency = is_wide ? 19 : 99;
	if (draft->has_budget)
		settings->budget_cores = draft->budget_share * cpus;
	else if (is_wide)
		settings->budget_cores = MAX(0.01 * cpus, 0.05);

	if (!options->log_dir) {
		/* systemd separates several with colons. */
		const char *dirs = getenv("LOGS_DIRECTORY");
		size_t length = dirs ? strcspn(dirs, ":") : 0;

		options->log_dir = length ? strndup(dirs, length) : strdup("./mmapd.data");
	}
	return options->log_dir ? 0 : error_no_memory(err);
}

static int check_consistency(const struct options *options, struct mmapd_error *err)
{
	if (options->no_children &&
	    (options->target == TARGET_ALL || options->target == TARGET_CGROUP))
		return error_set(
			err, EINVAL,
			"--no-children goes with --pid or a command, not with --all or --cgroup");
	if (options->target == TARGET_NONE && !options->check)
		return error_set(err, EINVAL,
				 "nothing to record; give --pid, --cgroup, --all or -- COMMAND%s",
				 options->config_file ? ", or set pid, cgroup or all in the file"
						      : "");
	if (options->settings.map_stacks_size && options->settings.unmaps == OPTION_UNMAPS_POLL)
		return error_set(err, EINVAL,
				 "map-stacks needs tracing; set unmaps to auto or trace, not poll");
	if (options->settings.heap_period && options->target == TARGET_ALL)
		return error_set(
			err, EINVAL,
			"heap slows every malloc, so it goes with --pid, --cgroup or a command, not with --all");
	if (options->attach == OPTION_ATTACH_TASK &&
	    (options->target == TARGET_ALL || options->target == TARGET_CGROUP))
		return error_set(err, EINVAL,
				 "--attach=task serves only --pid and COMMAND; leave it out");
	return 0;
}

static int read_everything(int argc, char **argv, struct broker_channel *channel,
			   struct partial_options *draft, struct mmapd_error *err)
{
	int r = read_flags(argc, argv, draft, err);
	if (r < 0 || draft->options.help || draft->options.version)
		return r;

	/* The flags have named the file. Start again with that, and lay them over it. */
	if (draft->options.config_file) {
		_cleanup_free_ char *path = take_ptr(&draft->options.config_file);
		bool flags_have_target = draft->options.target != TARGET_NONE;

		options_done(&draft->options);
		*draft = draft_with_defaults();
		r = config_load(path, channel, draft, err);
		if (r < 0)
			return r;
		if (flags_have_target)
			forget_target(&draft->options);
		r = read_flags(argc, argv, draft, err);
	}
	if (r == 0)
		r = fill_in_defaults(draft, err);
	return r < 0 ? r : check_consistency(&draft->options, err);
}

int options_parse(int argc, char **argv, struct broker_channel *channel, struct options *ret,
		  struct mmapd_error *err)
{
	struct partial_options draft = draft_with_defaults();

	int r = read_everything(argc, argv, channel, &draft, err);
	*ret = draft.options;
	return r;
}

void options_done(struct options *options)
{
	free(options->pids.items);
	free(options->cgroup);
	free(options->log_dir);
	free(options->config_file);
	free(options->metrics_file);
	free(options->host);
	free(options->kubelet_root);
	*options = (struct options){ 0 };
}

static bool paths_differ(const char *a, const char *b)
{
	return a && b ? strcmp(a, b) != 0 : a != b;
}

const char *options_fixed_difference(const struct options *a, const struct options *b)
{
	const struct {
		const char *key;
		bool differs;
	} fixed[] = {
		{ "pid", a->pids_digest != b->pids_digest },
		{ "cgroup", paths_differ(a->cgroup, b->cgroup) },
		{ "all", a->target != b->target },
		{ "log-dir", paths_differ(a->log_dir, b->log_dir) },
		{ "metrics-file", paths_differ(a->metrics_file, b->metrics_file) },
		{ "host", paths_differ(a->host, b->host) },
		{ "kubelet-root", paths_differ(a->kubelet_root, b->kubelet_root) },
		{ "attach", a->attach != b->attach },
		{ "duration", a->duration != b->duration },
		{ "stack-size", a->stack_size != b->stack_size },
		{ "buffer-size", a->buffer_size != b->buffer_size },
		{ "no-children", a->no_children != b->no_children },
		{ "runtimes", a->languages != b->languages },
		{ "no-data", a->no_data != b->no_data },
		{ "quiet", a->quiet != b->quiet },
	};

	for (size_t i = 0; i < ARRAY_SIZE(fixed); i++)
		if (fixed[i].differs)
			return fixed[i].key;
	return NULL;
}
