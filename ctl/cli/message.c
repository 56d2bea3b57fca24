#include "cli/message.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/escape.h"
#include "base/format.h"

#define MESSAGE_SIZE_MAX 4096

static struct {
	uint64_t next_at; /* 0 before the first call. */
	bool on_screen;
} progress;

void progress_show(void *label, double fraction)
{
	static const char done[] = "##############################";
	const int width = sizeof(done) - 1;
	uint64_t now = clock_now();

	if (progress.next_at == 0)
		progress.next_at = isatty(STDERR_FILENO) ? now + 500 * MSEC : UINT64_MAX;
	if (now < progress.next_at)
		return;
	fraction = fraction > 0 ? MIN(fraction, 1) : 0;
	fprintf(stderr, "\r%s [%-*.*s] %3.0f%%", (const char *)label, width,
		(int)(fraction * width), done, fraction * 100);
	progress.next_at = now + 100 * MSEC;
	progress.on_screen = true;
}

void progress_clear(void)
{
	if (progress.on_screen)
		fputs("\r\033[K", stderr);
	progress.on_screen = false;
}

static _printf_(1, 0) void say_list(const char *format, va_list arguments)
{
	_cleanup_(buffer_done) struct buffer escaped = { 0 };
	char text[MESSAGE_SIZE_MAX];

	vsnprintf(text, sizeof(text), format, arguments);
	buffer_put_escaped(&escaped, text, strlen(text));
	const char *line = buffer_string(&escaped);
	progress_clear();
	fflush(stdout);
	fprintf(stderr, "mmapctl: %s\n", line ? line : "out of memory");
}

void say(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	say_list(format, arguments);
	va_end(arguments);
}

int fail(const struct mmapd_error *err)
{
	say("%s", err->message);
	if (err->code == ERANGE || err->code == ESRCH || err->code == ENOMSG)
		return STATUS_CANNOT_ANSWER;
	return STATUS_FAILED;
}

int fail_no_memory(void)
{
	say("out of memory");
	return STATUS_FAILED;
}

int fail_to_write(int code)
{
	say("cannot write to standard output%s%s", code ? ": " : "", code ? strerror(code) : "");
	return STATUS_FAILED;
}

int usage_error(const struct invocation *invocation, const char *format, ...)
{
	const struct command *command = invocation->command;
	va_list arguments;

	va_start(arguments, format);
	say_list(format, arguments);
	va_end(arguments);
	fprintf(stderr, "Try 'mmapctl %s%s--help'.\n", command ? command->name : "",
		command ? " " : "");
	return STATUS_USAGE_ERROR;
}

void say_if_limited(uint64_t rows, uint64_t limit, const char *what)
{
	if (rows > limit)
		say("%" PRIu64 " %s are left out; --limit 0 shows them", rows - limit, what);
}

static void say_gaps(const struct gap_totals *gaps, const char *of_what)
{
	_cleanup_(buffer_done) struct buffer causes = { 0 };

	if (gaps->count == 0)
		return;
	for (unsigned cause = 0; cause <= GAP_CAUSE_COUNT; cause++)
		if (gaps->causes & 1U << cause)
			buffer_printf(&causes, "%s%s", causes.size ? ", " : "",
				      gap_cause_name(cause));
	if (gaps->lost)
		buffer_printf(&causes, "; %" PRIu64 " records lost", gaps->lost);

	const char *details = buffer_string(&causes);
	say("uncertain: %" PRIu64 " %s%s (%s) between %s and %s%s", gaps->count,
	    gaps->count == 1 ? "gap" : "gaps", of_what, details ? details : "?",
	    format_local_time(gaps->since, 3).text, format_local_time(gaps->until, 3).text,
	    gaps->causes & 1U << GAP_DAMAGE ? "; 'mmapctl verify' shows the damage" : "");
}

static void say_if_log_stops(const struct gap_totals *gaps)
{
	if (gaps->causes & 1U << GAP_LOG_END)
		say("the log stops early: mmapd was killed, is stalled, or cannot write; check "
		    "its messages and the disk");
}

static void say_polled(const struct coverage *coverage)
{
	if (coverage->poll_delay)
		say("uncertain: unmaps were found by polling, so a mapping may show for up to %s "
		    "after it was removed; mmapd --unmaps=trace is exact",
		    format_span(coverage->poll_delay).text);
	else
		say("uncertain: unmaps were found by polling, so a mapping shows until the next "
		    "poll after it was removed; mmapd --unmaps=trace is exact");
}

static void say_if_clock_stepped(const struct coverage *coverage)
{
	if (coverage->repeated_time)
		say("the clock was set back, and showed %s more than once; taking the first time. "
		    "[SECONDS] with nine decimals, from the 'monotonic' of events, is unambiguous",
		    format_local_time(coverage->repeated_time, 3).text);
	if (coverage->skipped_time)
		say("the clock never showed %s: it was set forward, or the host slept; taking the "
		    "moment of that step",
		    format_local_time(coverage->skipped_time, 3).text);
}

bool say_coverage(const struct coverage *coverage, enum basis basis)
{
	say_if_clock_stepped(coverage);
	say_gaps(&coverage->mapping_gaps, "");
	say_if_log_stops(&coverage->mapping_gaps);
	if (basis & BASIS_SAMPLES)
		say_gaps(&coverage->sample_gaps, " in samples");
	if (!(basis & BASIS_MAPPINGS))
		return coverage_is_certain(coverage, basis);

	if (coverage->unsettled && coverage->mapping_gaps.count == 0)
		say("uncertain: there was no exact snapshot of the mappings since an earlier gap, "
		    "or since the recording began; see 'mmapctl events --type gap,snapshot'");
	if (coverage->missing_ever & RECORDED_UNMAPS)
		say_polled(coverage);
	if (coverage->missing_ever & RECORDED_DATA)
		say("mmapd ran with --no-data, so the log has executable mappings only");
	return coverage_is_certain(coverage, basis);
}

void say_if_partly_recorded(const struct coverage *coverage, unsigned what)
{
	if (coverage->recorded_ever & coverage->missing_ever & what)
		say("%s were recorded for only a part of this time (mmapd %s)", recorded_name(what),
		    recorded_option(what));
}

bool say_profile_doubts(const struct profile *profile)
{
	for (unsigned doubt = 1; doubt <= profile->doubts; doubt *= 2)
		if (profile->doubts & doubt)
			say("uncertain: %s", profile_doubt_text(profile, doubt));
	return !profile->doubts;
}

bool say_unread_runtimes(const struct profile *profile)
{
	_cleanup_(buffer_done) struct buffer text = { 0 };

	for (size_t i = 0; i < profile->unread.n; i++) {
		size_t start = text.size;

		if (unread_explain(&profile->unread, i, &text) && buffer_string(&text))
			say("%s", buffer_string(&text) + start);
	}
	return text.size > 0;
}
