/* One server, reached over HTTP or HTTPS. Its credentials appear in no message. */
#pragma once

#include "base/buffer.h"
#include "cli/command.h"

#define HTTP_REPLY_MAX GIB

/* The options that http_open() reads, for a command's table. */
/* clang-format off */
#define HTTP_OPTIONS \
	{ "credentials", 0, "FILE", "A file with USER:PASSWORD, or with Bearer TOKEN" }, \
	{ "ca-file", 0, "FILE", "Trust these certificates, not the system's" }, \
	{ "tenant", 0, "NAME", "Keep this fleet apart from others on the server" }, \
	{ "timeout", 0, "SPAN", "Give up on a request after this long (5min)" }
/* clang-format on */

struct http {
	void *curl;
	char *url; /* Without a final slash. */
	const char *tenant;
	bool has_credentials;

	/* The last reply. */
	long status;
	struct buffer reply;
	char curl_error[256];
};

/* Says what is wrong, and returns the exit status. @http starts zeroed. */
int http_open(struct http *http, const struct invocation *invocation, const char *url);
void http_done(struct http *http);

/*
 * Posts @body to @path, which starts with a slash; @header may be NULL. Returns 0 for any reply,
 * -EAGAIN where another attempt may get one, or another negative errno.
 */
int http_post(struct http *http, const char *path, const char *header, const struct buffer *body,
	      struct mmapd_error *err);

/* Hands the last reply to the caller, for reading it during further requests. */
static inline struct buffer http_take_reply(struct http *http)
{
	struct buffer reply = http->reply;

	http->reply = (struct buffer){ 0 };
	return reply;
}

/* The last reply as one line, cut to a length that suits a message. */
const char *http_reply_line(struct http *http);

/* Whether the status of the last reply invites another attempt. */
bool http_is_busy(const struct http *http);

/* Describes a refusal of the credentials, and returns -EACCES. */
int http_denied(const struct http *http, struct mmapd_error *err);

#define RETRIES_UNLIMITED UINT64_MAX

/*
 * If @result is -EAGAIN and fewer than @limit retries were counted in *@retries, says why, waits
 * longer each time or as long as the last reply asked, and returns true.
 */
bool http_retry(const struct http *http, int result, uint64_t *retries, uint64_t limit,
		const struct mmapd_error *err);
