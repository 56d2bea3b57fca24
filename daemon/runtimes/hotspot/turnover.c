#include "runtimes/hotspot/turnover.h"

#include "base/clock.h"

#define COUNTERS_MAX 1024

/* An nmethod is in its heap's count a moment before its compilation is counted. */
#define UNCOUNTED_MAX 2

/* Between checks that are further apart, code is taken to have been freed more than once. */
#define SWEEP_PAUSE (500 * MSEC)

/* A JVM that has freed nothing for so long before its end is taken not to have done so at the end.
 */
#define CALM_SPAN SECOND

/* Fields that the exported tables leave out, counted from neighbours that they have. */
#define FULL_COLLECTIONS_OFFSET 4
#define NMETHOD_COUNT_OFFSET 72
#define CODE_HEAP_END_OFFSET 88

static const char *const counter_names[HOTSPOT_COUNTER_COUNT] = {
	[HOTSPOT_UNLOADED_CLASSES] = "java.cls.unloadedClasses",
	[HOTSPOT_UNLOADED_SHARED_CLASSES] = "java.cls.sharedUnloadedClasses",
	[HOTSPOT_COMPILATIONS] = "sun.ci.totalCompiles",
	[HOTSPOT_MAJOR_PAUSES] = "sun.gc.collector.1.invocations",
	[HOTSPOT_MARKING_PAUSES] = "sun.gc.collector.2.invocations",
};

/* These are what jstat shows. There are none with -XX:-UsePerfData. */
static void find_counters(struct hotspot_jvm *jvm)
{
	const struct hotspot_layout *layout = &jvm->layout;
	struct remote *memory = &jvm->memory;
	uint64_t start = remote_word(memory, layout->address.counters);

	jvm->turnover.has_all_counters =
		!start || remote_number(memory, start + layout->counters.is_complete, 1);
	if (!start || !jvm->turnover.has_all_counters)
		return;

	uint64_t n = remote_number(memory, start + layout->counters.n_entries, 4),
		 entry = start + remote_number(memory, start + layout->counters.first, 4);
	for (unsigned i = 0; i < MIN(n, COUNTERS_MAX); i++) {
		struct hotspot_object header;
		char name[64];

		hotspot_object_read(memory, entry, layout->counter.data + 4, &header);
		remote_string(memory, entry + hotspot_field(&header, layout->counter.name, 4), name,
			      sizeof(name));
		for (size_t j = 0; j < HOTSPOT_COUNTER_COUNT; j++)
			if (strcmp(name, counter_names[j]) == 0)
				jvm->turnover.counters[j] =
					entry + hotspot_field(&header, layout->counter.data, 4);
		entry += hotspot_field(&header, layout->counter.total_size, 4);
	}
}

bool hotspot_turnover_is_visible(struct hotspot_jvm *jvm)
{
	uint64_t region_size = jvm->layout.address.shenandoah_region_size;

	return remote_word(&jvm->memory, jvm->layout.address.counters) || !region_size ||
	       !remote_word(&jvm->memory, region_size);
}

static uint64_t counter(struct hotspot_jvm *jvm, enum hotspot_counter which)
{
	uint64_t address = jvm->turnover.counters[which];

	return address ? remote_word(&jvm->memory, address) : 0;
}

static uint64_t collections(struct hotspot_jvm *jvm, bool only_full)
{
	return remote_number(&jvm->memory,
			     jvm->turnover.java_heap + jvm->layout.java_heap.n_collections +
				     (only_full ? FULL_COLLECTIONS_OFFSET : 0),
			     4);
}

static void note(struct hotspot_count *count, uint64_t value, bool has_changed)
{
	count->value = value;
	if (has_changed)
		count->changed_at = clock_now();
}

static bool check_classes(struct hotspot_jvm *jvm)
{
	struct hotspot_turnover *turnover = &jvm->turnover;
	bool has_counter = turnover->counters[HOTSPOT_UNLOADED_CLASSES];

	jvm->memory.failed = false;

	/* Without the counters, any collection may have unloaded some. */
	uint64_t n = has_counter ? counter(jvm, HOTSPOT_UNLOADED_CLASSES) +
					   counter(jvm, HOTSPOT_UNLOADED_SHARED_CLASSES)
				 : collections(jvm, false);
	if (jvm->memory.failed)
		return false;
	note(&turnover->unloaded, n, n != turnover->unloaded.value);
	return true;
}

/*
 * The number of freed nmethods is that of compilations less those that are left. It is not exact,
 * so each of G1's concurrent markings is taken to have freed some too.
 */
static void note_freed(struct hotspot_turnover *turnover, uint64_t n_freed, uint64_t n_markings)
{
	uint64_t now = clock_now(), n_new_markings = n_markings - turnover->n_markings;
	bool has_changed =
		n_new_markings > 0 || (int64_t)(n_freed - turnover->freed.value) > UNCOUNTED_MAX;
	bool is_repeated = n_new_markings > 1 || now > turnover->checked_at + SWEEP_PAUSE;

	if (has_changed)
		turnover->freed_before_at = is_repeated ? now : turnover->freed.changed_at;
	turnover->n_markings = n_markings;
	note(&turnover->freed, n_freed, has_changed);
}

static bool check_code(struct hotspot_jvm *jvm)
{
	const struct hotspot_layout *layout = &jvm->layout;
	struct hotspot_turnover *turnover = &jvm->turnover;
	bool is_counted =
		turnover->counters[HOTSPOT_COMPILATIONS] &&
		layout->code_heap.size == layout->code_heap.segment_shift + CODE_HEAP_END_OFFSET;

	jvm->memory.failed = false;

	uint64_t n_compiled = counter(jvm, HOTSPOT_COMPILATIONS), n_freed = n_compiled;
	for (size_t i = 0; i < jvm->n_heaps; i++)
		n_freed -= remote_number(&jvm->memory,
					 jvm->heaps[i].address + layout->code_heap.segment_shift +
						 NMETHOD_COUNT_OFFSET,
					 4);

	/* Shenandoah's cycles show only in its pauses. A marking of G1's has two. */
	uint64_t n_collections = collections(jvm, is_counted) + counter(jvm, HOTSPOT_MAJOR_PAUSES),
		 n_markings = (counter(jvm, HOTSPOT_MARKING_PAUSES) + 1) / 2;
	if (jvm->memory.failed)
		return false;
	note(&turnover->compiled, n_compiled,
	     !is_counted || n_compiled != turnover->compiled.value);
	note_freed(turnover, n_freed, n_markings);
	note(&turnover->collected, n_collections, n_collections != turnover->collected.value);
	return true;
}

void hotspot_turnover_update(struct hotspot_jvm *jvm)
{
	struct hotspot_turnover *turnover = &jvm->turnover;

	if (turnover->checked_at > jvm->time)
		return;
	if (!turnover->java_heap)
		turnover->java_heap = remote_word(&jvm->memory, jvm->layout.address.java_heap);
	if (!turnover->has_all_counters)
		find_counters(jvm);

	uint64_t now = clock_now();
	if (check_classes(jvm) && check_code(jvm))
		turnover->checked_at = now;
}

uint64_t hotspot_classes_stable_since(struct hotspot_jvm *jvm)
{
	/* An agent can be attached at any time. */
	uint64_t flag = jvm->layout.address.can_redefine;
	bool can_redefine = flag && remote_number(&jvm->memory, flag, 1);

	if (!check_classes(jvm) || (can_redefine && !check_code(jvm)))
		return clock_now();
	return MAX(jvm->turnover.unloaded.changed_at,
		   can_redefine ? hotspot_old_methods_freed_at(jvm) : 0);
}

/*
 * An nmethod that is running outlives the next sweep, or G1's next concurrent marking, unless its
 * class is unloaded. Another collection of the whole heap may free it at once.
 */
static uint64_t code_freed_at(const struct hotspot_turnover *turnover)
{
	return MAX(turnover->unloaded.changed_at,
		   MAX(turnover->freed_before_at, turnover->collected.changed_at));
}

uint64_t hotspot_code_stable_since(struct hotspot_jvm *jvm)
{
	if (!check_classes(jvm) || !check_code(jvm))
		return clock_now();

	/* It takes both to replace an nmethod. */
	return MIN(code_freed_at(&jvm->turnover), jvm->turnover.compiled.changed_at);
}

static bool has_lasted(const struct hotspot_jvm *jvm, uint64_t freed_at, uint64_t time)
{
	return freed_at == 0 ||
	       (freed_at <= time && freed_at + CALM_SPAN <= jvm->turnover.checked_at);
}

bool hotspot_class_has_lasted(const struct hotspot_jvm *jvm, uint64_t time)
{
	return has_lasted(jvm, jvm->turnover.unloaded.changed_at, time);
}

bool hotspot_code_has_lasted(const struct hotspot_jvm *jvm, uint64_t time)
{
	return has_lasted(jvm, code_freed_at(&jvm->turnover), time);
}
