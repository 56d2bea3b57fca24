/* Groups of JSON keys that several commands have in common. */
#pragma once

#include "log/verify.h"
#include "output/output.h"

/* As /proc/sys/kernel/random/boot_id has it. */
struct formatted format_boot(const uint8_t *boot);

/* "time", "monotonic" and "boot". */
void output_instant(struct output *out, const struct log_time *time);

/* The keys of a map event, from "start" on. */
void output_mapping(struct output *out, const struct mapping *mapping);

/* "exit_code" and "signal"; in a table, one cell under @title. */
void output_exit_status(struct output *out, const char *title, const struct event_exit *exit);

/* "fault_signal", "address" and "sender_pid". */
void output_signal_origin(struct output *out, const struct event_signal *signal);

/* "resident_bytes", its parts, the swapped bytes and the peak. With @has_parts, a table has those
 * too. */
void output_resident(struct output *out, const struct event_usage *usage, bool has_parts);

/* What is recorded, and on which host. */
void output_recording(struct output *out, const struct recording *recording);

/* What is recorded, as the options of mmapd, escaped. */
void put_recording_options(struct buffer *line, const struct recording *recording);

/* The sizes and counts of a log. */
void output_summary(struct output *out, const struct log_summary *summary);
