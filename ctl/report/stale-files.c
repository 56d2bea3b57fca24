#include "report/stale-files.h"

#include <string.h>

#include "replay/cgroup.h"

#define STALE_MAX 100000

static int take_lifetime(void *context, const struct lifetime *lifetime)
{
	struct stale_files *files = context;
	struct report *report = files->report;
	uint64_t replaced = replaced_at(&files->entities->prescan->replaced, lifetime);

	/* Those that are over must leave room for those that still run, which come last. */
	if (!replaced || report->stale.n >= (lifetime->until ? STALE_MAX / 2 : STALE_MAX))
		return 0;

	char hex[BUILD_ID_HEX_SIZE];
	struct slice unit = cgroup_unit(lifetime->cgroup);
	struct report_stale stale = {
		.entity = entity_of(files->entities, &lifetime->process, lifetime->comm),
		.path = report_keep(report, "%s", lifetime->file->path->bytes),
		.user = report_keep(report, "%s (%u)", lifetime->comm ? lifetime->comm->bytes : "?",
				    lifetime->pid),
		.since = lifetime->since,
		.until = lifetime->until,
		.replaced_at = replaced,
	};
	if (object_build_id_hex(lifetime->file->object, hex))
		stale.build_id = report_keep(report, "%s", hex);
	if (lifetime->pod.name)
		stale.unit = report_keep(report, "%s", lifetime->pod.name->bytes);
	else if (unit.size)
		stale.unit = report_keep(report, "%.*s", (int)unit.size, unit.bytes);
	return array_push(&report->stale, stale);
}

static bool has_replaced_file(const struct model *model)
{
	const struct process *process;

	IDMAP_FOREACH(&model->processes, process)
		SPACE_FOREACH(&process->memory->space, mapping)
			if (mapping->file && mapping->file->object &&
			    mapping->file->object->replaced_at)
				return true;
	return false;
}

/* Most logs have nothing stale, and are spared the work. */
int stale_files_take(struct stale_files *files, const struct replay *replay, enum replay_step step,
		     const struct event *event)
{
	if (!files->lifetimes && step == REPLAY_STATE &&
	    (files->entities->prescan->replaced.times.n > 0 ||
	     has_replaced_file(replay_model(replay)))) {
		files->lifetimes = lifetimes_new(take_lifetime, files);
		if (!files->lifetimes)
			return -ENOMEM;
	}
	return files->lifetimes ? lifetimes_take(files->lifetimes, replay, step, event) : 0;
}

static int compare_stale(const void *a, const void *b)
{
	const struct report_stale *x = a, *y = b;

	/* Less one, so that 0, for one that still runs, is the latest of all. */
	if (x->until != y->until)
		return x->until - 1 > y->until - 1 ? -1 : 1;
	int order = strcmp(x->path, y->path);
	return order ? order : strcmp(x->user, y->user);
}

int stale_files_finish(struct stale_files *files)
{
	if (files->lifetimes && (lifetimes_flush(files->lifetimes) < 0 ||
				 lifetimes_visit_open(files->lifetimes, take_lifetime, files) < 0))
		return -ENOMEM;
	array_sort(&files->report->stale, compare_stale);
	return 0;
}
