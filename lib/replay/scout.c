#include "replay/scout.h"

void scout_done(struct scout *scout)
{
	held_files_done(&scout->files);
	log_reader_free(take_ptr(&scout->reader));
}

static int take_object(struct scout *scout, const struct event_object *event)
{
	struct file *file = event->file;

	if (!file || file->object)
		return 0;
	if (file_set_object(file, event->object) < 0)
		return -ENOMEM;
	return file->object ? held_files_add(&scout->files, file) : 0;
}

int scout_find_object(struct scout *scout, const char *dir, const struct replay *replay,
		      const struct file *file, struct mmapd_error *err)
{
	struct log_position epoch = log_reader_epoch(replay_reader(replay));
	bool is_new = !scout->reader;
	const struct event *event;

	if (!file || file->object || !file->id.version)
		return 0;
	int r = is_new ? log_reader_open(dir, file->pooled.pool, &scout->reader, err) : 0;
	if (r == 0 && (is_new || position_compare(log_reader_epoch(scout->reader), epoch) < 0))
		r = log_reader_seek(scout->reader, epoch, err);
	while (r >= 0 && !file->object &&
	       log_reader_reached(scout->reader).wall < replay_now(replay) + OBJECT_DELAY_MAX) {
		r = log_reader_next(scout->reader, &event, err);
		if (r == LOG_END)
			break;
		if (r == LOG_EVENT && event->type == EVENT_OBJECT &&
		    take_object(scout, &event->object) < 0)
			return error_no_memory(err);
	}
	return MIN(r, 0);
}
