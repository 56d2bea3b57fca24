#include "output/ending-text.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "base/escape.h"

/* A recursion through more functions than this is not folded. */
#define CYCLE_MAX 8

static void put_comm(struct buffer *text, const struct text *comm, bool escapes)
{
	if (comm && escapes)
		buffer_put_escaped(text, comm->bytes, comm->size);
	else
		buffer_puts(text, comm ? comm->bytes : "process");
}

static void put_sender(struct buffer *text, const struct ending *ending, bool escapes)
{
	const struct event_signal *signal = &ending->signal;

	buffer_puts(text, "sent by ");
	if (signal->sender_pid == ending->pid) {
		buffer_puts(text, "itself");
		return;
	}
	put_comm(text, signal->sender_comm, escapes);
	if (signal->sender_pid)
		buffer_printf(text, " (%" PRIu32 ")", signal->sender_pid);
	else
		buffer_puts(text, ", outside mmapd's PID namespace");
}

static void put_reason(struct buffer *text, const struct ending *ending, bool escapes)
{
	static const char *const reasons[REASON_COUNT] = {
		[REASON_UNKNOWN] = "for an unknown reason",
		[REASON_KERNEL] = "sent by the kernel",
		[REASON_FAULT] = "a fault",
		[REASON_NULL_POINTER] = "a null pointer",
		[REASON_STACK_OVERFLOW] = "a stack overflow",
		[REASON_TRUNCATED_FILE] = "a mapped file was truncated, or could not be read",
		[REASON_ABORT] = "it called abort",
		[REASON_HOST_OOM] = "the host was out of memory",
	};

	if (ending->signal.reason == REASON_SENT)
		put_sender(text, ending, escapes);
	else if (ending->signal.reason == REASON_CGROUP_OOM)
		buffer_printf(text, "out of memory, at its cgroup's limit of %s",
			      format_size(ending->limits.cgroup_bytes).text);
	else
		buffer_puts(text, reasons[ending->signal.reason]);
	if (ending->signal.reason == REASON_FAULT && ending->signal.has_address)
		buffer_printf(text, " at 0x%" PRIx64, ending->signal.address);
}

static void put_refusal(struct buffer *text, const struct event_refusal *refusal)
{
	buffer_printf(text, "%s of %s", call_name(refusal->call), format_size(refusal->bytes).text);
	if (refusal->limit == LIMIT_MAP_COUNT)
		buffer_printf(text, ", by vm.max_map_count of %" PRIu64, refusal->limit_value);
	else if (refusal->limit)
		buffer_printf(text, ", by %s of %s", limit_name(refusal->limit),
			      format_size(refusal->limit_value).text);
	else
		buffer_puts(text, ", for lack of memory or of addresses");
}

void put_ending_summary(struct buffer *cell, const struct ending *ending)
{
	if (ending->signal.number)
		put_reason(cell, ending, false);
	if (ending->n_refusals) {
		buffer_puts(cell, ending->signal.number ? "; refused " : "refused ");
		put_refusal(cell, &ending->refusals[0].refusal);
	}
}

static void put_death(struct buffer *text, const struct ending *ending, const char *when)
{
	unsigned signal = fatal_signal_of(&ending->exit);
	bool has_crashed = ending->tid && ending->signal.reason != REASON_SENT;

	if (ending->cause == CAUSE_OOM)
		buffer_printf(text, " was killed by the OOM killer at %s: ", when);
	else
		buffer_printf(text, " %s %s at %s%s",
			      has_crashed ? "crashed with" : "was killed by",
			      signal_name(signal).text, when, ending->signal.number ? ": " : "");
	if (ending->signal.number)
		put_reason(text, ending, true);
	buffer_puts(text, WCOREDUMP(ending->exit.status) ? ". It dumped core.\n" : ".\n");
	if (!ending->signal.number)
		buffer_printf(
			text,
			"Where the signal came from is unknown%s: that takes BPF, and no gap.\n",
			signal == SIGKILL ? ", and so is whether memory ran out"
					  : ", and so is the stack");
}

static void put_pod(struct buffer *text, const struct pod *pod)
{
	const struct text *const names[] = { pod->namespace_name, pod->name, pod->container };
	static const char *const labels[] = { "pod       ", "/", ", container " };

	if (!names[0])
		return;
	for (size_t i = 0; i < ARRAY_SIZE(names) && names[i]; i++) {
		buffer_puts(text, labels[i]);
		buffer_put_escaped(text, names[i]->bytes, names[i]->size);
	}
	buffer_put_byte(text, '\n');
}

void put_ending_headline(struct buffer *text, const struct ending *ending)
{
	struct formatted when = format_local_time(ending->time.wall, 3);

	put_comm(text, ending->comm, true);
	buffer_printf(text, " (%" PRIu32 ")", ending->pid);
	if (ending->cause == CAUSE_EXIT) {
		buffer_printf(text, " exited with code %d at %s.\n", exit_code_of(&ending->exit),
			      when.text);
	} else if (ending->cause == CAUSE_ALIVE) {
		buffer_printf(text, " is alive at %s, where the log or window ends.\n", when.text);
	} else if (ending->cause != CAUSE_UNKNOWN) {
		put_death(text, ending, when.text);
	} else if (ending->exit.kind == EXIT_SEEN) {
		buffer_printf(
			text,
			" ended at %s. How is unknown: that takes BPF, unless it is mmapd's COMMAND.\n",
			when.text);
	} else {
		buffer_printf(text, " was %s at %s. How it ended is unknown.\n",
			      ending->exit.kind == EXIT_MISSED ? "found to be gone"
							       : "no longer watched",
			      when.text);
	}
	if (ending->signal.number && !ending->exit.has_status) {
		buffer_printf(text, "signal    %s at %s: ", signal_name(ending->signal.number).text,
			      format_local_time(ending->signalled_at.wall, 3).text);
		put_reason(text, ending, true);
		buffer_put_byte(text, '\n');
	}
	if (ending->signal.fault_number && ending->signal.fault_number != ending->signal.number)
		buffer_printf(text, "signal    %s came first, and its handler raised %s\n",
			      signal_name(ending->signal.fault_number).text,
			      signal_name(ending->signal.number).text);
	put_pod(text, &ending->pod);
	if (ending->tid) {
		buffer_printf(text, "thread    %" PRIu32 " ", ending->tid);
		put_comm(text, ending->thread_comm ?: ending->comm, true);
		buffer_put_byte(text, '\n');
	}
}

void put_ending_memory(struct buffer *text, const struct ending *ending)
{
	const struct event_usage *usage = &ending->usage;

	if (!usage->peak_bytes)
		return;
	buffer_printf(text, "resident  peak %s%s", ending_peak(ending) ? "" : "at least ",
		      format_size(usage->peak_bytes).text);
	if (ending->cause == CAUSE_OOM)
		buffer_printf(text, "; then %s anonymous, %s shared, %s of files and %s swapped",
			      format_size(usage_anonymous_bytes(usage)).text,
			      format_size(usage->shared_bytes).text,
			      format_size(usage->file_bytes).text,
			      format_size(usage->swap_bytes).text);
	buffer_put_byte(text, '\n');
	if (ending->signal.reason == REASON_CGROUP_OOM &&
	    ending->limits.others_bytes > ending->limits.cgroup_bytes / 10)
		buffer_printf(text,
			      "others    %s of the cgroup's memory was not this process's own\n",
			      format_size(ending->limits.others_bytes).text);
}

void put_ending_refusals(struct buffer *text, const struct ending *ending,
			 const struct profile *names)
{
	const char *functions[STACK_DEPTH_MAX + 1];

	for (size_t i = MIN(ending->n_refusals, ENDING_REFUSALS_MAX); i-- > 0;) {
		buffer_puts(text, "refused   ");
		put_refusal(text, &ending->refusals[i].refusal);
		buffer_printf(text, ", at %s in thread %" PRIu32 "\n",
			      format_local_time(ending->refusals[i].wall, 3).text,
			      ending->refusals[i].tid);
	}
	put_stack_lines(text, "asked by", functions,
			profile_stack_names(names, ending->refusal_stack, functions));
}

/* How often the first @length functions come again right after. */
static size_t count_repeats(const char *const *functions, size_t depth, size_t length)
{
	size_t same = 0;

	while (length + same < depth && strcmp(functions[same], functions[length + same]) == 0)
		same++;
	return same / length;
}

void put_stack_lines(struct buffer *text, const char *label, const char *const *functions,
		     size_t depth)
{
	for (size_t at = 0; at < depth;) {
		size_t length = 1, repeats = 0;

		while (length <= CYCLE_MAX &&
		       (repeats = count_repeats(functions + at, depth - at, length)) < 3)
			length++;
		if (length > CYCLE_MAX) {
			length = 1;
			repeats = 0;
		}
		for (size_t i = at; i < at + length; i++) {
			buffer_printf(text, "%-10s", i == 0 ? label : "");
			buffer_put_escaped(text, functions[i], strlen(functions[i]));
			buffer_put_byte(text, '\n');
		}
		if (repeats && length == 1)
			buffer_printf(text, "%-10s... %zu more times\n", "", repeats);
		else if (repeats)
			buffer_printf(text, "%-10s... these %zu, %zu more times\n", "", length,
				      repeats);
		at += length * (repeats + 1);
	}
}
