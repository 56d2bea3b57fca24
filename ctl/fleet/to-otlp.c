/*
 * The receiver for OTLP over HTTP: a request for each chunk, or several if it is large. A process
 * is a resource, and has one profile in a request.
 */
#include <inttypes.h>

#include "base/clock.h"
#include "base/escape.h"
#include "cli/message.h"
#include "export/protobuf.h"
#include "fleet/otlp-dictionary.h"
#include "fleet/pusher.h"
#include "fleet/rowbinary.h"
#include "fleet/tags.h"
#include "otlp.pb-c.h"
#include "replay/cgroup.h"

/* A collector often passes a request on over gRPC, whose servers take 4 MiB. One more stack must
 * fit. */
#define REQUEST_SIZE_MAX (2 * MIB)

#define REASON_SIZE_MAX 400

/* The request that is being filled. */
struct otlp_request {
	struct otlp_dictionary dictionary;
	struct buffer packed;
	uint64_t samples;
};

static void otlp_request_done(struct otlp_request *request)
{
	otlp_dictionary_done(&request->dictionary);
	buffer_done(&request->packed);
	*request = (struct otlp_request){ 0 };
}

static void put_attribute(struct buffer *resource, struct slice key, Otlp__AnyValue *value)
{
	Otlp__Resource part = OTLP__RESOURCE__INIT;
	Otlp__KeyValue attribute = OTLP__KEY_VALUE__INIT;

	attribute.key = (ProtobufCBinaryData){ key.size, (uint8_t *)key.bytes };
	attribute.value = value;
	part.n_attributes = 1;
	part.attributes = (Otlp__KeyValue *[]){ &attribute };
	buffer_put_message(resource, &part.base);
}

static void put_text(struct buffer *resource, struct slice key, struct slice text)
{
	_cleanup_(buffer_done) struct buffer utf8 = { 0 };
	Otlp__AnyValue value = OTLP__ANY_VALUE__INIT;

	if (text.size == 0)
		return;
	buffer_put_utf8(&utf8, text.bytes, text.size);
	resource->failed |= utf8.failed;
	value.string_value = protobuf_bytes(&utf8);
	put_attribute(resource, key, &value);
}

static void put_resource(struct buffer *resource, const struct sender *sender,
			 const struct log_chunk *chunk, const struct row_owner *owner)
{
	const struct labels *labels = &sender->labels;
	struct slice service = row_owner_service(owner);
	Otlp__AnyValue pid = OTLP__ANY_VALUE__INIT;

	/* A label's key cannot have a dot, so the service's goes by Pyroscope's name for it. */
	for (size_t i = 0; i < labels->n; i++) {
		struct slice key = { labels->items[i], label_key_size(labels->items[i]) };
		struct slice value = slice_of(key.bytes + key.size + 1);

		if (strncmp(key.bytes, "service_name=", key.size + 1) == 0)
			service = value;
		else
			put_text(resource, key, value);
	}

	const struct {
		const char *key;
		struct slice value;
	} attributes[] = {
		{ "service.name", service },
		{ "host.name", slice_of(sender_host(sender, &chunk->recording)) },
		{ "process.executable.name", slice_of_text(owner->comm) },
		{ "process.linux.cgroup", slice_of_text(owner->cgroup) },
		{ "container.id", cgroup_container(owner->cgroup) },
		{ "k8s.namespace.name", slice_of_text(owner->pod.namespace_name) },
		{ "k8s.pod.name", slice_of_text(owner->pod.name) },
		{ "k8s.container.name", slice_of_text(owner->pod.container) },
	};
	for (size_t i = 0; i < ARRAY_SIZE(attributes); i++)
		put_text(resource, slice_of(attributes[i].key), attributes[i].value);
	pid.int_value = owner->pid;
	put_attribute(resource, slice_of("process.pid"), &pid);
}

static void put_profile_header(struct buffer *packed, struct otlp_dictionary *dictionary,
			       const struct log_chunk *chunk, const struct profile_row *row,
			       size_t first, uint64_t period)
{
	Otlp__ValueType counted = OTLP__VALUE_TYPE__INIT, spent = OTLP__VALUE_TYPE__INIT;
	Otlp__Profile header = OTLP__PROFILE__INIT;
	uint64_t id[] = { row->id, STABLE_HASH_NUMBERS(row->since, row->until, first) };

	counted.type_strindex = otlp_add_string(dictionary, "samples");
	counted.unit_strindex = otlp_add_string(dictionary, "count");
	spent.type_strindex = otlp_add_string(dictionary, "cpu");
	spent.unit_strindex = otlp_add_string(dictionary, "nanoseconds");
	header.sample_type = &counted;
	header.period_type = &spent;
	header.period = (int64_t)period;
	header.time_unix_nano = chunk->since;
	header.duration_nano = saturating_sub(chunk->until, chunk->since);
	header.profile_id = (ProtobufCBinaryData){ sizeof(id), (uint8_t *)id };
	buffer_put_message(packed, &header.base);
}

static void put_sample(struct buffer *packed, struct otlp_dictionary *dictionary,
		       const struct profile *profile, const struct profile_stack *stack,
		       int64_t periods)
{
	Otlp__Profile part = OTLP__PROFILE__INIT;
	Otlp__Sample sample = OTLP__SAMPLE__INIT;
	int32_t thread = *stack->owner.comm
				 ? otlp_add_attribute(dictionary, "thread.name", stack->owner.comm)
				 : 0;

	sample.stack_index = otlp_add_stack(dictionary, profile, stack);
	sample.n_attribute_indices = thread != 0;
	sample.attribute_indices = &thread;
	sample.n_values = 1;
	sample.values = &periods;
	part.n_samples = 1;
	part.samples = (Otlp__Sample *[]){ &sample };
	buffer_put_message(packed, &part.base);
}

static void put_resource_profiles(struct buffer *request, const struct buffer *resource,
				  const struct buffer *profile)
{
	Otlp__InstrumentationScope scope = OTLP__INSTRUMENTATION_SCOPE__INIT;
	Otlp__ScopeProfiles scoped = OTLP__SCOPE_PROFILES__INIT;
	Otlp__ResourceProfiles owned = OTLP__RESOURCE_PROFILES__INIT;
	Otlp__ExportProfilesServiceRequest part = OTLP__EXPORT_PROFILES_SERVICE_REQUEST__INIT;

	scope.name = "mmapd";
	scope.version = MMAPD_VERSION;
	scoped.scope = &scope;
	scoped.n_profiles = 1;
	scoped.profiles = (ProtobufCBinaryData[]){ protobuf_bytes(profile) };
	owned.resource = protobuf_bytes(resource);
	owned.n_scope_profiles = 1;
	owned.scope_profiles = (Otlp__ScopeProfiles *[]){ &scoped };
	part.n_resource_profiles = 1;
	part.resource_profiles = (Otlp__ResourceProfiles *[]){ &owned };
	request->failed |= resource->failed || profile->failed;
	buffer_put_message(request, &part.base);
}

static size_t size_of(const struct otlp_request *request)
{
	return request->packed.size + request->dictionary.packed.size;
}

/* The frequency can change within a chunk. No stack may then come to less than one period. */
static uint64_t shortest_period(const struct profile *profile, size_t first, size_t end)
{
	uint64_t period = UINT64_MAX;

	for (size_t i = first; i < end; i++)
		period = MIN(period, profile->stacks.items[i]->weight /
					     MAX(profile->stacks.items[i]->count, 1));
	return MAX(period, 1);
}

/* Adds the stacks of one process from @first on, while there is room. Returns where it has stopped.
 */
static size_t add_process(struct otlp_request *request, const struct sender *sender,
			  const struct log_chunk *chunk, const struct profile *profile,
			  size_t first)
{
	const struct profile_row *row =
		chunk->profile_rows.items[profile->stacks.items[first]->owner.tag];
	_cleanup_(buffer_done) struct buffer resource = { 0 }, packed = { 0 };
	size_t next = first, end = same_tag_until(profile, first);
	uint64_t period = shortest_period(profile, first, end), carried = period / 2;

	put_resource(&resource, sender, chunk, &row->owner);
	put_profile_header(&packed, &request->dictionary, chunk, row, first, period);
	do {
		const struct profile_stack *stack = profile->stacks.items[next++];

		carried += stack->weight;
		put_sample(&packed, &request->dictionary, profile, stack,
			   (int64_t)(carried / period));
		carried %= period;
		request->samples += stack->count;
	} while (next < end && size_of(request) + packed.size < REQUEST_SIZE_MAX);
	put_resource_profiles(&request->packed, &resource, &packed);
	return next;
}

static int add_chunk(struct receiver *to, const struct log_chunk *chunk, struct profile *profile,
		     struct mmapd_error *err)
{
	int r = 0;

	for (size_t next = 0; r == 0 && next < profile->stacks.n;) {
		_cleanup_(otlp_request_done) struct otlp_request request = { 0 };
		Otlp__ExportProfilesServiceRequest part =
			OTLP__EXPORT_PROFILES_SERVICE_REQUEST__INIT;

		while (next < profile->stacks.n && size_of(&request) < REQUEST_SIZE_MAX)
			next = add_process(&request, to->sender, chunk, profile, next);
		part.dictionary = protobuf_bytes(&request.dictionary.packed);
		buffer_put_message(&request.packed, &part.base);
		r = request.packed.failed || request.dictionary.packed.failed
			    ? error_no_memory(err)
			    : pusher_post(to, &request.packed, chunk->since, request.samples, err);
	}
	return r;
}

/* Puts the server's own words in place of its reply, and lends them as one line. */
static const char *reason_in(struct http *http, ProtobufCBinaryData words)
{
	http->reply.size = 0;
	buffer_append(&http->reply, words.data, MIN(words.len, (size_t)REASON_SIZE_MAX));
	return http_reply_line(http);
}

static int judge_success(struct receiver *to, struct http *http, struct mmapd_error *err)
{
	Otlp__ExportProfilesServiceResponse *response =
		otlp__export_profiles_service_response__unpack(NULL, http->reply.size,
							       http->reply.data);
	if (!response)
		return error_set(err, EPROTO, "%s answers, but not in OTLP: %s", http->url,
				 http_reply_line(http));

	const Otlp__ExportProfilesPartialSuccess *partial = response->partial_success;
	if (partial && partial->rejected_profiles > 0) {
		say("%s rejected %" PRId64 " of the profiles in a request: %s", http->url,
		    partial->rejected_profiles, reason_in(http, partial->error_message));
		pusher_count_rejected(to, (uint64_t)partial->rejected_profiles);
	} else if (partial && partial->error_message.len) {
		say("%s warns: %s", http->url, reason_in(http, partial->error_message));
	}
	otlp__export_profiles_service_response__free_unpacked(response, NULL);
	return 0;
}

/* The protocol names the four statuses after which a client may try again. */
static int judge(struct receiver *to, struct http *http, struct mmapd_error *err)
{
	long code = http->status;

	if (code / 100 == 2)
		return judge_success(to, http, err);

	Otlp__Status *status = otlp__status__unpack(NULL, http->reply.size, http->reply.data);
	bool has_reason = status && status->message.len;
	const char *reason = has_reason ? reason_in(http, status->message) : http_reply_line(http);
	otlp__status__free_unpacked(status, NULL);

	if (code == 429 || (code >= 502 && code <= 504))
		return error_set(err, EAGAIN, "%s cannot take profiles now (HTTP %ld): %s",
				 http->url, code, reason);
	/* A Collector answers 500 for data that its pipeline will never take. A proxy gives no
	 * Status. */
	if (code == 400 || code == 413 || (code == 500 && has_reason))
		return error_set(err, EINVAL, "%s rejected a request (HTTP %ld): %s", http->url,
				 code, reason);
	if (code == 404)
		return error_set(
			err, EPROTO,
			"%s has no endpoint for profiles (HTTP 404); give a collector a profiles "
			"pipeline and --feature-gates=service.profilesSupport, or give the whole URL",
			http->url);
	return error_set(err, EPROTO, "%s answers HTTP %ld: %s", http->url, code, reason);
}

int receiver_otlp(const struct invocation *invocation, const struct sender *sender,
		  struct receiver **ret)
{
	static const struct push_protocol protocol = {
		.option = "otlp",
		.content_type = "Content-Type: application/x-protobuf",
		.path = "/v1development/profiles",
		.judge = judge,
		.add_chunk = add_chunk,
		.by_site = true,
	};

	return pusher_open(&protocol, invocation, sender, ret);
}
