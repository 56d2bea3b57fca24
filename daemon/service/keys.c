#include "service/keys.h"

#include <ctype.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/format.h"
#include "base/parse.h"
#include "event/event.h"

#define PID_LIMIT (4 * MIB) /* The kernel's PID_MAX_LIMIT. */
#define FREQUENCY_MAX 100000
#define RING_SIZE_MAX GIB
#define HEAP_PERIOD (256 * KIB)
#define HEAP_COST 0.25
#define NAME_LENGTH_MAX 63
#define ALL_LANGUAGES ((1U << LANGUAGE_COUNT) - 1)

struct partial_options draft_with_defaults(void)
{
	const struct log_limits limits = {
		.rotate_size = 16 * MIB,
		.rotate_interval = HOUR,
		.max_size = GIB,
		.max_age = 14 * DAY,
	};

	return (struct partial_options){ .options = { .stack_size = STACK_SIZE_AUTO,
						      .languages = ALL_LANGUAGES,
						      .settings = { .heap_cost = HEAP_COST,
								    .limits = limits } } };
}

static bool is_off(const char *value)
{
	bool on = true;

	parse_boolean(value, &on, NULL);
	return !on || strcasecmp(value, "none") == 0;
}

static int set_path(char **path, const char *value, struct mmapd_error *err)
{
	if (!*value)
		return error_set(err, EINVAL, "the path is empty");
	free(*path);
	*path = strdup(value);
	return *path ? 0 : error_no_memory(err);
}

static int choose(const char *value, const char *const choices[3], struct mmapd_error *err)
{
	for (int i = 0; i < 3; i++)
		if (strcasecmp(value, choices[i]) == 0)
			return i;
	return error_set(err, EINVAL, "\"%.64s\" is not %s, %s or %s", value, choices[0],
			 choices[1], choices[2]);
}

static int size_within(const char *value, uint64_t least, uint64_t most, uint64_t *ret,
		       struct mmapd_error *err)
{
	int r = parse_size(value, ret, err);
	if (r < 0)
		return r;
	if (*ret < least)
		return error_set(err, ERANGE, "\"%.64s\" is too small; the least is %s", value,
				 format_size(least).text);
	if (*ret > most)
		return error_set(err, ERANGE, "\"%.64s\" is too large; the most is %s", value,
				 format_size(most).text);
	return 0;
}

static int span_from(const char *value, uint64_t least, uint64_t *ret, struct mmapd_error *err)
{
	int r = parse_span(value, ret, err);

	if (r == 0 && *ret < least)
		return error_set(err, ERANGE, "\"%.64s\" is too short; the least is %s", value,
				 format_span(least).text);
	return r;
}

int draft_set_target(struct partial_options *draft, enum target_kind target,
		     struct mmapd_error *err)
{
	static const char *const names[] = {
		[TARGET_PIDS] = "pid",
		[TARGET_COMMAND] = "a command",
		[TARGET_CGROUP] = "cgroup",
		[TARGET_ALL] = "all",
	};
	enum target_kind earlier = draft->options.target;

	if (earlier != TARGET_NONE && earlier != target)
		return error_set(err, EINVAL, "%s and %s exclude each other; keep one",
				 names[earlier], names[target]);
	draft->options.target = target;
	return 0;
}

static int set_pid(struct partial_options *draft, const char *value, struct mmapd_error *err)
{
	static const char separators[] = ", \t\r\n"; /* As pidof and pgrep print them, too. */
	_cleanup_free_ char *list = strdup(value);
	char *rest;

	if (!list)
		return error_no_memory(err);
	char *word = strtok_r(list, separators, &rest);
	if (!word)
		return error_set(err, EINVAL, "the list of processes is empty");
	for (; word; word = strtok_r(NULL, separators, &rest)) {
		uint64_t pid;

		if (parse_count(word, PID_LIMIT, &pid, NULL) < 0 || pid == 0)
			return error_set(err, EINVAL,
					 "\"%.64s\" is not a process id; pidof finds one by name",
					 word);
		if (array_push(&draft->options.pids, (uint32_t)pid) < 0)
			return error_no_memory(err);
		draft->options.pids_digest = draft->options.pids_digest * (PID_LIMIT + 1) + pid;
	}
	return draft_set_target(draft, TARGET_PIDS, err);
}

static int set_all(struct partial_options *draft, const char *value, struct mmapd_error *err)
{
	bool all;

	int r = parse_boolean(value, &all, err);
	if (r < 0)
		return r;
	if (all)
		return draft_set_target(draft, TARGET_ALL, err);
	if (draft->options.target == TARGET_ALL)
		draft->options.target = TARGET_NONE;
	return 0;
}

static int set_cgroup(struct partial_options *draft, const char *value, struct mmapd_error *err)
{
	int r = set_path(&draft->options.cgroup, value, err);

	return r < 0 ? r : draft_set_target(draft, TARGET_CGROUP, err);
}

static int set_log_dir(struct partial_options *draft, const char *value, struct mmapd_error *err)
{
	return set_path(&draft->options.log_dir, value, err);
}

static int set_config(struct partial_options *draft, const char *value, struct mmapd_error *err)
{
	return set_path(&draft->options.config_file, value, err);
}

static int set_metrics_file(struct partial_options *draft, const char *value,
			    struct mmapd_error *err)
{
	return set_path(&draft->options.metrics_file, value, err);
}

static int set_host(struct partial_options *draft, const char *value, struct mmapd_error *err)
{
	if (!*value)
		return error_set(err, EINVAL, "the name is empty");
	return set_path(&draft->options.host, value, err);
}

static int set_kubelet_root(struct partial_options *draft, const char *value,
			    struct mmapd_error *err)
{
	return set_path(&draft->options.kubelet_root, value, err);
}

static int set_duration(struct partial_options *draft, const char *value, struct mmapd_error *err)
{
	return span_from(value, MSEC, &draft->options.duration, err);
}

static int set_frequency(struct partial_options *draft, const char *value, struct mmapd_error *err)
{
	_cleanup_free_ char *number = strdup(value);
	size_t length = strlen(value);
	uint64_t hertz = 0;

	if (!number)
		return error_no_memory(err);
	if (length > 2 && strcasecmp(number + length - 2, "Hz") == 0)
		number[length - 2] = '\0';

	int r = is_off(value) ? 0 : parse_count(number, FREQUENCY_MAX, &hertz, err);
	draft->options.settings.frequency = (uint32_t)hertz;
	draft->has_frequency = true;
	return r;
}

static int set_stack_size(struct partial_options *draft, const char *value, struct mmapd_error *err)
{
	uint64_t size;

	if (strcasecmp(value, "auto") == 0) {
		draft->options.stack_size = STACK_SIZE_AUTO;
		return 0;
	}
	int r = size_within(value, 0, STACK_SIZE_MAX, &size, err);
	if (r == 0)
		draft->options.stack_size = MIN(align_up(size, 8), STACK_SIZE_MAX - 8);
	return r;
}

static int set_buffer_size(struct partial_options *draft, const char *value,
			   struct mmapd_error *err)
{
	uint64_t size, ring = (uint64_t)sysconf(_SC_PAGESIZE);

	int r = size_within(value, 4 * KIB, RING_SIZE_MAX, &size, err);
	if (r < 0)
		return r;
	while (ring < size)
		ring *= 2;
	draft->options.buffer_size = ring;
	return 0;
}

static int set_unmaps(struct partial_options *draft, const char *value, struct mmapd_error *err)
{
	int r = choose(value, (const char *const[]){ "auto", "trace", "poll" }, err);

	if (r >= 0)
		draft->options.settings.unmaps = (enum unmaps_option)r;
	return MIN(r, 0);
}

static int set_attach(struct partial_options *draft, const char *value, struct mmapd_error *err)
{
	int r = choose(value, (const char *const[]){ "auto", "task", "cpu" }, err);

	if (r >= 0)
		draft->options.attach = (enum attach_option)r;
	return MIN(r, 0);
}

static int set_runtimes(struct partial_options *draft, const char *value, struct mmapd_error *err)
{
	static const char separators[] = ", \t";
	unsigned *languages = &draft->options.languages;
	bool on = strcasecmp(value, "none") != 0;

	if (!on || strcasecmp(value, "all") == 0 || parse_boolean(value, &on, NULL) == 0) {
		*languages = on ? ALL_LANGUAGES : 0;
		return 0;
	}
	*languages = 0;
	for (size_t length; *(value += strspn(value, separators)); value += length) {
		length = strcspn(value, separators);

		enum language language = language_named(value, length);
		if (language == LANGUAGE_COUNT)
			return error_set(err, EINVAL, "\"%.*s\" is not python, java or node",
					 (int)MIN(length, (size_t)64), value);
		*languages |= 1U << language;
	}
	return *languages ? 0
			  : error_set(err, EINVAL, "the list is empty; for no runtime, say none");
}

static int set_map_stacks(struct partial_options *draft, const char *value, struct mmapd_error *err)
{
	uint64_t *size = &draft->options.settings.map_stacks_size;
	bool on;

	/* A number is a size, so 0 asks for every mapping. */
	if (!isdigit((unsigned char)*value) && parse_boolean(value, &on, NULL) == 0) {
		*size = on;
		return 0;
	}
	int r = parse_size(value, size, err);
	*size = MAX(*size, 1);
	return r;
}

static int set_faults(struct partial_options *draft, const char *value, struct mmapd_error *err)
{
	uint64_t *period = &draft->options.settings.fault_period;

	*period = 0;
	return is_off(value) ? 0 : parse_count(value, UINT32_MAX, period, err);
}

static int set_heap(struct partial_options *draft, const char *value, struct mmapd_error *err)
{
	uint64_t *period = &draft->options.settings.heap_period;
	bool on;

	if (isdigit((unsigned char)*value) || parse_boolean(value, &on, NULL) < 0)
		return size_within(value, 1, GIB, period, err);
	*period = on ? HEAP_PERIOD : 0;
	return 0;
}

static int set_heap_cost(struct partial_options *draft, const char *value, struct mmapd_error *err)
{
	double *share = &draft->options.settings.heap_cost;

	*share = 0;
	return is_off(value) ? 0 : parse_percent(value, share, err);
}

static int set_budget(struct partial_options *draft, const char *value, struct mmapd_error *err)
{
	draft->has_budget = true;
	draft->budget_share = 0;
	return is_off(value) ? 0 : parse_percent(value, &draft->budget_share, err);
}

static int set_rotate_size(struct partial_options *draft, const char *value,
			   struct mmapd_error *err)
{
	return size_within(value, 4 * KIB, INT64_MAX, &draft->options.settings.limits.rotate_size,
			   err);
}

static int set_max_size(struct partial_options *draft, const char *value, struct mmapd_error *err)
{
	return size_within(value, 64 * KIB, INT64_MAX, &draft->options.settings.limits.max_size,
			   err);
}

static int set_rotate_interval(struct partial_options *draft, const char *value,
			       struct mmapd_error *err)
{
	return span_from(value, 100 * MSEC, &draft->options.settings.limits.rotate_interval, err);
}

static int set_max_age(struct partial_options *draft, const char *value, struct mmapd_error *err)
{
	return span_from(value, SECOND, &draft->options.settings.limits.max_age, err);
}

#define DEFINE_SWITCH(field)                                                     \
	static int set_##field(struct partial_options *draft, const char *value, \
			       struct mmapd_error *err)                          \
	{                                                                        \
		return parse_boolean(value, &draft->options.field, err);         \
	}

DEFINE_SWITCH(no_children)
DEFINE_SWITCH(no_data)
DEFINE_SWITCH(quiet)
DEFINE_SWITCH(check)
DEFINE_SWITCH(help)
DEFINE_SWITCH(version)

const struct key keys[] = {
	{ "pid", 'p', KEY_VALUE, set_pid },
	{ "all", 'a', KEY_SWITCH, set_all },
	{ "cgroup", 0, KEY_VALUE, set_cgroup },
	{ "no-children", 0, KEY_SWITCH, set_no_children },
	{ "log-dir", 'D', KEY_VALUE, set_log_dir },
	{ "duration", 0, KEY_VALUE, set_duration },
	{ "frequency", 'F', KEY_VALUE, set_frequency },
	{ "stack-size", 0, KEY_VALUE, set_stack_size },
	{ "runtimes", 0, KEY_VALUE, set_runtimes },
	{ "unmaps", 0, KEY_VALUE, set_unmaps },
	{ "attach", 0, KEY_VALUE, set_attach },
	{ "no-data", 0, KEY_SWITCH, set_no_data },
	{ "map-stacks", 0, KEY_SWITCH, set_map_stacks },
	{ "faults", 0, KEY_VALUE, set_faults },
	{ "heap", 0, KEY_SWITCH, set_heap },
	{ "heap-cost", 0, KEY_VALUE, set_heap_cost },
	{ "budget", 0, KEY_VALUE, set_budget },
	{ "rotate-size", 0, KEY_VALUE, set_rotate_size },
	{ "rotate-interval", 0, KEY_VALUE, set_rotate_interval },
	{ "max-size", 0, KEY_VALUE, set_max_size },
	{ "max-age", 0, KEY_VALUE, set_max_age },
	{ "buffer-size", 0, KEY_VALUE, set_buffer_size },
	{ "metrics-file", 0, KEY_VALUE, set_metrics_file },
	{ "host", 0, KEY_VALUE, set_host },
	{ "kubelet-root", 0, KEY_VALUE, set_kubelet_root },
	{ "quiet", 'q', KEY_SWITCH, set_quiet },
	{ "config", 0, KEY_FLAG_ONLY, set_config },
	{ "check", 0, KEY_SWITCH | KEY_FLAG_ONLY, set_check },
	{ "help", 'h', KEY_SWITCH | KEY_FLAG_ONLY, set_help },
	{ "version", 'V', KEY_SWITCH | KEY_FLAG_ONLY, set_version },
	{ NULL },
};

_Static_assert(ARRAY_SIZE(keys) <= KEYS_MAX, "raise KEYS_MAX");

static size_t keep_letters(const char *name, char letters[NAME_LENGTH_MAX])
{
	size_t n = 0;

	for (; *name && n < NAME_LENGTH_MAX; name++)
		if (!strchr("-_ ", *name))
			letters[n++] = (char)tolower((unsigned char)*name);
	return n;
}

/* Levenshtein's, a row at a time. */
static size_t edit_distance(const char *name_a, const char *name_b)
{
	char a[NAME_LENGTH_MAX], b[NAME_LENGTH_MAX];
	size_t length_a = keep_letters(name_a, a), length_b = keep_letters(name_b, b);
	size_t row[NAME_LENGTH_MAX + 1];

	for (size_t j = 0; j <= length_b; j++)
		row[j] = j;
	for (size_t i = 0; i < length_a; i++) {
		size_t diagonal = row[0]++;

		for (size_t j = 0; j < length_b; j++) {
			size_t replaced = diagonal + (a[i] != b[j]);

			diagonal = row[j + 1];
			row[j + 1] = MIN(replaced, MIN(row[j], diagonal) + 1);
		}
	}
	return row[length_b];
}

const struct key *key_nearest(const char *name, bool in_file)
{
	const struct key *nearest = keys;
	double least = 2;

	/* Relative to the length, or else every unknown word would be nearest to a short key. */
	for (const struct key *key = keys; key->name; key++) {
		double distance = (double)edit_distance(name, key->name) /
				  (double)MAX(strlen(name), strlen(key->name));

		if (distance < least && !(in_file && (key->form & KEY_FLAG_ONLY))) {
			least = distance;
			nearest = key;
		}
	}
	return nearest;
}

const struct key *key_find(const char *name)
{
	const struct key *key = key_nearest(name, false);

	return edit_distance(name, key->name) == 0 ? key : NULL;
}
