/*
 * Protocol buffers that follow one another read as one, with their repeated fields joined. So each
 * string, function and sample is written as a profile of its own, when it is first needed.
 */
#include <assert.h>
#include <errno.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/escape.h"
#include "export/formats.h"
#include "export/gzip.h"
#include "export/protobuf.h"
#include "pprof.pb-c.h"
#include "profile/regroup.h"

struct string {
	const char *text;
	int64_t index;
	uint64_t mapping_id; /* If it names an object. */
};

struct pprof_ids {
	uint64_t location, function;
};

/* Failure shows in @out. */
struct pprof_writer {
	const struct profile *profile;
	struct buffer *out;
	struct buffer scratch;
	struct hashset strings;
	struct pprof_ids *ids; /* By index in the profile's functions. */
	struct idmap
		functions; /* The ids where each was first met, by its name's and file's indexes. */
	uint64_t n_locations, n_mappings;
	ARRAY(uint64_t) locations;
};

static void pprof_writer_done(struct pprof_writer *writer)
{
	buffer_done(&writer->scratch);
	idmap_free_values(&writer->strings.by_hash);
	free(writer->ids);
	idmap_done(&writer->functions);
	free(writer->locations.items);
}

static bool string_matches(const void *item, const void *key)
{
	return strcmp(((const struct string *)item)->text, key) == 0;
}

static struct string *put_string(struct pprof_writer *writer, const char *text)
{
	uint64_t hash = hash_bytes(text, strlen(text), 0);
	struct string *string = hashset_find(&writer->strings, hash, string_matches, text);
	if (string)
		return string;

	writer->scratch.size = 0;
	buffer_put_utf8(&writer->scratch, text, strlen(text));
	char *valid = (char *)buffer_string(&writer->scratch);
	int64_t index = (int64_t)hashset_size(&writer->strings);
	string = malloc(sizeof(*string));
	if (!valid || !string || hashset_add(&writer->strings, hash, string) < 0) {
		free(string);
		writer->out->failed = true;
		return NULL;
	}
	*string = (struct string){ text, index };

	Pprof__Profile part = PPROF__PROFILE__INIT;
	part.n_string_table = 1;
	part.string_table = &valid;
	buffer_put_message(writer->out, &part.base);
	return string;
}

static int64_t string_index(struct pprof_writer *writer, const char *text)
{
	const struct string *string = put_string(writer, text);

	return string ? string->index : 0;
}

static uint64_t mapping_id(struct pprof_writer *writer, const char *object)
{
	struct string *string = *object ? put_string(writer, object) : NULL;
	if (!string || string->mapping_id)
		return string ? string->mapping_id : 0;

	Pprof__Mapping mapping = PPROF__MAPPING__INIT;
	mapping.id = string->mapping_id = ++writer->n_mappings;
	mapping.filename = string->index;
	mapping.has_functions = mapping.has_filenames = mapping.has_line_numbers =
		mapping.has_inline_frames = true;

	Pprof__Profile part = PPROF__PROFILE__INIT;
	part.n_mapping = 1;
	part.mapping = (Pprof__Mapping *[]){ &mapping };
	buffer_put_message(writer->out, &part.base);
	return mapping.id;
}

static uint64_t function_id(struct pprof_writer *writer, const struct profile_function *source,
			    struct pprof_ids *ids)
{
	Pprof__Function function = PPROF__FUNCTION__INIT;
	function.name = string_index(writer, source->name);
	function.filename = string_index(writer, source->file);

	uint64_t key = (uint64_t)function.name << 32 | (uint64_t)function.filename;
	const struct pprof_ids *known = idmap_get(&writer->functions, key);
	if (known)
		return known->function;
	function.id = ids->function = writer->functions.n + 1;
	writer->out->failed |= idmap_put(&writer->functions, key, ids) < 0;

	Pprof__Profile part = PPROF__PROFILE__INIT;
	part.n_function = 1;
	part.function = (Pprof__Function *[]){ &function };
	buffer_put_message(writer->out, &part.base);
	return function.id;
}

static uint64_t location_id(struct pprof_writer *writer, uint32_t index)
{
	const struct profile_function *source = writer->profile->functions.items[index];
	if (writer->ids[index].location)
		return writer->ids[index].location;

	Pprof__Location location = PPROF__LOCATION__INIT;
	location.id = writer->ids[index].location = ++writer->n_locations;
	location.mapping_id = mapping_id(writer, source->object);

	Pprof__Line line = PPROF__LINE__INIT;
	line.function_id = function_id(writer, source, &writer->ids[index]);
	line.line = source->line;
	location.n_line = 1;
	location.line = (Pprof__Line *[]){ &line };

	Pprof__Profile part = PPROF__PROFILE__INIT;
	part.n_location = 1;
	part.location = (Pprof__Location *[]){ &location };
	buffer_put_message(writer->out, &part.base);
	return location.id;
}

static void put_sample(struct pprof_writer *writer, const struct profile_stack *stack,
		       enum pprof_labels labels)
{
	if (array_reserve(&writer->locations, stack->depth) < 0) {
		writer->out->failed = true;
		return;
	}
	for (size_t level = 0; level < stack->depth; level++)
		writer->locations.items[level] = location_id(writer, stack->functions[level]);

	Pprof__Label comm = PPROF__LABEL__INIT, pid = PPROF__LABEL__INIT;
	comm.key = string_index(writer, "comm");
	comm.str = string_index(writer, stack->owner.comm);
	pid.key = string_index(writer, "pid");
	pid.num = stack->owner.pid;

	Pprof__Sample sample = PPROF__SAMPLE__INIT;
	sample.n_location_id = stack->depth;
	sample.location_id = writer->locations.items;
	sample.n_value = 2;
	sample.value = (int64_t[]){ (int64_t)stack->count, (int64_t)stack->weight };
	if (labels == PPROF_OWNER_LABELS)
		sample.n_label = stack->owner.pid ? 2 : 1;
	sample.label = (Pprof__Label *[]){ &comm, &pid };

	Pprof__Profile part = PPROF__PROFILE__INIT;
	part.n_sample = 1;
	part.sample = (Pprof__Sample *[]){ &sample };
	buffer_put_message(writer->out, &part.base);
}

static Pprof__ValueType value_type(struct pprof_writer *writer, const struct value_type *type)
{
	Pprof__ValueType message = PPROF__VALUE_TYPE__INIT;

	message.type = string_index(writer, type->name);
	message.unit = string_index(writer, value_unit_name(type->unit));
	return message;
}

/* The outermost object of a stack that is no library. */
static const char *program_of(const struct profile *profile, const struct profile_stack *stack)
{
	for (size_t level = stack->depth; level-- > 0;) {
		const char *object = profile->functions.items[stack->functions[level]]->object;

		if (*object && *object != '[' && !strstr(object, ".so"))
			return object;
	}
	return NULL;
}

static void put_header(struct pprof_writer *writer)
{
	const struct profile *profile = writer->profile;
	const struct profile_values *values = profile_values_of(profile->type);

	put_string(writer, "");
	Pprof__ValueType count = value_type(writer, &values->count);
	Pprof__ValueType weight = value_type(writer, &values->weight);

	Pprof__Profile part = PPROF__PROFILE__INIT;
	part.n_sample_type = 2;
	part.sample_type = (Pprof__ValueType *[]){ &count, &weight };
	part.period_type = &weight;
	part.period = profile->count ? (int64_t)(profile->weight / profile->count) : 0;
	part.time_nanos = (int64_t)profile->since;
	part.duration_nanos = (int64_t)saturating_sub(profile->until, profile->since);
	buffer_put_message(writer->out, &part.base);
}

int pprof_encode(const struct profile *profile, size_t first, size_t n, enum pprof_labels labels,
		 struct buffer *out)
{
	_cleanup_(pprof_writer_done) struct pprof_writer writer = {
		.profile = profile,
		.out = out,
		.ids = calloc(profile->functions.n + 1, sizeof(struct pprof_ids)),
	};
	if (!writer.ids)
		return -ENOMEM;

	assert(first + n <= profile->stacks.n);
	put_header(&writer);
	/* pprof shows the first mapping as the program. */
	if (labels == PPROF_OWNER_LABELS && n > 0)
		mapping_id(&writer, profile_majority(profile, program_of) ?: "several programs");
	for (size_t i = first; i < first + n && !out->failed; i++)
		put_sample(&writer, profile->stacks.items[i], labels);
	return out->failed ? -ENOMEM : 0;
}

int pprof_write(const struct profile *profile, FILE *file)
{
	_cleanup_(buffer_done) struct buffer message = { 0 }, packed = { 0 };
	int r = pprof_encode(profile, 0, profile->stacks.n, PPROF_OWNER_LABELS, &message);
	if (r < 0)
		return r;
	if (message.size > INT32_MAX) /* The limit of protocol buffers. */
		return -EFBIG;

	buffer_put_gzip(&packed, &message, GZIP_USUAL);
	if (packed.failed)
		return -ENOMEM;
	return fwrite(packed.data, packed.size, 1, file) == 1 ? 0 : -errno;
}
