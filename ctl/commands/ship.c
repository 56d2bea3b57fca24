/* Ships one round with --once, and else follows the log without end. */
#include <inttypes.h>
#include <malloc.h>
#include <signal.h>

#include "base/clock.h"
#include "base/format.h"
#include "cli/message.h"
#include "cli/options.h"
#include "fleet/clickhouse.h"
#include "fleet/shipper.h"

#define RETRIES_ONCE 3
#define HOST_SIZE_MAX 255

/* The recorder writes every second, so a log that stands still for this long has none. */
#define LOOK_PERIOD (3 * SECOND)

#define LAST_ROUND_SECONDS 10

static volatile sig_atomic_t is_stopping;

static void sleep_for(uint64_t span)
{
	struct timespec time = timespec_from_ns(span);

	nanosleep(&time, NULL);
}

/* The wall time up to which the log is complete. */
static int find_end(const char *dir, uint64_t *ret, struct mmapd_error *err)
{
	_cleanup_(pool_releasep) struct pool *pool = pool_new();
	_cleanup_(log_reader_freep) struct log_reader *reader = NULL;
	struct log_time since, until;

	if (!pool)
		return error_no_memory(err);
	int r = log_reader_open(dir, pool, &reader, err);
	if (r >= 0)
		r = log_reader_span(reader, &since, &until, err);
	if (r < 0)
		return r;
	*ret = until.wall;
	return 0;
}

static int await_log(const char *dir, bool once, struct mmapd_error *err)
{
	uint64_t end;

	for (bool said = false;; said = true) {
		int r = find_end(dir, &end, err);
		if (once || is_stopping || (r != -ENOENT && r != -ENODATA))
			return r;
		if (!said)
			say("%s; waiting for one", err->message);
		sleep_for(SECOND / 4);
	}
}

/* Waits for @interval, or less if the recorder stops. Returns whether it has stopped. */
static bool await_round(const struct shipper *shipper, uint64_t interval)
{
	uint64_t end = 0, earlier_end = 0;
	bool stands_still = false;

	for (uint64_t left = interval; left > 0 && !is_stopping;
	     left = saturating_sub(left, LOOK_PERIOD)) {
		sleep_for(MIN(left, LOOK_PERIOD));
		if (find_end(shipper->dir, &end, NULL) < 0)
			continue;
		stands_still = end == earlier_end || end + LOOK_PERIOD < clock_read(CLOCK_REALTIME);
		if (end == earlier_end && end > shipper->position.shipped_until)
			break;
		earlier_end = end;
	}
	return stands_still;
}

/* The position is sound at every instant, so a round can be cut off. */
static void stop_now(int signal _unused_)
{
	_exit(STATUS_ANSWERED);
}

/* The next run may have other labels, so a last round sends what happened under these. */
static void stop_soon(int signal)
{
	if (is_stopping)
		stop_now(signal);
	is_stopping = true;
	alarm(LAST_ROUND_SECONDS);
}

static int follow(struct shipper *shipper, uint64_t interval)
{
	struct mmapd_error err;
	bool eager = true;

	for (;;) {
		enum round_kind kind = is_stopping		    ? ROUND_LAST
				       : eager || interval < MINUTE ? ROUND_EAGER
								    : ROUND_USUAL;

		if (shipper_run_round(shipper, kind, &err) < 0)
			return fail(&err);
		shipper->to->ops->end(shipper->to);
		if (kind == ROUND_LAST)
			return STATUS_ANSWERED;
		malloc_trim(0);
		eager = await_round(shipper, interval);
		if (await_log(shipper->dir, false, &err) < 0)
			return is_stopping ? STATUS_ANSWERED : fail(&err);
	}
}

static int ship_once(struct shipper *shipper)
{
	struct mmapd_error err;

	if (shipper_run_round(shipper, ROUND_EAGER, &err) < 0)
		return fail(&err);
	if (!shipper->to->ops->end(shipper->to))
		return STATUS_FAILED;
	say("sent %" PRIu64 " samples; the log is shipped up to %s", shipper->to->samples,
	    format_local_time(shipper->position.shipped_until, 0).text);
	return STATUS_ANSWERED;
}

/* One state directory can serve several logs, servers and host names. */
static int open_position(struct shipper *shipper, const struct invocation *invocation,
			 struct mmapd_error *err)
{
	const char *given = option_value(invocation, "state-dir");
	const char *service = getenv("STATE_DIRECTORY");
	const char *host = shipper->to->sender->host ?: "";
	uint64_t key = stable_hash(host, strlen(host), shipper->to->key);
	_cleanup_free_ char *log = realpath(shipper->dir, NULL);
	_cleanup_free_ char *dir = NULL;

	if (!log)
		return error_set(err, errno, "cannot find %s: %m", shipper->dir);
	if (given || (service && *service)) {
		dir = given ? strdup(given) : strndup(service, strcspn(service, ":"));
		if (!dir)
			return error_no_memory(err);
		key = stable_hash(log, strlen(log), key);
	}

	shipper->position_fd = position_open(dir ?: shipper->dir, key, err);
	if (shipper->position_fd < 0)
		return shipper->position_fd;
	if (!position_load(shipper->position_fd, &shipper->position))
		say("the position in %s is damaged; shipping the whole log again",
		    dir ?: shipper->dir);
	return 0;
}

static int read_sender(const struct invocation *invocation, struct sender *ret)
{
	ret->host = option_value(invocation, "host");
	ret->once = option_value(invocation, "once");
	ret->retries = ret->once ? RETRIES_ONCE : RETRIES_UNLIMITED;

	if (!option_value(invocation, "clickhouse") + !option_value(invocation, "pyroscope") +
		    !option_value(invocation, "otlp") !=
	    2)
		return usage_error(invocation,
				   "give either --clickhouse URL, --pyroscope URL or --otlp URL");
	if (ret->host && (!ret->host[0] || strlen(ret->host) > HOST_SIZE_MAX))
		return usage_error(invocation, "--host takes a name of 1 to %d bytes",
				   HOST_SIZE_MAX);
	return option_count(invocation, "retries", &ret->retries)
		       ?: option_labels(invocation, "label", &ret->labels);
}

static int run(const struct invocation *invocation)
{
	_cleanup_(receiver_freep) struct receiver *to = NULL;
	struct sender sender = { 0 };
	uint64_t interval = MINUTE;
	struct mmapd_error err;

	int status =
		read_sender(invocation, &sender) ?: option_span(invocation, "interval", &interval);
	if (!status && interval == 0)
		status = usage_error(invocation, "--interval must be longer than 0");
	if (!status)
		status = option_value(invocation, "pyroscope")
				 ? receiver_pyroscope(invocation, &sender, &to)
			 : option_value(invocation, "otlp")
				 ? receiver_otlp(invocation, &sender, &to)
				 : receiver_clickhouse(invocation, &sender, &to);
	if (status)
		return status;

	if (!sender.once) {
		signal(SIGTERM, stop_soon);
		signal(SIGINT, stop_now);
		signal(SIGALRM, stop_now);
	}

	/* Unless it is set, malloc raises this threshold, and then keeps what each batch frees. */
	mallopt(M_MMAP_THRESHOLD, 256 * KIB);

	struct shipper shipper = { .dir = invocation->dir, .to = to };
	if (await_log(shipper.dir, sender.once, &err) < 0 ||
	    open_position(&shipper, invocation, &err) < 0)
		return is_stopping ? STATUS_ANSWERED : fail(&err);
	status = sender.once ? ship_once(&shipper) : follow(&shipper, interval);
	close(shipper.position_fd);
	return status;
}

const struct command command_ship = {
	.name = "ship",
	.summary = "Send the log's profiles to ClickHouse, Pyroscope or an OTLP receiver",
	.details =
		"It follows the log, and waits for a server that is down. ClickHouse also gets which\n"
		"objects ran, memory usage and gaps, and counts what it is sent twice only once.\n",
	.examples = "  mmapctl ship --clickhouse http://db:8123 --label release=1.4\n"
		    "  mmapctl -D ./mmapd.data ship --pyroscope http://pyroscope:4040 --once\n",
	.options =
		(const struct command_option[]){
			{ "pyroscope", 0, "URL",
			  "A Pyroscope server, such as http://pyroscope:4040" },
			{ "otlp", 0, "URL",
			  "An OTLP receiver over HTTP, such as http://collector:4318" },
			CLICKHOUSE_OPTIONS,
			{ "once", 0, NULL, "Send all that the log holds, and end" },
			{ "label", 0, "KEY=VALUE", "Attach this to all that is sent; repeatable" },
			{ "host", 0, "NAME", "The host's name (the one in the log)" },
			{ "state-dir", 0, "DIR",
			  "Where the position is kept ($STATE_DIRECTORY, else the log)" },
			{ "interval", 0, "SPAN", "The pause between shipments (1min)" },
			{ "retries", 0, "N",
			  "For a server that is down (no limit; 3 with --once)" },
			{ 0 },
		},
	.run = run,
};
