#include "output/fields.h"
#include "answers/endings.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/escape.h"

struct formatted format_boot(const uint8_t *boot)
{
	struct formatted result;
	char *at = result.text;

	for (size_t i = 0; i < BOOT_ID_SIZE; i++) {
		if (i == 4 || i == 6 || i == 8 || i == 10)
			*at++ = '-';
		*at++ = "0123456789abcdef"[boot[i] >> 4];
		*at++ = "0123456789abcdef"[boot[i] & 15];
	}
	*at = 0;
	return result;
}

void output_instant(struct output *out, const struct log_time *time)
{
	output_time(out, "time", NULL, time->wall);
	output_count(out, "monotonic", NULL, time->monotonic);
	output_string(out, "boot", NULL, format_boot(time->boot).text);
}

void output_mapping(struct output *out, const struct mapping *mapping)
{
	struct file_id id = mapping->file ? mapping->file->id : (struct file_id){ 0 };
	char device[24] = "00:00";

	if (id.major || id.minor)
		snprintf(device, sizeof(device), "%02x:%02x", id.major, id.minor);
	output_address(out, "start", NULL, mapping->start);
	output_address(out, "end", NULL, mapping->end);
	output_string(out, "perms", NULL, perms_name(mapping->perms));
	output_address(out, "offset", NULL, mapping->offset);
	output_path(out, NULL, path_of(mapping->file));
	output_string(out, "device", NULL, device);
	output_count(out, "inode", NULL, id.inode);
	output_string(out, "kind", NULL, mapping_kind_name(mapping_kind(mapping)));
	output_string(out, "call", NULL, call_name(mapping->call));
	output_bool(out, "synthesized", NULL, mapping->synthesized);
}

static const char *unmaps_name(const struct recording *recording)
{
	return recording->unmaps == UNMAPS_TRACE ? "trace" : "poll";
}

void output_recording(struct output *out, const struct recording *recording)
{
	output_string(out, "host", NULL, recording->host);
	output_string(out, "kernel", NULL, recording->kernel);
	output_string(out, "machine", NULL, recording->machine);
	output_string(out, "version", NULL, recording->version);
	output_string(out, "target", NULL, recording->target);
	output_string(out, "unmaps", NULL, unmaps_name(recording));
	output_count(out, "frequency", NULL, recording->frequency);
	output_count(out, "faults", NULL, recording->fault_period);
	output_count(out, "map_stacks", NULL, recording->map_stacks_size);
	output_bool(out, "no_data", NULL, recording->no_data);
}

void put_recording_options(struct buffer *line, const struct recording *recording)
{
	buffer_printf(line, "--unmaps=%s --frequency=%" PRIu32 " ", unmaps_name(recording),
		      recording->frequency);
	if (recording->fault_period)
		buffer_printf(line, "--faults=%" PRIu64 " ", recording->fault_period);
	if (recording->map_stacks_size > 1)
		buffer_printf(line, "--map-stacks=%s ",
			      format_size(recording->map_stacks_size).text);
	else if (recording->map_stacks_size)
		buffer_puts(line, "--map-stacks ");
	if (recording->no_data)
		buffer_puts(line, "--no-data ");
	buffer_put_escaped(line, recording->target, strlen(recording->target));
}

void output_summary(struct output *out, const struct log_summary *summary)
{
	output_size(out, "bytes", NULL, summary->bytes);
	output_size(out, "store_bytes", NULL, summary->store_bytes);
	output_count(out, "segments", NULL, summary->segments);
	output_count(out, "events", NULL, summary->events);
	output_count(out, "gaps", NULL, summary->gaps);
	output_count(out, "lost", NULL, summary->lost);
	output_count(out, "damaged", NULL, summary->damaged);
	output_bool(out, "sealed", NULL, !summary->open_ended);
}

void output_exit_status(struct output *out, const char *title, const struct event_exit *exit)
{
	int code = exit_code_of(exit);
	unsigned signal = fatal_signal_of(exit);

	if (code >= 0)
		output_count(out, "exit_code", NULL, (uint64_t)code);
	else
		output_null(out, "exit_code", NULL);
	output_string(out, "signal", NULL, signal ? signal_name(signal).text : NULL);
	if (code >= 0)
		output_cell(out, title, "exit %d", code);
	else
		output_cell(out, title, "%s", signal ? signal_name(signal).text : "-");
}

void output_resident(struct output *out, const struct event_usage *usage, bool has_parts)
{
	const struct {
		const char *key, *title;
		uint64_t bytes;
	} parts[] = {
		{ "resident_anon_bytes", "RSS-ANON", usage_anonymous_bytes(usage) },
		{ "resident_file_bytes", "RSS-FILE", usage->file_bytes },
		{ "resident_shared_bytes", "RSS-SHMEM", usage->shared_bytes },
		{ "swap_bytes", "SWAP", usage->swap_bytes },
	};

	output_optional_size(out, "resident_bytes", "RESIDENT", usage->resident_bytes);
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		const char *title = has_parts ? parts[i].title : NULL;

		if (usage->resident_bytes && usage->peak_bytes)
			output_size(out, parts[i].key, title, parts[i].bytes);
		else
			output_optional_size(out, parts[i].key, title, 0);
	}
	output_optional_size(out, "peak_resident_bytes", NULL, usage->peak_bytes);
}

void output_signal_origin(struct output *out, const struct event_signal *signal)
{
	output_string(out, "fault_signal", NULL,
		      signal->fault_number ? signal_name(signal->fault_number).text : NULL);
	if (signal->has_address)
		output_address(out, "address", NULL, signal->address);
	else
		output_null(out, "address", NULL);
	if (signal->sender_pid)
		output_count(out, "sender_pid", NULL, signal->sender_pid);
	else
		output_null(out, "sender_pid", NULL);
}
