/*
 * What the receivers for Pyroscope and OTLP have in common.
 *
 * Their servers count a repeat twice, so nothing is batched, and the position is saved after each
 * chunk. What a server refuses is counted and dropped, so that it cannot block the rest. While it
 * is busy or down, a request is sent again.
 */
#pragma once

#include "fleet/http.h"
#include "fleet/receiver.h"

struct push_protocol {
	const char *option; /* Which has the URL. */
	const char *content_type;

	/* A URL that has a path of its own is the whole address, unless @is_below_url. */
	const char *path;
	bool is_below_url;

	uint64_t age_max; /* Of what the server takes; 0 for any. */

	/* Of the last reply. Returns 0; -EAGAIN; -EINVAL if it will take other requests; or final.
	 */
	int (*judge)(struct receiver *to, struct http *http, struct mmapd_error *err);
	int (*add_chunk)(struct receiver *to, const struct log_chunk *chunk,
			 struct profile *profile, struct mmapd_error *err);
	bool by_site;
};

/* As in receiver.h. */
int pusher_open(const struct push_protocol *protocol, const struct invocation *invocation,
		const struct sender *sender, struct receiver **ret);

/* Sends a request that has @samples, which are from the wall time @since on. */
int pusher_post(struct receiver *to, const struct buffer *request, uint64_t since, uint64_t samples,
		struct mmapd_error *err);

/* The server has taken a request, but for so many of its profiles. */
void pusher_count_rejected(struct receiver *to, uint64_t profiles);
