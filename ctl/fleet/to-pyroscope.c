/*
 * The receiver for Pyroscope's push.v1 API: one pprof profile a request, for each chunk and set of
 * labels. While the server is busy or down, a profile is sent again until it is too old to be
 * taken.
 */
#include <assert.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/escape.h"
#include "export/formats.h"
#include "export/protobuf.h"
#include "fleet/pusher.h"
#include "fleet/rowbinary.h"
#include "fleet/tags.h"
#include "pyroscope.pb-c.h"
#include "replay/cgroup.h"

/* The server's default limits, less a margin. */
#define PROFILE_SIZE_MAX 1900000
#define PROFILE_STACKS_MAX 16000
#define PROFILE_AGE_MAX (HOUR - MINUTE)

#define DEFAULT_LABELS 7
#define SERIES_LABELS_MAX (DEFAULT_LABELS + LABELS_MAX)

/* The labels of one series. It starts zeroed, and must not be moved. */
struct series_labels {
	size_t n;
	Pyroscope__Label items[SERIES_LABELS_MAX], *pointers[SERIES_LABELS_MAX];
	struct buffer values[SERIES_LABELS_MAX];
	uint64_t hash; /* Of the packed labels, and so the same in every release. */
};

static void series_labels_done(struct series_labels *series)
{
	for (size_t i = 0; i < series->n; i++)
		buffer_done(&series->values[i]);
}

/* Borrows @name. */
static void add_label(struct series_labels *series, struct slice name, struct slice value)
{
	if (value.size == 0)
		return;
	assert(series->n < SERIES_LABELS_MAX);

	size_t i = series->n++;
	Pyroscope__Label *label = series->pointers[i] = &series->items[i];

	/* An invalid byte grows to three, and the server takes 2048. */
	buffer_put_utf8(&series->values[i], value.bytes,
			MIN(value.size, utf8_is_valid(value.bytes, value.size) ? 2048 : 680));
	pyroscope__label__init(label);
	label->name = (ProtobufCBinaryData){ .len = name.size, .data = (uint8_t *)name.bytes };
	label->value = protobuf_bytes(&series->values[i]);
}

/* The operator's label of the same name takes its place. */
static void add_default_label(struct series_labels *series, const struct labels *labels,
			      const char *name, struct slice value)
{
	if (!labels_have_key(labels, name))
		add_label(series, slice_of(name), value);
}

static Pyroscope__Series series_message(struct series_labels *labels)
{
	Pyroscope__Series message = PYROSCOPE__SERIES__INIT;

	message.n_labels = labels->n;
	message.labels = labels->pointers;
	return message;
}

/* Returns 0 or -ENOMEM. */
static int series_labels_fill(struct series_labels *series, const struct sender *sender,
			      const struct log_chunk *chunk, const struct row_owner *owner)
{
	const struct labels *labels = &sender->labels;

	add_default_label(series, labels, "__name__", slice_of("process_cpu"));
	add_default_label(series, labels, "service_name", row_owner_service(owner));
	add_default_label(series, labels, "host", slice_of(sender_host(sender, &chunk->recording)));
	add_default_label(series, labels, "unit", cgroup_unit(owner->cgroup));
	add_default_label(series, labels, "container",
			  owner->pod.container ? slice_of_text(owner->pod.container)
					       : cgroup_container(owner->cgroup));
	add_default_label(series, labels, "namespace", slice_of_text(owner->pod.namespace_name));
	add_default_label(series, labels, "pod", slice_of_text(owner->pod.name));
	for (size_t i = 0; i < labels->n; i++) {
		struct slice key = { labels->items[i], label_key_size(labels->items[i]) };

		add_label(series, key, slice_of(key.bytes + key.size + 1));
	}

	_cleanup_(buffer_done) struct buffer packed = { 0 };
	Pyroscope__Series message = series_message(series);

	for (size_t i = 0; i < series->n; i++)
		packed.failed |= series->values[i].failed;
	buffer_put_message(&packed, &message.base);
	if (packed.failed)
		return -ENOMEM;
	series->hash = stable_hash(packed.data, packed.size, 0);
	return 0;
}

static int judge_reply(struct receiver *to _unused_, struct http *http, struct mmapd_error *err)
{
	if (http->status == 200)
		return 0;
	if (http_is_busy(http))
		return error_set(err, EAGAIN, "%s cannot take a profile now (HTTP %ld): %s",
				 http->url, http->status, http_reply_line(http));
	if (http->status == 400 || http->status == 413 || http->status == 422)
		return error_set(err, EINVAL, "%s rejected a profile (HTTP %ld): %s", http->url,
				 http->status, http_reply_line(http));
	return error_set(err, EPROTO, "%s answers HTTP %ld, and not as Pyroscope does: %s",
			 http->url, http->status, http_reply_line(http));
}

/* A UUID that a repeat shares. */
static void put_id(struct buffer *id, const struct series_labels *labels,
		   const struct buffer *pprof)
{
	uint64_t high = labels->hash;
	uint64_t low = stable_hash(pprof->data, pprof->size, high);

	buffer_printf(id, "%08x-%04x-8%03x-8%03x-%012" PRIx64, (uint32_t)high,
		      (uint16_t)(high >> 32), (unsigned)(high >> 52), (unsigned)(low >> 52),
		      low << 16 >> 16);
}

static void put_request(struct buffer *out, struct series_labels *labels,
			const struct buffer *pprof)
{
	_cleanup_(buffer_done) struct buffer id = { 0 };

	put_id(&id, labels, pprof);
	out->failed |= id.failed;

	Pyroscope__Sample sample = PYROSCOPE__SAMPLE__INIT;
	sample.pprof = protobuf_bytes(pprof);
	sample.id = protobuf_bytes(&id);

	Pyroscope__Series series = series_message(labels);
	series.n_samples = 1;
	series.samples = (Pyroscope__Sample *[]){ &sample };

	Pyroscope__PushRequest request = PYROSCOPE__PUSH_REQUEST__INIT;
	request.n_series = 1;
	request.series = (Pyroscope__Series *[]){ &series };
	buffer_put_message(out, &request.base);
}

/* Sends as many of @n stacks from @first on as fit in one profile, and says how many. */
static int push(struct receiver *to, struct series_labels *labels, const struct profile *profile,
		size_t first, size_t *n, struct mmapd_error *err)
{
	_cleanup_(buffer_done) struct buffer pprof = { 0 }, request = { 0 };
	uint64_t samples = 0;

	for (*n = MIN(*n, PROFILE_STACKS_MAX);; *n /= 2) {
		pprof.size = 0;
		/* The server makes a series of each value of a label, and limits their number. */
		if (pprof_encode(profile, first, *n, PPROF_NO_LABELS, &pprof) < 0)
			return error_no_memory(err);
		if (pprof.size <= PROFILE_SIZE_MAX || *n == 1)
			break;
	}
	for (size_t i = first; i < first + *n; i++)
		samples += profile->stacks.items[i]->count;

	put_request(&request, labels, &pprof);
	if (request.failed)
		return error_no_memory(err);
	return pusher_post(to, &request, profile->since, samples, err);
}

/* Gives each stack the tag of the first row that has the same labels, and sorts them anew. */
static int group_by_series(const struct sender *sender, const struct log_chunk *chunk,
			   struct profile *profile)
{
	_cleanup_(idmap_done) struct idmap leaders = { 0 };

	for (size_t first = 0, end; first < profile->stacks.n; first = end) {
		struct profile_row *profile_row =
			chunk->profile_rows.items[profile->stacks.items[first]->owner.tag];
		_cleanup_(series_labels_done) struct series_labels labels = { 0 };

		if (series_labels_fill(&labels, sender, chunk, &profile_row->owner) < 0)
			return -ENOMEM;
		const struct profile_row *leader = idmap_get(&leaders, labels.hash);
		if (!leader && idmap_put(&leaders, labels.hash, profile_row) < 0)
			return -ENOMEM;

		end = same_tag_until(profile, first);
		for (size_t i = first; leader && i < end; i++)
			profile->stacks.items[i]->owner.tag = leader->index;
	}
	profile_sort_by_tag(profile);
	return 0;
}

static int add_chunk(struct receiver *to, const struct log_chunk *chunk, struct profile *profile,
		     struct mmapd_error *err)
{
	if (group_by_series(to->sender, chunk, profile) < 0)
		return error_no_memory(err);

	profile->since = chunk->since;
	profile->until = chunk->until;
	for (size_t first = 0, n; first < profile->stacks.n; first += n) {
		const struct profile_row *profile_row =
			chunk->profile_rows.items[profile->stacks.items[first]->owner.tag];
		_cleanup_(series_labels_done) struct series_labels labels = { 0 };

		if (series_labels_fill(&labels, to->sender, chunk, &profile_row->owner) < 0)
			return error_no_memory(err);
		n = same_tag_until(profile, first) - first;
		int r = push(to, &labels, profile, first, &n, err);
		if (r < 0)
			return r;
	}
	return 0;
}

int receiver_pyroscope(const struct invocation *invocation, const struct sender *sender,
		       struct receiver **ret)
{
	static const struct push_protocol protocol = {
		.option = "pyroscope",
		.content_type = "Content-Type: application/proto",
		.path = "/push.v1.PusherService/Push",
		.is_below_url = true,
		.age_max = PROFILE_AGE_MAX,
		.judge = judge_reply,
		.add_chunk = add_chunk,
	};

	return pusher_open(&protocol, invocation, sender, ret);
}
