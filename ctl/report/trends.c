#include "report/trends.h"

/* Less than this within the time of measuring is noise. */
#define RISE_MIN MIB

int trends_take(struct memory_trends *trends, const struct replay *replay,
		const struct process *process, const struct event *event)
{
	uint64_t now = replay_instant(replay)->monotonic;

	if (event && event->type == EVENT_EXEC)
		memory_trends_done(trends);
	if ((!event || event->type == EVENT_USAGE) &&
	    memory_trends_add_usage(trends, process, now) < 0)
		return -ENOMEM;
	return trends->resident.points.n ? memory_trends_add_mappings(trends, process, now) : 0;
}

void trends_describe(struct report *report, uint32_t entity, const struct memory_trends *trends,
		     const struct replay *replay, const struct process *process, bool has_died)
{
	struct memory_rates rates =
		memory_trends_rates(trends, replay_instant(replay)->monotonic, has_died);
	struct outlook outlook = outlook_of(process, replay_model(replay)->recording.max_map_count,
					    has_died ? &(struct memory_rates){ 0 } : &rates);

	if (rates.resident * (double)rates.resident_span / SECOND >= RISE_MIN)
		REPORT_ADD(report, trends,
			   (struct report_trend){ entity, rates.resident, rates.resident_span,
						  process->usage.resident_bytes,
						  *outlook_nearest(&outlook) });
}
