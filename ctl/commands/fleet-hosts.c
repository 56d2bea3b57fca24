#include <inttypes.h>

#include "cli/message.h"
#include "cli/options.h"
#include "fleet/host-coverage.h"
#include "fleet/string-array.h"
#include "fleet/where.h"
#include "output/output.h"

static int select_hosts(struct fleet_query *query, struct cursor *ret, struct mmapd_error *err)
{
	_cleanup_(buffer_done) struct buffer labels = { 0 };
	struct query_scope window = { .selection = query->scope.selection };
	const char *hosts, *gaps;

	int r = fleet_query_where(query, &window, TABLE_HOSTS, &hosts, err);
	if (r >= 0)
		r = fleet_query_where(query, &window, TABLE_GAPS, &gaps, err);
	if (r < 0)
		return r;
	sql_put_labels(&labels, &query->scope);
	if (!buffer_string(&labels))
		return error_no_memory(err);

	return clickhouse_select(
		&query->db, ret, err,
		"SELECT host, heard, reported, began, last.1, last.2, last.3, last.4, last.5, last.6,"
		" n_gaps, n_lost, causes, last.7"
		" FROM (SELECT host, max(until) AS heard, max(reported_at) AS reported,"
		" min(since) AS began, argMax((version, kernel, machine, boot, cpus, frequency, labels),"
		" (until, reported_at)) AS last FROM hosts WHERE %s GROUP BY host"
		" HAVING argMax(%s, (until, reported_at))) AS reports"
		" ANY LEFT JOIN (SELECT host, count() AS n_gaps, sum(lost) AS n_lost,"
		" arraySort(groupUniqArray(cause)) AS causes"
		" FROM gaps FINAL WHERE %s GROUP BY host) AS losses USING host ORDER BY host",
		hosts, buffer_string(&labels), gaps);
}

struct host_counts {
	uint64_t silent_before;
	bool only_silent;
	uint64_t hosts, silent;
};

static void print_host(struct output *out, struct cursor *row, struct host_counts *counts)
{
	struct slice host = row_slice(row);
	uint64_t until = cursor_u64(row), reported_at = cursor_u64(row), since = cursor_u64(row);
	struct slice version = row_slice(row), kernel = row_slice(row);
	struct slice machine = row_slice(row), boot = row_slice(row);
	uint32_t cpus = cursor_u32(row), frequency = cursor_u32(row);
	uint64_t gaps = cursor_u64(row), lost = cursor_u64(row);
	struct cursor causes = row_strings(row), labels = row_strings(row);
	bool silent = until < counts->silent_before;

	counts->hosts++;
	counts->silent += silent;
	if (counts->only_silent && !silent)
		return;

	output_slice(out, "host", "HOST", host);
	output_string(out, NULL, "STATE", silent ? "silent" : "ok");
	output_bool(out, "silent", NULL, silent);
	output_time(out, "since", NULL, since);
	output_time(out, "until", "SHIPPED UNTIL", until);
	output_time(out, "reported_at", "LAST REPORT", reported_at);
	output_slice(out, "version", "VERSION", version);
	output_slice(out, "kernel", "KERNEL", kernel);
	output_slice(out, "machine", NULL, machine);
	output_slice(out, "boot", NULL, boot);
	output_count(out, "cpus", NULL, cpus);
	output_count(out, "frequency", NULL, frequency);
	output_count(out, "gaps", "GAPS", gaps);
	output_count(out, "lost", NULL, lost);
	output_string_array(out, "causes", "CAUSES", causes);
	output_string_array(out, "labels", "LABELS", labels);
	output_end_row(out, gaps == 0);
}

static int run(const struct invocation *invocation)
{
	_cleanup_(fleet_query_done) struct fleet_query query = { 0 };
	_cleanup_(output_done) struct output out = output_for(invocation);
	struct host_counts counts = { .only_silent = option_value(invocation, "silent") };
	uint64_t silent_after = SILENT_AFTER;
	struct mmapd_error err;
	struct cursor rows;

	int status = option_span(invocation, "silent-after", &silent_after)
			     ?: fleet_query_open(&query, invocation);
	if (status)
		return status;
	if (select_hosts(&query, &rows, &err) < 0)
		return fail(&err);

	counts.silent_before = saturating_sub(clock_read(CLOCK_REALTIME), silent_after);
	while (cursor_left(&rows))
		print_host(&out, &rows, &counts);
	if (clickhouse_check_rows(&query.db, &rows, &err) < 0)
		return fail(&err);

	status = output_finish(&out);
	say("%" PRIu64 " host%s, %" PRIu64 " silent for more than %s", counts.hosts,
	    plural(counts.hosts), counts.silent, format_span(silent_after).text);
	return status;
}

const struct command command_fleet_hosts = {
	.name = "fleet hosts",
	.summary = "Show each host's last report, version and gaps",
	.details =
		"A host is silent when its shipped log ends long ago, be it the recorder that has\n"
		"stopped or the shipper. --since and --until choose which gaps are counted.\n",
	.examples = "  mmapctl fleet hosts --clickhouse http://db:8123 --silent\n",
	.options =
		(const struct command_option[]){
			FLEET_QUERY_OPTIONS,
			{ "silent", 0, NULL, "Only the hosts that have gone silent" },
			{ "silent-after", 0, "SPAN", "How long that takes (10min)" },
			{ 0 },
		},
	.takes = TAKES_WINDOW | TAKES_JSON,
	.run = run,
};
