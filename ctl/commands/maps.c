#include "base/escape.h"
#include "cli/at.h"
#include "cli/message.h"
#include "output/fields.h"

/* The kernel pads a line to this width, and puts one more space before the name. */
#define NAME_COLUMN 72

static void put_name(struct buffer *line, const struct text *name, bool is_terminal)
{
	for (size_t at = 0; at < name->size;) {
		const char *start = name->bytes + at,
			   *newline = memchr(start, '\n', name->size - at);
		size_t size = newline ? (size_t)(newline - start) : name->size - at;

		if (is_terminal)
			buffer_put_escaped(line, start, size);
		else
			buffer_append(line, start, size);
		if (newline)
			buffer_puts(line, "\\012");
		at += size + 1;
	}
}

static void put_line(struct buffer *line, const struct mapping *mapping, bool is_terminal)
{
	const struct file *file = mapping->file;
	struct file_id id = file ? file->id : (struct file_id){ 0 };
	size_t start = line->size;

	buffer_put_hex(line, mapping->start, 8);
	buffer_put_byte(line, '-');
	buffer_put_hex(line, mapping->end, 8);
	buffer_printf(line, " %s %08jx %02x:%02x %ju ", perms_name(mapping->perms),
		      (uintmax_t)mapping->offset, id.major, id.minor, (uintmax_t)id.inode);
	if (file && file->path->size) {
		buffer_printf(line, "%*s ", (int)saturating_sub(NAME_COLUMN, line->size - start),
			      "");
		put_name(line, file->path, is_terminal);
	}
	buffer_put_byte(line, '\n');
}

static void output_line(struct output *out, const struct moment *moment,
			const struct mapping *mapping)
{
	output_instant(out, &moment->time);
	output_string(out, "type", NULL, event_type_name(EVENT_MAP));
	output_process(out, moment->process->pid, moment->id.text);
	output_count(out, "tid", NULL, mapping->tid);
	output_mapping(out, mapping);
	output_time(out, "mapped_at", NULL, replay_wall_time(moment->replay, mapping->born));
	output_bool(out, "mapped_at_exact", NULL, !mapping->synthesized && !mapping->uncertain);
	output_end_row(out, moment->certain);
}

static int run(const struct invocation *invocation)
{
	_cleanup_(output_done) struct output out = output_for(invocation);
	_cleanup_(moment_done) struct moment moment = { 0 };
	bool is_terminal = isatty(STDOUT_FILENO);
	struct mapping line = { 0 };

	int status = open_moment(invocation, &moment);
	if (status)
		return status;
	while (space_next_line(&moment.process->memory->space, line.end, &line) &&
	       output_flush_if_full(&out)) {
		if (out.json)
			output_line(&out, &moment, &line);
		else
			put_line(&out.pending, &line, is_terminal);
	}
	status = output_finish(&out);
	say_coverage(&moment.coverage, BASIS_MAPPINGS);
	return status;
}

const struct command command_maps = {
	.name = "maps",
	.arguments = "PID",
	.summary = "Show a process's mappings at any time, as /proc does",
	.details =
		"PID is a pid, a tid or a process id from the JSON. A number that was reused means\n"
		"its holder at --at, or else the latest.\n",
	.examples = "  mmapctl maps 4242\n"
		    "  mmapctl maps 4242 --at '2026-03-01 14:05:07.25'\n"
		    "  diff <(mmapctl maps 4242 --at -1h) <(mmapctl maps 4242)\n",
	.options = (const struct command_option[]){ AT_OPTION, { 0 } },
	.takes = TAKES_ALL | TAKES_PID_ARGUMENT,
	.run = run,
};
