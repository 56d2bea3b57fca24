#include "fleet/pusher.h"

#include <inttypes.h>

#include "base/clock.h"
#include "cli/message.h"
#include "cli/options.h"

struct pusher {
	struct receiver receiver;
	const struct push_protocol *protocol;
	struct http http;
	const char *path;
	bool moved;		   /* A chunk was dealt with since the position was saved. */
	uint64_t too_old, refused; /* Samples, in this round. */
	uint64_t rejected;	   /* Profiles. */
};

static struct pusher *pusher_of(const struct receiver *to)
{
	return (struct pusher *)to;
}

static bool is_too_old(const struct pusher *pusher, uint64_t since)
{
	return pusher->protocol->age_max &&
	       since + pusher->protocol->age_max < clock_read(CLOCK_REALTIME);
}

int pusher_post(struct receiver *to, const struct buffer *request, uint64_t since, uint64_t samples,
		struct mmapd_error *err)
{
	struct pusher *pusher = pusher_of(to);
	struct http *http = &pusher->http;
	uint64_t retries = 0;
	int r;

	do {
		if (is_too_old(pusher, since)) {
			pusher->too_old += samples;
			return 0;
		}
		r = http_post(http, pusher->path, pusher->protocol->content_type, request, err);
		if (r == 0)
			r = http->status == 401 || http->status == 403
				    ? http_denied(http, err)
				    : pusher->protocol->judge(to, http, err);
	} while (http_retry(http, r, &retries, to->sender->retries, err));

	if (r == 0)
		to->samples += samples;
	if (r != -EINVAL)
		return r;
	if (pusher->refused == 0)
		say("%s", err->message);
	pusher->refused += samples;
	return 0;
}

void pusher_count_rejected(struct receiver *to, uint64_t profiles)
{
	pusher_of(to)->rejected += profiles;
}

static int begin(struct receiver *to, struct ship_position *position _unused_,
		 struct mmapd_error *err _unused_)
{
	pusher_of(to)->too_old = pusher_of(to)->refused = pusher_of(to)->rejected = 0;
	return 0;
}

static int add_chunk(struct receiver *to, const struct log_chunk *chunk, struct profile *profile,
		     bool settled _unused_, struct mmapd_error *err)
{
	struct pusher *pusher = pusher_of(to);

	pusher->moved = true;
	if (!is_too_old(pusher, chunk->since))
		return pusher->protocol->add_chunk(to, chunk, profile, err);
	pusher->too_old += profile->count;
	return 0;
}

static bool is_full(const struct receiver *to)
{
	return pusher_of(to)->moved;
}

static int flush(struct receiver *to, struct mmapd_error *err _unused_)
{
	pusher_of(to)->moved = false;
	return 0;
}

static bool end(struct receiver *to)
{
	const struct pusher *pusher = pusher_of(to);

	if (pusher->too_old)
		say("skipped %" PRIu64 " samples, since Pyroscope takes none older than an hour",
		    pusher->too_old);
	if (pusher->refused)
		say("%s did not take %" PRIu64 " samples, which will not be sent again",
		    pusher->http.url, pusher->refused);
	if (pusher->rejected)
		say("%s rejected %" PRIu64 " profiles in all, which will not be sent again",
		    pusher->http.url, pusher->rejected);
	return pusher->refused == 0 && pusher->rejected == 0;
}

static void pusher_free(struct receiver *to)
{
	http_done(&pusher_of(to)->http);
	free(to);
}

static const struct receiver_ops ops = {
	.begin = begin,
	.add_chunk = add_chunk,
	.is_full = is_full,
	.flush = flush,
	.end = end,
	.free = pusher_free,
};

int pusher_open(const struct push_protocol *protocol, const struct invocation *invocation,
		const struct sender *sender, struct receiver **ret)
{
	if (option_value(invocation, "database") || option_value(invocation, "cluster"))
		return usage_error(invocation, "--database and --cluster are for --clickhouse");

	struct pusher *pusher = calloc(1, sizeof(*pusher));
	if (!pusher)
		return fail_no_memory();
	pusher->receiver =
		(struct receiver){ .ops = &ops, .sender = sender, .by_site = protocol->by_site };
	pusher->protocol = protocol;
	*ret = &pusher->receiver;

	struct http *http = &pusher->http;
	int status = http_open(http, invocation, option_value(invocation, protocol->option));
	if (status)
		return status;

	const char *tenant = http->tenant ?: "";
	uint64_t seed = ~stable_hash(tenant, strlen(tenant), 0);
	bool has_path = strchr(strstr(http->url, "://") + strlen("://"), '/');

	pusher->path = has_path && !protocol->is_below_url ? "" : protocol->path;
	/* One server can speak both protocols. */
	pusher->receiver.key =
		stable_hash(http->url, strlen(http->url), seed + !protocol->is_below_url);
	return 0;
}
