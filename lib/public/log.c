#include "public/convert.h"

static int read_span(const char *dir, struct mmapd_time *ret_since, struct mmapd_time *ret_until,
		     struct mmapd_error *err)
{
	_cleanup_(replay_freep) struct replay *replay = NULL;

	int r = replay_open(dir, &(struct selection){ 0 }, &replay, err);
	if (r < 0)
		return r;
	*ret_since = public_time(&replay_timeline(replay)->start);
	*ret_until = public_time(&replay_timeline(replay)->end);
	return 0;
}

int mmapd_log_open(const char *dir, struct mmapd_log **ret, struct mmapd_error *err)
{
	struct mmapd_time since, until;

	int r = read_span(dir, &since, &until, err);
	if (r < 0)
		return r;
	_cleanup_free_ char *path = realpath(dir, NULL);
	if (!path)
		return error_set(err, errno, "cannot resolve %s: %m", dir);
	struct mmapd_log *log = malloc(sizeof(*log));
	if (!log)
		return error_no_memory(err);
	log->dir = take_ptr(&path);
	*ret = log;
	return 0;
}

void mmapd_log_close(struct mmapd_log *log)
{
	if (log)
		free(log->dir);
	free(log);
}

int mmapd_log_span(const struct mmapd_log *log, struct mmapd_time *ret_since,
		   struct mmapd_time *ret_until, struct mmapd_error *err)
{
	return read_span(log->dir, ret_since, ret_until, err);
}
