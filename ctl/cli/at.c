#include "cli/at.h"

#include "base/format.h"
#include "cli/message.h"
#include "cli/options.h"
#include "replay/stamp.h"

/* If the stamp is that of a crash and a little early, the answer lacks what led to the crash. */
static void say_if_end_is_near(const char *dir, const struct moment *moment)
{
	struct selection soon = {
		.pid = moment->id.text,
		.exact_since = moment->time,
		.exact_until = instant_by(&moment->time, moment->time.monotonic + STAMP_DRIFT_MAX)
	};
	struct found_process found;

	soon.since = soon.exact_since.wall;
	soon.until = soon.exact_until.wall;
	if (process_find(dir, &soon, &found, NULL) == 0 && found.ended)
		say("the process ended %s after that stamp; for its "
		    "last moment leave out --at",
		    format_span(found.last.monotonic - moment->time.monotonic).text);
}

int open_moment(const struct invocation *invocation, struct moment *moment)
{
	const struct selection *selection = &invocation->selection;
	struct log_time at = { 0 };
	struct mmapd_error err;

	int status = option_instant(invocation, "at", &at);
	if (status)
		return status;
	int r = moment_open(moment, invocation->dir, selection, &at, &err);
	if (r == -EDOM)
		return usage_error(invocation, "--at lies outside --since and --until");
	if (r < 0)
		return fail(&err);
	if (at.monotonic && !moment->overshoot)
		say_if_end_is_near(invocation->dir, moment);
	if (moment->overshoot)
		say("the process ended %s before that stamp; taking its "
		    "last moment",
		    format_span(moment->overshoot).text);
	return 0;
}
