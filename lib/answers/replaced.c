#include "answers/replaced.h"

#include "base/hashset.h"

/* The device tells containers apart. The inode would also tell identical reinstalls apart. */
static uint64_t key_of(const struct file *file, const struct object *object)
{
	uint64_t device = (uint64_t)file->id.major << 32 | file->id.minor;

	return hash_bytes(object->hash, sizeof(object->hash),
			  hash_bytes(file->path->bytes, file->path->size, device));
}

int replaced_take(struct replaced *replaced, const struct event_object *event)
{
	if (!event->file)
		return 0;

	uint64_t key = key_of(event->file, event->object);
	if (event->object->replaced_at)
		return idmap_put_number(&replaced->times, key, event->object->replaced_at);
	idmap_remove(&replaced->times, key); /* An update that was rolled back is forgotten. */
	return 0;
}

int replaced_read(struct replaced *replaced, struct replay *replay, struct mmapd_error *err)
{
	const struct event *event;
	int r;

	replay_skip_mappings(replay);
	while ((r = replay_next(replay, &event, err)) > 0)
		if (r == REPLAY_EVENT && event->type == EVENT_OBJECT &&
		    replaced_take(replaced, &event->object) < 0)
			return error_no_memory(err);
	return r;
}

int replaced_learn(struct replaced *replaced, const char *dir, uint64_t since,
		   struct mmapd_error *err)
{
	_cleanup_(replay_freep) struct replay *replay = NULL;

	int r = replay_open(dir, &(struct selection){ .since = since }, &replay, err);
	return r < 0 ? r : replaced_read(replaced, replay, err);
}

uint64_t replaced_at(const struct replaced *replaced, const struct lifetime *lifetime)
{
	const struct file *file = lifetime->file;

	if (!file->object || file->object->replaced_at)
		return file->object ? file->object->replaced_at : 0;

	uint64_t time = idmap_get_number(&replaced->times, key_of(file, file->object));
	return time > lifetime->since ? time : 0;
}

void replaced_done(struct replaced *replaced)
{
	idmap_done(&replaced->times);
}
