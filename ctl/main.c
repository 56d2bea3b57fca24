/* mmapctl: answers questions about a log that mmapd wrote. */
#include <locale.h>
#include <stdio.h>
#include <time.h>

#include "arguments.h"
#include "cli/message.h"

int main(int argc, char **argv)
{
	_cleanup_(invocation_done) struct invocation invocation = { 0 };

	/* For the widths of characters only: numbers and dates are the same everywhere. */
	setlocale(LC_CTYPE, "");
	tzset();

	int status = invocation_parse(&invocation, argc, argv);
	if (status == 0 && invocation.command)
		status = invocation.command->run(&invocation);
	progress_clear();

	errno = 0;
	if ((fflush(stdout) != 0 || ferror(stdout)) && status != STATUS_FAILED)
		return fail_to_write(errno);
	return status;
}
