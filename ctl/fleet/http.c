#include "fleet/http.h"

#include <ctype.h>
#include <curl/curl.h>
#include <fcntl.h>
#include <string.h>
#include <sys/random.h>

#include "base/clock.h"
#include "base/format.h"
#include "base/io.h"
#include "cli/message.h"
#include "cli/options.h"

#define CREDENTIALS_SIZE_MAX (16 * KIB)
#define TENANT_SIZE_MAX 150
#define REPLY_LINE_MAX 400
#define TIMEOUT_DEFAULT (5 * MINUTE)
#define CONNECT_TIMEOUT (15 * SECOND)
#define RETRY_FIRST (500 * MSEC)
#define RETRY_LONGEST (5 * MINUTE)

_Static_assert(sizeof(((struct http *)0)->curl_error) >= CURL_ERROR_SIZE, "too small for libcurl");

DEFINE_CLEANUP(CURLU *, curl_url_cleanup)
DEFINE_CLEANUP(struct curl_slist *, curl_slist_free_all)

static bool url_has(CURLU *url, CURLUPart part)
{
	char *text = NULL;
	bool has = curl_url_get(url, part, &text, 0) == CURLUE_OK;

	curl_free(text);
	return has;
}

/* A URL that is refused is not repeated, since it may hold a password. */
static int set_url(struct http *http, const struct invocation *invocation, const char *text)
{
	_cleanup_(curl_url_cleanupp) CURLU *url = curl_url();

	text += strspn(text, " \t");
	size_t size = strlen(text);
	while (size > 0 && (text[size - 1] == '/' || isspace((unsigned char)text[size - 1])))
		size--;
	http->url = strndup(text, size);
	if (!url || !http->url)
		return fail_no_memory();

	if ((strncasecmp(text, "http://", 7) != 0 && strncasecmp(text, "https://", 8) != 0) ||
	    curl_url_set(url, CURLUPART_URL, http->url, 0) != CURLUE_OK)
		return usage_error(
			invocation,
			"the server's URL must look like http://HOST:PORT or https://HOST:PORT");
	if (url_has(url, CURLUPART_USER) || url_has(url, CURLUPART_PASSWORD))
		return usage_error(
			invocation,
			"every user can read a password in a URL; put USER:PASSWORD in a file and give --credentials FILE");
	if (strpbrk(http->url, "?#"))
		return usage_error(
			invocation,
			"the server's URL takes no parameters; give a password with --credentials FILE");
	return 0;
}

/* The one line of @text that is neither empty nor a comment, trimmed; else NULL. */
static char *only_line(char *text)
{
	char *found = NULL, *rest;

	if (strncmp(text, "\xef\xbb\xbf", 3) == 0)
		text += 3;
	for (char *line = strtok_r(text, "\r\n", &rest); line;
	     line = strtok_r(NULL, "\r\n", &rest)) {
		line += strspn(line, " \t");
		if (*line == '\0' || *line == '#')
			continue;
		if (found)
			return NULL;
		found = line;
		for (char *end = strchr(line, '\0'); end[-1] == ' ' || end[-1] == '\t'; end--)
			end[-1] = '\0';
	}
	return found;
}

static int set_credentials(struct http *http, const char *path)
{
	_cleanup_(buffer_done) struct buffer file = { 0 };

	int r = read_file_at(AT_FDCWD, path, CREDENTIALS_SIZE_MAX, &file);
	if (r < 0) {
		say("cannot read the credentials in %s: %s", path, strerror(-r));
		return STATUS_FAILED;
	}
	if (!buffer_string(&file))
		return fail_no_memory();

	char *line = memchr(file.data, '\0', file.size) ? NULL : only_line((char *)file.data);
	char *colon = line ? strchr(line, ':') : NULL;

	if (line && strncasecmp(line, "Bearer ", 7) == 0) {
		curl_easy_setopt(http->curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
		curl_easy_setopt(http->curl, CURLOPT_XOAUTH2_BEARER,
				 line + 7 + strspn(line + 7, " "));
	} else if (colon) {
		*colon = '\0';
		curl_easy_setopt(http->curl, CURLOPT_USERNAME, line);
		curl_easy_setopt(http->curl, CURLOPT_PASSWORD, colon + 1);
	} else {
		say("%s must hold one line of UTF-8: USER:PASSWORD, or Bearer TOKEN", path);
		return STATUS_FAILED;
	}
	http->has_credentials = true;
	return 0;
}

static bool is_tenant(const char *name)
{
	size_t size = 0;

	while (isalnum((unsigned char)name[size]) || (name[size] && strchr("_-.", name[size])))
		size++;
	return size > 0 && size <= TENANT_SIZE_MAX && name[size] == '\0';
}

static size_t take_reply(char *data, size_t size, size_t n, void *context)
{
	struct buffer *reply = context;

	if (size * n > HTTP_REPLY_MAX - reply->size)
		return 0;
	buffer_append(reply, data, size * n);
	return reply->failed ? 0 : size * n;
}

int http_open(struct http *http, const struct invocation *invocation, const char *url)
{
	const char *credentials = option_value(invocation, "credentials");
	const char *ca_file = option_value(invocation, "ca-file");
	uint64_t timeout = TIMEOUT_DEFAULT;

	int status = set_url(http, invocation, url);
	if (!status)
		status = option_span(invocation, "timeout", &timeout);
	if (status)
		return status;

	http->tenant = option_value(invocation, "tenant");
	if (http->tenant && !is_tenant(http->tenant))
		return usage_error(invocation, "--tenant takes up to %d letters, digits and _ - .",
				   TENANT_SIZE_MAX);
	if (ca_file && access(ca_file, R_OK) < 0) {
		say("cannot read the certificates in %s: %s", ca_file, strerror(errno));
		return STATUS_FAILED;
	}

	http->curl = curl_easy_init();
	if (!http->curl)
		return fail_no_memory();
	curl_easy_setopt(http->curl, CURLOPT_USERAGENT, "mmapctl/" MMAPD_VERSION);
	curl_easy_setopt(http->curl, CURLOPT_ERRORBUFFER, http->curl_error);
	curl_easy_setopt(http->curl, CURLOPT_WRITEFUNCTION, take_reply);
	curl_easy_setopt(http->curl, CURLOPT_WRITEDATA, &http->reply);
	curl_easy_setopt(http->curl, CURLOPT_TIMEOUT_MS, (long)CLAMP(timeout / MSEC, 1, INT32_MAX));
	curl_easy_setopt(http->curl, CURLOPT_CONNECTTIMEOUT_MS, (long)(CONNECT_TIMEOUT / MSEC));
	if (ca_file) {
		curl_easy_setopt(http->curl, CURLOPT_CAINFO, ca_file);
		curl_easy_setopt(http->curl, CURLOPT_CAPATH, NULL);
	}
	return credentials ? set_credentials(http, credentials) : 0;
}

void http_done(struct http *http)
{
	if (http->curl)
		curl_easy_cleanup(http->curl);
	free(http->url);
	buffer_done(&http->reply);
	*http = (struct http){ 0 };
}

static int describe_failure(const struct http *http, CURLcode code, struct mmapd_error *err)
{
	const char *why = http->curl_error[0] ? http->curl_error : curl_easy_strerror(code);

	if (code == CURLE_OUT_OF_MEMORY || http->reply.failed)
		return error_no_memory(err);

	switch (code) {
	case CURLE_PEER_FAILED_VERIFICATION:
	case CURLE_SSL_CACERT_BADFILE:
		return error_set(
			err, EKEYREJECTED,
			"cannot trust the certificate of %s: %s; --ca-file must hold its issuer's, and the URL a name that it has",
			http->url, why);
	case CURLE_WRITE_ERROR:
		return error_set(err, EFBIG, "the answer of %s is larger than %s; ask for less",
				 http->url, format_size(HTTP_REPLY_MAX).text);
	case CURLE_SSL_CONNECT_ERROR:
	case CURLE_COULDNT_RESOLVE_PROXY:
	case CURLE_COULDNT_RESOLVE_HOST:
	case CURLE_COULDNT_CONNECT:
	case CURLE_OPERATION_TIMEDOUT:
	case CURLE_SEND_ERROR:
	case CURLE_RECV_ERROR:
	case CURLE_GOT_NOTHING:
	case CURLE_PARTIAL_FILE:
	case CURLE_HTTP2:
	case CURLE_HTTP2_STREAM:
		return error_set(err, EAGAIN, "cannot reach %s: %s", http->url, why);
	default:
		return error_set(err, EPROTO, "cannot talk to %s: %s; check the URL", http->url,
				 why);
	}
}

static bool add_header(struct curl_slist **headers, const char *header)
{
	struct curl_slist *longer = curl_slist_append(*headers, header);

	if (longer)
		*headers = longer;
	return longer != NULL;
}

int http_post(struct http *http, const char *path, const char *header, const struct buffer *body,
	      struct mmapd_error *err)
{
	_cleanup_(curl_slist_free_allp) struct curl_slist *headers = NULL;
	_cleanup_(buffer_done) struct buffer url = { 0 }, tenant = { 0 };

	buffer_printf(&url, "%s%s", http->url, path);
	/* Without a value, libcurl leaves a header out. */
	buffer_printf(&tenant, "X-Scope-OrgID:%s%s", http->tenant ? " " : "", http->tenant ?: "");
	if (body->failed || !buffer_string(&url) || !buffer_string(&tenant) ||
	    !add_header(&headers, "Expect:") || !add_header(&headers, buffer_string(&tenant)) ||
	    (header && !add_header(&headers, header)))
		return error_no_memory(err);

	http->status = 0;
	http->reply.size = 0;
	http->curl_error[0] = '\0';
	curl_easy_setopt(http->curl, CURLOPT_URL, buffer_string(&url));
	curl_easy_setopt(http->curl, CURLOPT_HTTPHEADER, headers);
	curl_easy_setopt(http->curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body->size);
	curl_easy_setopt(http->curl, CURLOPT_POSTFIELDS, body->data);

	CURLcode code = curl_easy_perform(http->curl);
	curl_easy_setopt(http->curl, CURLOPT_HTTPHEADER, NULL);
	if (code != CURLE_OK)
		return describe_failure(http, code, err);
	curl_easy_getinfo(http->curl, CURLINFO_RESPONSE_CODE, &http->status);
	return 0;
}

const char *http_reply_line(struct http *http)
{
	struct buffer *reply = &http->reply;
	size_t size = 0;

	for (size_t i = 0; i < reply->size && size < REPLY_LINE_MAX; i++)
		if (!isspace(reply->data[i]))
			reply->data[size++] = reply->data[i];
		else if (i + 1 < reply->size && !isspace(reply->data[i + 1]))
			reply->data[size++] = ' ';
	reply->size = size;
	return buffer_string(&http->reply) ?: "";
}

bool http_is_busy(const struct http *http)
{
	return http->status == 408 || http->status == 429 || http->status >= 500;
}

int http_denied(const struct http *http, struct mmapd_error *err)
{
	if (http->has_credentials)
		return error_set(
			err, EACCES,
			"%s refuses these credentials; check the file given as --credentials",
			http->url);
	return error_set(
		err, EACCES,
		"%s wants credentials; put USER:PASSWORD in a file and give --credentials FILE",
		http->url);
}

bool http_retry(const struct http *http, int result, uint64_t *retries, uint64_t limit,
		const struct mmapd_error *err)
{
	curl_off_t asked = 0;
	uint64_t chance = 0;

	if (result != -EAGAIN || *retries >= limit)
		return false;

	curl_easy_getinfo(http->curl, CURLINFO_RETRY_AFTER, &asked);

	uint64_t pause = MAX(RETRY_FIRST << MIN(*retries, 16),
			     (uint64_t)CLAMP(asked, 0, INT32_MAX) * SECOND);
	pause = MIN(pause, RETRY_LONGEST * 4 / 5);
	/* The jitter keeps a fleet from coming back all at once. */
	if (getrandom(&chance, sizeof(chance), GRND_NONBLOCK) == sizeof(chance))
		pause += chance % (pause / 4 + 1);

	say("%s; trying again in %s", err->message, format_span(pause).text);
	struct timespec time = timespec_from_ns(pause);
	nanosleep(&time, NULL);
	++*retries;
	return true;
}
