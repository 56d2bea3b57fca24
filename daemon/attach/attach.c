#include "attach/attach.h"

#include <inttypes.h>
#include <stdio.h>

#include "attach/descendants.h"
#include "attach/hotplug.h"
#include "attach/pending-attach.h"
#include "attach/self-test.h"
#include "base/clock.h"
#include "util/say.h"

/* A round finds more only if one of the round before forked in the moment before its attach. */
#define FAMILY_ROUNDS_MAX 64

/* After the first time, a CPU that has no sentinel is left to attach_check_cpus(). */
static int open_on_cpus(struct attach *attach, uint32_t probes, bool is_first,
			struct mmapd_error *err)
{
	for (size_t i = 0; i < attach->rings.cpus.n; i++) {
		int r = is_first || attach->sentinels[i].fd >= 0
				? attach_open_on_cpu(attach, probes, i)
				: 0;
		char what[32];

		snprintf(what, sizeof(what), "CPU %d", attach->rings.cpus.items[i]);
		if (r < 0 && r != -ENODEV)
			return explain_refusal(r, what, err);
	}
	return 0;
}

static int open_on_targets(struct attach *attach, uint32_t probes, const pid_list *pids,
			   bool is_first, struct mmapd_error *err)
{
	int r = attach_watches_cpus(attach)
			? open_on_cpus(attach, probes, is_first && !attach->plan.hooks, err)
			: 0;
	if (r < 0 || !attach->plan.per_task)
		return r;

	probes &= attach->plan.probes;
	for (size_t i = 0; probes && i < pids->n; i++) {
		r = pending_attach_begin(attach, pids->items[i], probes, false);
		char what[32];

		snprintf(what, sizeof(what), "process %" PRIu32, pids->items[i]);
		if (r < 0 && (is_first || (r != -ESRCH && r != -EACCES)))
			return explain_refusal(r, what, err);
		if (r == -EACCES)
			pending_attach_end(attach, pids->items[i]);
	}
	return 0;
}

static int set_hooks(struct attach *attach, const struct plan *plan, struct mmapd_error *err)
{
	struct hook_plan hooks =
		plan_hooks(plan, attach->options->target, attach->rings.items[0].size,
			   attach->rings.items[1].size);
	int r = plan->hooks ? broker_set_hooks(attach->channel, &hooks) : 0;

	return r < 0 ? error_set(err, r, "cannot attach the BPF programs: %m") : 0;
}

/* If the programs fail their test, the plan is made again without them. */
static int start_hooks(struct attach *attach, const pid_list *pids, struct demand demand,
		       struct mmapd_error *err)
{
	struct hook_status *status = &attach->abilities.hooks;
	struct mmapd_error failure;
	struct source *source;

	int r = open_on_cpus(attach, PROBES_BPF, true, err);
	if (r < 0)
		return r;
	if (self_test(attach->channel, &attach->rings, &attach->sources, &failure) == 0) {
		for (size_t i = 0; r == 0 && i < pids->n; i++)
			r = broker_enrol(attach->channel, pids->items[i], true);
		if (r == 0)
			r = broker_describe_hooks(attach->channel, status);
		return r < 0 ? error_set(err, r, "cannot tell BPF whom to record: %m")
			     : set_hooks(attach, &attach->plan, err);
	}

	broker_set_hooks(attach->channel, &(struct hook_plan){ 0 });
	IDMAP_FOREACH(&attach->sources, source)
		source_close(attach, source);
	*status = (struct hook_status){ 0 };
	snprintf(status->why_none, sizeof(status->why_none), "%.255s", failure.message);
	return plan_make(&attach->abilities, attach->options, &attach->options->settings, demand,
			 NULL, &attach->plan, err);
}

static struct demand measure_demand(const struct attach *attach, const pid_list *pids)
{
	_cleanup_(buffer_done) struct buffer tids = { 0 };

	for (size_t i = 0; i < pids->n; i++)
		broker_list_tasks(attach->channel, pids->items[i], &tids);
	return (struct demand){
		.threads = tids.size / sizeof(uint32_t),
		.cpus = attach->rings.cpus.n,
		.descriptors = sources_max(attach),
	};
}

/* One that has gone meanwhile is left out, and so is one that the user may not watch. */
static int open_on_descendant(struct attach *attach, uint32_t pid)
{
	int r = attach->plan.hooks ? broker_enrol(attach->channel, pid, true) : 0;

	if (r == 0 && attach->plan.per_task)
		r = pending_attach_begin(attach, pid, attach->plan.probes, false);
	if (r == -EACCES || r == -EPERM)
		say_warning("not recording the descendant %" PRIu32 ": that takes root", pid);
	if (r != -EACCES && r != -EPERM && r != -ESRCH)
		return r ?: array_push(&attach->descendants, pid);
	pending_attach_end(attach, pid);
	return 0;
}

static int open_on_descendants(struct attach *attach, struct family *family,
			       struct mmapd_error *err)
{
	int r = 0;

	for (int round = 0; r == 0 && family->tasks.n > 0 && round < FAMILY_ROUNDS_MAX; round++) {
		for (size_t i = 0; r == 0 && i < family->newcomers.n; i++)
			r = open_on_descendant(attach, family->newcomers.items[i]);
		if (r == 0)
			r = family_look_again(family);
		if (family->newcomers.n == 0)
			break;
	}
	return r < 0 ? explain_refusal(r, "the descendants", err) : 0;
}

int attach_open(struct attach *attach, const struct options *options,
		struct broker_channel *channel, const pid_list *pids, struct mmapd_error *err)
{
	attach->options = options;
	attach->channel = channel;

	int r = abilities_find(channel, &attach->abilities, err);
	if (r == 0)
		r = rings_find_cpus(&attach->rings, channel, err);
	if (r < 0)
		return r;

	_cleanup_(family_done) struct family family = { .channel = channel };
	if (options->target == TARGET_PIDS && !options->no_children)
		r = family_start(&family, pids);
	if (r < 0)
		return error_set(err, r, "cannot look for the descendants: %m");

	struct demand demand = measure_demand(attach, pids);
	demand.threads += measure_demand(attach, &family.newcomers).threads;
	r = plan_make(&attach->abilities, options, &options->settings, demand, NULL, &attach->plan,
		      err);
	if (r == 0)
		r = rings_open(&attach->rings, channel, &attach->plan, options->buffer_size, err);
	if (r < 0)
		return r;

	attach->sentinels = calloc(attach->rings.cpus_max, sizeof(struct sentinel));
	if (!attach->sentinels)
		return error_no_memory(err);
	for (size_t i = 0; i < attach->rings.cpus_max; i++)
		attach->sentinels[i].fd = -1;
	if (attach->plan.hooks)
		r = start_hooks(attach, pids, demand, err);
	if (r == 0)
		r = open_on_targets(attach, plan_all_probes(&attach->plan), pids, true, err);
	if (r == 0)
		r = open_on_descendants(attach, &family, err);
	attach->cpus_checked_at = clock_now();
	if (options->target == TARGET_COMMAND) /* It was held. */
		pending_attaches_done(attach);
	return r;
}

void attach_done(struct attach *attach)
{
	struct source *source;

	IDMAP_FOREACH(&attach->sources, source)
		source_close(attach, source);
	for (size_t i = 0; attach->sentinels && i < attach->rings.cpus.n; i++)
		closep(&attach->sentinels[i].fd);
	free(attach->sentinels);
	free(attach->descendants.items);
	idmap_free_values(&attach->sources);
	pending_attaches_done(attach);
	rings_done(&attach->rings);
	*attach = (struct attach){ 0 };
}

int attach_extend(struct attach *attach, const struct settings *settings, const pid_list *pids,
		  struct plan *ret_former, struct mmapd_error *err)
{
	static const pid_list none;
	struct demand demand = measure_demand(attach, attach->plan.per_task ? pids : &none);
	struct plan former = attach->plan;
	struct source *source;

	int r = plan_make(&attach->abilities, attach->options, settings, demand, &former,
			  &attach->plan, err);
	if (r < 0)
		return r;

	struct plan both = attach->plan;
	both.hooks |= former.hooks;
	both.fault_period = both.fault_period ?: former.fault_period;

	attach->generation++;
	r = set_hooks(attach, &both, err);
	if (r == 0)
		r = open_on_targets(attach, plan_added_probes(&former, &attach->plan), pids, false,
				    err);
	if (r < 0) {
		set_hooks(attach, &former, NULL);
		IDMAP_FOREACH(&attach->sources, source)
			if (source->generation == attach->generation)
				source_close(attach, source);
		pending_attaches_undo(attach);
		attach->plan = former;
		return r;
	}
	*ret_former = former;
	return 0;
}

void attach_retire(struct attach *attach, const struct plan *former)
{
	uint32_t kept = PROBES_BPF | (plan_all_probes(&attach->plan) &
				      ~plan_added_probes(former, &attach->plan));
	struct source *source;

	set_hooks(attach, &attach->plan, NULL); /* Detaching fails only with the broker. */
	IDMAP_FOREACH(&attach->sources, source)
		if (source->generation != attach->generation && !(kept & PROBE_BIT(source->probe)))
			source_close(attach, source);
}
