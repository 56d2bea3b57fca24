#include "snapshot/pod-logs.h"

#include <stdio.h>

/* The kubelet itself takes so much of an id to be enough. */
#define ID_SIZE_MIN 6

/* Removes the part after the last @separator from @text, with that, and returns the part. */
static struct slice take_last(struct slice *text, char separator)
{
	const char *at = text->size ? memrchr(text->bytes, separator, text->size) : NULL;
	size_t start = at ? (size_t)(at - text->bytes) + 1 : 0;
	struct slice part = { text->bytes + start, text->size - start };

	text->size = start - !!at;
	return part;
}

static void copy_name(char name[NAME_MAX + 1], struct slice text)
{
	snprintf(name, NAME_MAX + 1, "%.*s", (int)text.size, text.bytes);
}

static bool read_directory_name(struct slice text, const char *uid, struct pod_strings *found)
{
	struct slice own_uid = take_last(&text, '_'), name = take_last(&text, '_');

	if (!text.size || !name.size || own_uid.size != strlen(uid) ||
	    memcmp(own_uid.bytes, uid, own_uid.size) != 0)
		return false;
	copy_name(found->namespace_name, text);
	copy_name(found->name, name);
	return true;
}

static bool read_link(struct slice name, struct slice target, const struct pod_ids *ids,
		      struct pod_strings *found)
{
	size_t least = name.size == NAME_MAX ? ID_SIZE_MIN : CONTAINER_ID_SIZE;

	slice_strip_suffix(&name, ".log");
	struct slice id = take_last(&name, '-');
	if (id.size < least || strncmp(ids->container, id.bytes, id.size) != 0)
		return false;

	take_last(&target, '/');
	struct slice container = take_last(&target, '/');
	if (!container.size || !read_directory_name(take_last(&target, '/'), ids->uid, found))
		return false;
	copy_name(found->container, container);
	return true;
}

void pod_logs_parse(enum pod_logs directory, const void *listing, size_t size,
		    const struct pod_ids *ids, struct pod_strings *found)
{
	struct slice rest = { listing, size };
	size_t n_matches = 0;

	if (size > 0)
		take_last(&rest, '\0');
	while (rest.size) {
		struct slice target = take_last(&rest, '\0'), name = take_last(&rest, '\0');

		n_matches += directory == POD_LOGS_PODS ? read_directory_name(name, ids->uid, found)
							: read_link(name, target, ids, found);
	}
	if (n_matches > 1)
		*found = (struct pod_strings){ 0 };
}

static int search(struct broker_channel *channel, enum pod_logs directory, const char *part,
		  const struct pod_ids *ids, struct pod_strings *found)
{
	_cleanup_(buffer_done) struct buffer listing = { 0 };
	int r = broker_list_pod_logs(channel, directory, part, &listing);

	if (r == 0)
		pod_logs_parse(directory, listing.data, listing.size, ids, found);
	return r;
}

int pod_logs_read(struct broker_channel *channel, const struct pod_ids *ids,
		  struct pod_strings *found)
{
	char id[ID_SIZE_MIN + 2];

	snprintf(id, sizeof(id), "-%.*s", ID_SIZE_MIN, ids->container);
	if (ids->container[0])
		search(channel, POD_LOGS_CONTAINERS, id, ids, found);
	return found->name[0] ? 0 : search(channel, POD_LOGS_PODS, ids->uid, ids, found);
}
