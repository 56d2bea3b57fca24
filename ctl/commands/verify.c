#include <inttypes.h>

#include "base/escape.h"
#include "cli/message.h"
#include "output/fields.h"
#include "symbols/verify.h"

/* @damage is NULL for an entry of the store, which is sound or damaged as a whole. */
static void print_damage(struct output *out, const char *file, const struct log_damage *damage,
			 const char *reason)
{
	if (out->json) {
		output_string(out, "type", NULL, "damage");
		output_string(out, "file", NULL, file);
		if (damage) {
			output_address(out, "offset", NULL, damage->offset);
			output_size(out, "bytes", NULL, damage->size);
		} else {
			output_null(out, "offset", NULL);
			output_null(out, "bytes", NULL);
		}
		output_string(out, "reason", NULL, reason);
		output_end_row(out, true);
		return;
	}
	buffer_put_escaped(&out->pending, file, strlen(file));
	if (damage)
		buffer_printf(&out->pending, ": at byte %" PRIu64, damage->offset);
	if (damage && damage->size)
		buffer_printf(&out->pending, ", for %s", format_size(damage->size).text);
	buffer_puts(&out->pending, ": ");
	buffer_put_escaped(&out->pending, reason, strlen(reason));
	buffer_put_byte(&out->pending, '\n');
	output_flush(out);
}

static void take_log_damage(void *out, const struct log_damage *damage)
{
	print_damage(out, damage->file, damage, damage->reason);
}

static void take_store_damage(void *out, const char *path, const char *problem)
{
	print_damage(out, path, NULL, problem);
}

static void print_summary(struct output *out, const struct log_summary *log,
			  const struct store_summary *store)
{
	if (!out->json) {
		buffer_printf(&out->pending,
			      "%s: %" PRIu64 " events in %" PRIu64
			      " segment%s and %zu symbol table%s, %s in all\n",
			      log->damaged ? "Damaged" : "Sound", log->events, log->segments,
			      log->segments == 1 ? "" : "s", store->entries,
			      store->entries == 1 ? "" : "s", format_size(log->bytes).text);
		return;
	}
	output_string(out, "type", NULL, "summary");
	output_summary(out, log);
	output_count(out, "symbol_tables", NULL, store->entries);
	output_end_row(out, store->newer == 0);
}

static int run(const struct invocation *invocation)
{
	_cleanup_(output_done) struct output out = output_for(invocation);
	struct log_damage_sink sink = { take_log_damage, &out };
	struct store_summary store;
	struct log_summary log;
	struct mmapd_error err;

	if (log_verify(invocation->dir, sink, &log, &err) < 0 ||
	    store_verify(invocation->dir, take_store_damage, &out, &store, &err) < 0) {
		output_flush(&out);
		return fail(&err);
	}
	log.damaged += store.damaged;
	print_summary(&out, &log, &store);

	int status = output_finish(&out);
	if (store.newer)
		say("%zu symbol tables have a newer format, and were not checked; upgrade mmapctl",
		    store.newer);
	if (log.damaged == 0)
		return status;
	say("damage found in %" PRIu64 " place%s; the rest can still be read, and answers that the "
	    "damage touches say so",
	    log.damaged, log.damaged == 1 ? "" : "s");
	return STATUS_FAILED;
}

const struct command command_verify = {
	.name = "verify",
	.summary = "Check every byte of the segments and the symbol store",
	.details =
		"It lists each damaged place, changes nothing, and exits with 1 if there is any.\n",
	.examples = "  mmapctl verify\n"
		    "  mmapctl -D copied.data verify --json\n",
	.takes = TAKES_JSON,
	.run = run,
};
