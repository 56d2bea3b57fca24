#include <stdio.h>

#include "answers/filename.h"
#include "answers/replaced.h"
#include "cli/message.h"
#include "cli/objects-options.h"
#include "cli/options.h"
#include "output/output.h"
#include "symbols/symbolizer.h"

struct object_listing {
	struct output out;
	struct replay *replay;
	struct replay *preview; /* Has read to the end of the log, so it knows gaps told late. */
	struct replaced replaced;
	const char *name;
	char *resolved; /* @name without symbolic links, if it exists here. */
	bool only_stale, only_now, has_until;
	bool met_process;
	uint64_t limit, matches, unknown;
};

static void object_listing_done(struct object_listing *listing)
{
	output_done(&listing->out);
	replay_free(listing->replay);
	replay_free(listing->preview);
	replaced_done(&listing->replaced);
	free(listing->resolved);
}

static void print_row(struct output *out, const struct lifetime *lifetime, uint64_t replaced)
{
	const struct file *file = lifetime->file;
	char hex[BUILD_ID_HEX_SIZE], device[32];
	const char *build_id = object_build_id_hex(file->object, hex);

	output_process(out, lifetime->pid, lifetime->process.text);
	output_text(out, "comm", "COMM", lifetime->comm);
	output_slice(out, "unit", "UNIT", cgroup_unit(lifetime->cgroup));
	output_slice(out, "container", NULL, cgroup_container(lifetime->cgroup));
	output_text(out, "namespace", NULL, lifetime->pod.namespace_name);
	output_text(out, "pod", NULL, lifetime->pod.name);
	output_string(out, "perms", "PERMS", perms_name(lifetime->perms));
	output_time(out, "mapped_at", "MAPPED", lifetime->since);
	output_time(out, "unmapped_at", "UNMAPPED", lifetime->until);
	output_bool(out, "stale", NULL, replaced);
	output_time(out, "replaced_at", "REPLACED", replaced);
	if (build_id && !out->json)
		hex[TABLE_BUILD_ID_DIGITS] = '\0';
	output_string(out, "build_id", "BUILD-ID", build_id);
	if (out->json) {
		snprintf(device, sizeof(device), "%02x:%02x", file->id.major, file->id.minor);
		output_string(out, "device", NULL, device);
	}
	output_count(out, "inode", "INODE", file->id.inode);
	output_path(out, "PATH", file->path);
}

static bool is_certain(const struct object_listing *listing, const struct lifetime *lifetime)
{
	const struct coverage *so_far = replay_coverage(listing->replay);

	return lifetime->certain && coverage_is_certain(so_far, BASIS_MAPPINGS) &&
	       !coverage_has_gap(replay_coverage(listing->preview), lifetime->pid,
				 MAX(lifetime->since, so_far->since),
				 lifetime->until ?: so_far->until);
}

static int take_lifetime(void *context, const struct lifetime *lifetime)
{
	struct object_listing *listing = context;
	const struct file *file = lifetime->file;

	listing->met_process = true;
	if (listing->only_now && lifetime->until)
		return 0;
	if (listing->name && !name_means_file(listing->name, file) &&
	    !(listing->resolved && name_means_file(listing->resolved, file)))
		return 0;

	/* For what is mapped at the end of the log, the recorder's own word is the last. */
	uint64_t replaced = lifetime->until || listing->has_until || lifetime_is_stale(lifetime)
				    ? replaced_at(&listing->replaced, lifetime)
				    : 0;
	if (file->id.version && !file->object)
		listing->unknown++;
	if (listing->only_stale && !replaced)
		return 0;
	if (++listing->matches > listing->limit)
		return 0;

	print_row(&listing->out, lifetime, replaced);
	output_end_row(&listing->out, is_certain(listing, lifetime));
	return 0;
}

static int list(struct object_listing *listing, struct mmapd_error *err)
{
	_cleanup_(lifetimes_freep) struct lifetimes *lifetimes =
		lifetimes_new(take_lifetime, listing);
	const struct event *event = NULL;
	int step;

	if (!lifetimes)
		return error_no_memory(err);
	replay_set_progress(listing->replay, progress_show, "Reading");
	do {
		step = replay_next(listing->replay, &event, err);
		if (step < 0)
			return step;
		if (lifetimes_take(lifetimes, listing->replay, step, event) < 0)
			return error_no_memory(err);
	} while (step != REPLAY_END && !listing->out.error);

	int r = listing->out.error ? 0 : replay_look_ahead(listing->replay, err);
	if (r < 0)
		return r;
	if (lifetimes_flush(lifetimes) < 0 ||
	    lifetimes_visit_open(lifetimes, take_lifetime, listing) < 0)
		return error_no_memory(err);
	return 0;
}

static int conclude(struct object_listing *listing)
{
	const struct coverage *coverage = replay_coverage(listing->replay);
	struct mmapd_error err;

	/* A file that is not code may have been mapped for all that this log knows. */
	if (listing->matches == 0 && !listing->only_stale &&
	    coverage_require(coverage, RECORDED_DATA, &err) < 0)
		return fail(&err);

	int status = output_finish(&listing->out);
	say_coverage(coverage, BASIS_MAPPINGS);
	if (listing->only_stale && listing->unknown)
		say("the recorder could not read the files of %ju mappings, so they may be stale too",
		    (uintmax_t)listing->unknown);
	say_if_limited(listing->matches, listing->limit, "further rows");
	if (listing->matches > 0)
		return status;

	if (listing->only_now)
		say("no process runs a replaced file at %s; --since also shows those that did",
		    format_local_time(coverage->until, 0).text);
	else if (listing->only_stale)
		say("no process ran a file in the window that has since been replaced");
	else
		say("no process had %s mapped in the window",
		    listing->name ? listing->name : "any file");
	return status;
}

static int run(const struct invocation *invocation)
{
	struct selection selection = invocation->selection;
	_cleanup_(object_listing_done) struct object_listing listing = {
		.out = output_for(invocation),
		.name = invocation->n_arguments ? invocation->arguments[0] : NULL,
		.only_stale = option_value(invocation, "stale"),
		.has_until = selection.until,
	};
	struct mmapd_error err;

	int status = option_limit(invocation, OBJECTS_TABLE_ROWS, &listing.limit);
	if (status != 0)
		return status;
	if (listing.name && !listing.name[0])
		return usage_error(invocation, "the path is empty");
	if (listing.name)
		listing.resolved = realpath(listing.name, NULL);
	listing.only_now = listing.only_stale && !selection.since;

	if (replay_open(invocation->dir, &selection, &listing.replay, &err) < 0)
		return fail(&err);
	if (listing.only_now) {
		selection.exact_since = replay_timeline(listing.replay)->end;
		selection.since = selection.exact_since.wall;
		if (selection.until && selection.until < selection.since) {
			selection.since = selection.until;
			selection.exact_since = selection.exact_until;
		}
		replay_free(take_ptr(&listing.replay));
		if (replay_open(invocation->dir, &selection, &listing.replay, &err) < 0)
			return fail(&err);
	}
	/* Rows are printed as they end, so what the log tells of them only later is read first. */
	struct selection onwards = { .since = selection.since };
	if (replay_open(invocation->dir, &onwards, &listing.preview, &err) < 0 ||
	    replaced_read(&listing.replaced, listing.preview, &err) < 0 || list(&listing, &err) < 0)
		return fail(&err);
	if (selection.pid && !listing.met_process &&
	    process_not_found(listing.replay, &selection, &err) < 0)
		return fail(&err);
	return conclude(&listing);
}

const struct command command_objects = {
	.name = "objects",
	.arguments = "[PATH|BUILD_ID]",
	.summary = "Show who mapped a file, when and how, and who runs a replaced one",
	.details =
		"PATH is a path, its last parts, or a shell pattern. A memfd is memfd:NAME; a SysV\n"
		"segment is sysv:ID, or its key as ipcs shows it. The start of a build id will do.\n",
	.examples = "  mmapctl objects --stale\n"
		    "  mmapctl objects --stale 'libssl.so*' --since yesterday\n"
		    "  mmapctl objects memfd:frames\n",
	.options = (const struct command_option[]){ OBJECTS_OPTIONS, { 0 } },
	.takes = TAKES_ALL,
	.max_arguments = 1,
	.run = run,
};
