#include "cli/reading.h"

#include "cli/message.h"
#include "cli/symbols.h"

int reading_open(struct reading *reading, const char *dir, const struct selection *selection,
		 struct mmapd_error *err)
{
	int r = replay_open(dir, selection, &reading->replay, err);
	if (r < 0)
		return r;

	replay_set_progress(reading->replay, progress_show, "Reading");
	return symbols_open(dir, &reading->symbolizer, err);
}

void reading_done(struct reading *reading)
{
	symbolizer_free(reading->symbolizer);
	replay_free(reading->replay);
}
