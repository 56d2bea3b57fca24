#include "fleet/otlp-dictionary.h"

#include "base/escape.h"
#include "export/protobuf.h"
#include "otlp.pb-c.h"

/* A mapping starts at 0 and at its file's start, so that an address is an offset in the file. */
#define MAPPING_LIMIT UINT64_MAX

#define TRACE_ID_SIZE 16
#define SPAN_ID_SIZE 8

enum otlp_table {
	OTLP_MAPPINGS,
	OTLP_LOCATIONS,
	OTLP_FUNCTIONS,
	OTLP_LINKS,
	OTLP_STRINGS,
	OTLP_ATTRIBUTES,
	OTLP_STACKS,
};

struct otlp_entry {
	size_t start, size; /* In the packed dictionary. */
	int32_t index;
};

struct otlp_candidate {
	const struct buffer *packed;
	size_t start;
};

void otlp_dictionary_done(struct otlp_dictionary *dictionary)
{
	idmap_free_values(&dictionary->entries.by_hash);
	buffer_done(&dictionary->packed);
	buffer_done(&dictionary->scratch);
	*dictionary = (struct otlp_dictionary){ 0 };
}

static bool is_same_entry(const void *item, const void *key)
{
	const struct otlp_candidate *candidate = key;
	const struct otlp_entry *entry = item;
	const struct buffer *packed = candidate->packed;

	return entry->size == packed->size - candidate->start &&
	       memcmp(packed->data + entry->start, packed->data + candidate->start, entry->size) ==
		       0;
}

/* @part has one entry. Packed parts that follow each other read as one message. */
static int32_t keep(struct otlp_dictionary *dictionary, enum otlp_table table,
		    const Otlp__ProfilesDictionary *part)
{
	struct buffer *packed = &dictionary->packed;
	const struct otlp_candidate candidate = { packed, packed->size };

	buffer_put_message(packed, &part->base);
	if (packed->failed)
		return 0;

	size_t size = packed->size - candidate.start;
	uint64_t hash = hash_bytes(packed->data + candidate.start, size, 0);
	struct otlp_entry *entry =
		hashset_find(&dictionary->entries, hash, is_same_entry, &candidate);
	if (entry) {
		packed->size = candidate.start;
		return entry->index;
	}
	entry = malloc(sizeof(*entry));
	if (!entry || hashset_add(&dictionary->entries, hash, entry) < 0) {
		free(entry);
		packed->failed = true;
		return 0;
	}
	*entry = (struct otlp_entry){ candidate.start, size, dictionary->sizes[table]++ };
	return entry->index;
}

#define KEEP(dictionary, table, field, entry)                                     \
	({                                                                        \
		Otlp__ProfilesDictionary part_ = OTLP__PROFILES_DICTIONARY__INIT; \
		__typeof__(*part_.field) entry_ = (entry);                        \
		part_.n_##field = 1;                                              \
		part_.field = &entry_;                                            \
		keep(dictionary, table, &part_);                                  \
	})

/* The first entry of each table stands for none. */
static void begin(struct otlp_dictionary *dictionary)
{
	static uint8_t zeros[TRACE_ID_SIZE];
	Otlp__Link link = OTLP__LINK__INIT;

	if (dictionary->packed.size > 0)
		return;
	link.trace_id = (ProtobufCBinaryData){ TRACE_ID_SIZE, zeros };
	link.span_id = (ProtobufCBinaryData){ SPAN_ID_SIZE, zeros };
	KEEP(dictionary, OTLP_MAPPINGS, mapping_table, &(Otlp__Mapping)OTLP__MAPPING__INIT);
	KEEP(dictionary, OTLP_LOCATIONS, location_table, &(Otlp__Location)OTLP__LOCATION__INIT);
	KEEP(dictionary, OTLP_FUNCTIONS, function_table, &(Otlp__Function)OTLP__FUNCTION__INIT);
	KEEP(dictionary, OTLP_LINKS, link_table, &link);
	KEEP(dictionary, OTLP_STRINGS, string_table, ((ProtobufCBinaryData){ 0, zeros }));
	KEEP(dictionary, OTLP_ATTRIBUTES, attribute_table,
	     &(Otlp__KeyValueAndUnit)OTLP__KEY_VALUE_AND_UNIT__INIT);
	KEEP(dictionary, OTLP_STACKS, stack_table, &(Otlp__Stack)OTLP__STACK__INIT);
}

/* Lends it until the next call. */
static ProtobufCBinaryData as_utf8(struct otlp_dictionary *dictionary, const char *text)
{
	dictionary->scratch.size = 0;
	buffer_put_utf8(&dictionary->scratch, text, strlen(text));
	dictionary->packed.failed |= dictionary->scratch.failed;
	return protobuf_bytes(&dictionary->scratch);
}

int32_t otlp_add_string(struct otlp_dictionary *dictionary, const char *text)
{
	begin(dictionary);
	return *text ? KEEP(dictionary, OTLP_STRINGS, string_table, as_utf8(dictionary, text)) : 0;
}

int32_t otlp_add_attribute(struct otlp_dictionary *dictionary, const char *key, const char *value)
{
	Otlp__KeyValueAndUnit attribute = OTLP__KEY_VALUE_AND_UNIT__INIT;
	Otlp__AnyValue any = OTLP__ANY_VALUE__INIT;

	attribute.key_strindex = otlp_add_string(dictionary, key);
	attribute.value = &any;
	any.string_value = as_utf8(dictionary, value);
	return KEEP(dictionary, OTLP_ATTRIBUTES, attribute_table, &attribute);
}

/* The conventions demand a build id of every mapping. */
static int32_t add_mapping(struct otlp_dictionary *dictionary, const struct profile_function *site)
{
	Otlp__Mapping mapping = OTLP__MAPPING__INIT;

	if (!*site->build_id)
		return 0;

	int32_t id =
		otlp_add_attribute(dictionary, "process.executable.build_id.gnu", site->build_id);
	mapping.memory_limit = MAPPING_LIMIT;
	mapping.filename_strindex = otlp_add_string(dictionary, site->path);
	mapping.n_attribute_indices = 1;
	mapping.attribute_indices = &id;
	return KEEP(dictionary, OTLP_MAPPINGS, mapping_table, &mapping);
}

static int32_t add_function(struct otlp_dictionary *dictionary, const struct profile_function *site)
{
	Otlp__Function function = OTLP__FUNCTION__INIT;

	function.name_strindex = otlp_add_string(dictionary, site->name);
	function.filename_strindex = otlp_add_string(dictionary, site->file);
	return KEEP(dictionary, OTLP_FUNCTIONS, function_table, &function);
}

/* NULL for a label, and for generated code of an unknown runtime. */
static const char *frame_type_of(const struct profile_function *site)
{
	static const char *const types[][2] = {
		{ "native", "native" }, { "kernel", "kernel" }, { "python", "cpython" },
		{ "java", "jvm" },	{ "node", "v8js" },
	};
	const char *runtime = profile_runtime_of(site->object);

	for (size_t i = 0; runtime && i < ARRAY_SIZE(types); i++)
		if (strcmp(runtime, types[i][0]) == 0)
			return types[i][1];
	return NULL;
}

/* Of @n functions, each but the last was inlined into the next. */
static int32_t add_location(struct otlp_dictionary *dictionary, const struct profile *profile,
			    const uint32_t *functions, size_t n)
{
	const struct profile_function *outer = profile->functions.items[functions[n - 1]];
	Otlp__Line lines[STACK_DEPTH_MAX + 1], *pointers[STACK_DEPTH_MAX + 1];
	Otlp__Location location = OTLP__LOCATION__INIT;
	const char *type = frame_type_of(outer);
	int32_t attribute = type ? otlp_add_attribute(dictionary, "profile.frame.type", type) : 0;

	for (size_t i = 0; i < n; i++) {
		const struct profile_function *site = profile->functions.items[functions[i]];

		otlp__line__init(pointers[i] = &lines[i]);
		lines[i].function_index = add_function(dictionary, site);
		lines[i].line = site->line;
	}
	location.mapping_index = add_mapping(dictionary, outer);
	location.address = location.mapping_index ? outer->address : 0;
	location.n_lines = n;
	location.lines = pointers;
	location.n_attribute_indices = attribute != 0;
	location.attribute_indices = &attribute;
	return KEEP(dictionary, OTLP_LOCATIONS, location_table, &location);
}

int32_t otlp_add_stack(struct otlp_dictionary *dictionary, const struct profile *profile,
		       const struct profile_stack *stack)
{
	size_t depth = MIN(stack->depth, STACK_DEPTH_MAX + 1);
	int32_t locations[STACK_DEPTH_MAX + 1];
	Otlp__Stack message = OTLP__STACK__INIT;

	begin(dictionary);
	message.location_indices = locations;
	for (size_t first = 0, end; first < depth; first = end) {
		for (end = first + 1;
		     end < depth && profile->functions.items[stack->functions[end - 1]]->inlined;)
			end++;
		locations[message.n_location_indices++] =
			add_location(dictionary, profile, stack->functions + first, end - first);
	}
	return KEEP(dictionary, OTLP_STACKS, stack_table, &message);
}
