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

/* What is recorded, and on which host. */
void output_recording(struct output *out, const struct recording *recording);

/* What is recorded, as the options of mmapd, escaped. */
void put_recording_options(struct buffer *line, const struct recording *recording);

/* The sizes and counts of a log. */
void output_summary(struct output *out, const struct log_summary *summary);
