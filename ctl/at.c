#include "at.h"

#include "base/format.h"
#include "message.h"

int open_moment(const struct invocation *invocation, struct moment *moment)
{
	const struct selection *selection = &invocation->selection;
	struct log_time at = { 0 };
	struct mmapd_error err;

	int status = option_instant(invocation, "at", &at);
	if (status)
		return status;
	if (at.wall &&
	    (at.wall < selection->since || (selection->until && at.wall > selection->until)))
		return wrong_call(invocation, "--at lies outside --since and --until");
	if (moment_open(moment, invocation->dir, selection, &at, &err) < 0)
		return fail(&err);
	if (moment->overshoot)
		say("the process ended %s before that stamp, whose clock drifts a little; taking its "
		    "last moment",
		    format_span(moment->overshoot).text);
	return 0;
}
