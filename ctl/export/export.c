#include "export/export.h"

#include "cli/destination.h"
#include "cli/message.h"
#include "cli/options.h"
#include "export/formats.h"

int export_read_options(const struct invocation *invocation, bool offers_perf,
			struct export_options *ret)
{
	const char *const formats[] = { [EXPORT_FOLDED] = "folded",
					[EXPORT_PPROF] = "pprof",
					[EXPORT_PERF] = offers_perf ? "perf" : NULL,
					NULL };
	const char *path = option_value(invocation, "output");
	unsigned format = EXPORT_FOLDED;

	if (!option_value(invocation, "format"))
		return usage_error(invocation, "say which --format to write: %s",
				   offers_perf ? "folded, pprof or perf" : "folded or pprof");
	int status = option_choice(invocation, "format", formats, &format);
	if (status != 0)
		return status;
	if (format != EXPORT_FOLDED && destination_is_stdout(path) && isatty(STDOUT_FILENO))
		return usage_error(invocation, "the %s format is binary; name a file with -o",
				   formats[format]);
	*ret = (struct export_options){ format, path };
	return 0;
}

int export_profile(const struct profile *profile, const struct export_options *options)
{
	FILE *file = destination_open(options->path);
	if (!file)
		return STATUS_FAILED;

	progress_clear();
	int r = options->format == EXPORT_PPROF ? pprof_write(profile, file)
						: folded_write(profile, file);
	return destination_close(file, options->path, r);
}
