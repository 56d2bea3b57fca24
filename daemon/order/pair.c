#include "order/pair.h"

#include "drain/drain.h"

/* For a record that follows only sometimes, such as munmap's failure; and for one that must. */
#define SHORT_PATIENCE (100 * MSEC)
#define LONG_PATIENCE (1 * SECOND)

/* For this long after a blind spell, a lock may belong to a call that began within it. */
#define IN_FLIGHT_MAX (2 * SECOND)

#define SWEEP_PAUSE (5 * SECOND)

#define NO_CALL PROBE_COUNT

struct slot {
	struct record record;
	uint64_t patience; /* 0 once it is settled. */
};

/* What a thread is in the middle of. */
struct caller {
	struct record_call entry;
	uint8_t call;	     /* The probe of @entry, or NO_CALL. */
	uint64_t locked_at;  /* When that call took the lock, or 0. */
	uint64_t memory;     /* The kernel's address of the last address space that it locked. */
	uint64_t strayed_at; /* If its last record locked another one than before: when. */
	uint64_t slot;	     /* The number of its unsettled slot, plus 1; or 0. */
	uint64_t heard_at;
	uint32_t tid;
	bool introduced; /* Nothing that it does can have begun in a blind spell. */
};

static struct slot *slot_at(const struct pairing *pairing, uint64_t number)
{
	return &pairing->slots[number & (pairing->capacity - 1)];
}

void pairing_pop(struct pairing *pairing)
{
	chunk_unref(slot_at(pairing, pairing->first++)->record.chunk);
}

void pairing_done(struct pairing *pairing)
{
	while (pairing_size(pairing) > 0)
		pairing_pop(pairing);
	free(pairing->slots);
	idmap_free_values(&pairing->threads);
	*pairing = (struct pairing){ 0 };
}

static int grow(struct pairing *pairing)
{
	struct pairing grown = { .capacity = MAX(2 * pairing->capacity, 256) };

	grown.slots = malloc(grown.capacity * sizeof(struct slot));
	if (!grown.slots)
		return -ENOMEM;
	for (uint64_t number = pairing->first; number < pairing->next; number++)
		*slot_at(&grown, number) = *slot_at(pairing, number);
	free(pairing->slots);
	pairing->slots = grown.slots;
	pairing->capacity = grown.capacity;
	return 0;
}

/* There is always room. */
static inline struct record *push(struct pairing *pairing, const struct record *record)
{
	struct slot *slot = slot_at(pairing, pairing->next++);

	slot->record = *record;
	slot->patience = 0;
	chunk_ref(record->chunk);
	return &slot->record;
}

/*
 * Keeps the place of @record for a @type, which is what it means unless the thread's next one says
 * otherwise. The caller fills in what belongs to that type.
 */
static struct record *hold(struct pairing *pairing, struct caller *caller,
			   const struct record *record, enum record_type type, uint64_t patience)
{
	struct slot *slot = slot_at(pairing, pairing->next++);
	struct record *held = &slot->record;

	held->time = record->time;
	held->pid = record->pid;
	held->tid = record->tid;
	held->type = type;
	held->chunk = NULL;
	slot->patience = patience;
	caller->slot = pairing->next;
	return held;
}

/* Ends the wait of the thread's slot. Returns its record, or NULL if there is none any more. */
static struct record *settle(struct pairing *pairing, struct caller *caller)
{
	uint64_t slot = caller->slot;

	caller->slot = 0;
	if (slot <= pairing->first || !slot_at(pairing, slot - 1)->patience)
		return NULL;
	slot_at(pairing, slot - 1)->patience = 0;
	return &slot_at(pairing, slot - 1)->record;
}

static void cancel(struct record *held)
{
	if (held)
		held->type = RECORD_NONE;
}

static void excuse(struct record *held)
{
	if (held && held->type == RECORD_UNPAIRED)
		held->unpaired.suspect = false;
}

static void push_unpaired(struct pairing *pairing, const struct record *record, uint64_t since)
{
	struct record *unpaired = push(pairing, record);

	unpaired->type = RECORD_UNPAIRED;
	unpaired->unpaired = (struct record_unpaired){ .missed_at = since, .suspect = true };
}

static void end_call(struct caller *caller)
{
	caller->call = NO_CALL;
	caller->locked_at = caller->strayed_at = 0;
}

static void take_call_lock(struct pairing *pairing, struct caller *caller,
			   const struct record *record)
{
	bool returns = caller->call == PROBE_MREMAP || caller->call == PROBE_BRK;
	uint64_t patience = caller->call == PROBE_MUNMAP ? SHORT_PATIENCE : LONG_PATIENCE;

	if (caller->call == PROBE_SHMDT || caller->call == PROBE_IO_DESTROY)
		patience = 0;
	if (caller->call == PROBE_MMAP_FIXED)
		patience = 3 * SHORT_PATIENCE;

	struct record *held =
		hold(pairing, caller, record, returns ? RECORD_NONE : RECORD_CALL, patience);
	held->probe = caller->call;
	held->call = caller->entry;
	caller->locked_at = record->time;
}

static void take_lock(struct pairing *pairing, struct caller *caller, const struct record *record)
{
	uint64_t memory = record->call.arguments[0];
	bool strays = caller->memory && memory != caller->memory;

	caller->memory = memory;
	if (caller->locked_at && (caller->call == PROBE_MREMAP || caller->call == PROBE_BRK))
		return;

	struct record *held = settle(pairing, caller);
	if (caller->call != NO_CALL && !caller->locked_at) {
		take_call_lock(pairing, caller, record);
		return;
	}
	end_call(caller);
	if (strays) {
		/* fork locks the copy while it holds the original: this may become its place. */
		excuse(held);
		caller->strayed_at = record->time;
	}
	held = hold(pairing, caller, record, RECORD_UNPAIRED, (strays ? 3 : 1) * SHORT_PATIENCE);
	held->unpaired = (struct record_unpaired){
		.suspect =
			!caller->introduced && record->time < pairing->blind_until + IN_FLIGHT_MAX,
	};
}

static void take_return(struct pairing *pairing, struct caller *caller, const struct record *record,
			enum probe entry)
{
	struct record *held = settle(pairing, caller);

	if (caller->call != entry) {
		if (entry != PROBE_MUNMAP)
			push_unpaired(pairing, record, 0);
	} else if (held && caller->locked_at) {
		held->type = entry == PROBE_MUNMAP ? RECORD_NONE : RECORD_CALL;
		held->call.result = record->call.arguments[0];
		held->call.returned_at = record->time;
	} else if (caller->locked_at) {
		push_unpaired(pairing, record, caller->locked_at);
	}
	end_call(caller);
}

static void take_call(struct pairing *pairing, struct caller *caller, const struct record *record)
{
	struct record *held;

	switch (record->probe) {
	case PROBE_LOCK:
		take_lock(pairing, caller, record);
		return;
	case PROBE_MUNMAP_FAILED:
		take_return(pairing, caller, record, PROBE_MUNMAP);
		return;
	case PROBE_MREMAP_DONE:
		take_return(pairing, caller, record, PROBE_MREMAP);
		return;
	case PROBE_BRK_DONE:
		take_return(pairing, caller, record, PROBE_BRK);
		return;
	default:
		break;
	}
	held = settle(pairing, caller);
	end_call(caller);
	if (record->probe == PROBE_SHARING_TASK) {
		if (held && held->type == RECORD_FORK)
			held->fork.shares_memory = true;
		else
			push_unpaired(pairing, record, 0);
	} else if (record->probe == PROBE_MADVISE) {
		push(pairing, record);
	} else {
		caller->call = record->probe;
		caller->entry = record->call;
	}
}

static void take_map(struct pairing *pairing, struct caller *caller, const struct record *record)
{
	struct record_map *map = &push(pairing, record)->map;

	map->foreign = caller->strayed_at;
	map->by_brk = caller->call == PROBE_BRK;
	if (map->by_brk)
		return;

	struct record *held = settle(pairing, caller);
	uint64_t start = caller->entry.arguments[0], size = caller->entry.arguments[1];
	if (caller->call == PROBE_MMAP_FIXED && start >= map->region.start &&
	    start < map->region.end && size <= map->region.end - start) {
		map->fixed_start = start;
		map->fixed_end = start + align_up(size, (uint64_t)getpagesize());
		cancel(held);
	} else if (held && held->type == RECORD_UNPAIRED) {
		cancel(held);
	}
	end_call(caller);
}

static void take_fork(struct pairing *pairing, struct caller *caller, const struct record *record)
{
	struct record *held = settle(pairing, caller);
	bool is_thread = record->fork.pid == record->pid;

	if (is_thread) {
		push(pairing, record);
	} else if (!caller->strayed_at) {
		hold(pairing, caller, record, RECORD_FORK, SHORT_PATIENCE)->fork = record->fork;
	} else if (held) {
		held->type = RECORD_FORK;
		held->fork = record->fork;
	} else {
		push(pairing, record)->fork.copied_at = caller->strayed_at;
	}
	if (caller->strayed_at)
		caller->memory = 0;
	end_call(caller);
}

static struct caller *add_caller(struct pairing *pairing, uint32_t tid)
{
	struct caller *caller = malloc(sizeof(*caller));
	if (!caller || idmap_put(&pairing->threads, tid, caller) < 0) {
		free(caller);
		return NULL;
	}
	*caller = (struct caller){ .call = NO_CALL, .tid = tid };
	return caller;
}

static inline struct caller *find_caller(struct pairing *pairing, uint32_t tid)
{
	if (!pairing->last_caller || pairing->last_caller->tid != tid)
		pairing->last_caller = idmap_get(&pairing->threads, tid);
	return pairing->last_caller ? pairing->last_caller : add_caller(pairing, tid);
}

/* An exec or an exit ends a thread's calls, and explains its last lock. */
static void forget_caller(struct pairing *pairing, uint32_t tid)
{
	struct caller *caller = idmap_remove(&pairing->threads, tid);

	pairing->last_caller = NULL;
	if (caller)
		excuse(settle(pairing, caller));
	free(caller);
}

static int introduce(struct pairing *pairing, uint32_t tid)
{
	forget_caller(pairing, tid);

	struct caller *caller = find_caller(pairing, tid);
	if (!caller)
		return -ENOMEM;
	caller->introduced = true;
	return 0;
}

static void take_gap(struct pairing *pairing, const struct event_gap *gap)
{
	struct caller *caller;

	if (gap->samples_only)
		return;
	IDMAP_FOREACH(&pairing->threads, caller)
		settle(pairing, caller);
	idmap_free_values(&pairing->threads);
	pairing->last_caller = NULL;
	pairing->blind_until = MAX(pairing->blind_until, gap->until);
}

/* A thread takes its last lock after its exit has been reported. */
static void forget_idle_callers(struct pairing *pairing, uint64_t now)
{
	struct idmap kept = { 0 };

	pairing->swept_at = now;
	pairing->last_caller = NULL;
	for (size_t i = 0; i < pairing->threads.capacity; i++) {
		struct idmap_slot slot = pairing->threads.slots[i];
		struct caller *caller = slot.value;

		if (!caller)
			continue;
		if ((caller->call == NO_CALL && caller->heard_at + SWEEP_PAUSE < now) ||
		    idmap_put(&kept, slot.key, caller) < 0)
			free(caller);
	}
	idmap_done(&pairing->threads);
	pairing->threads = kept;
}

int pairing_add(struct pairing *pairing, const struct record *record)
{
	if (pairing_size(pairing) == pairing->capacity && grow(pairing) < 0)
		return -ENOMEM;
	if (record->time > pairing->swept_at + SWEEP_PAUSE)
		forget_idle_callers(pairing, record->time);

	bool pairs = record->type == RECORD_CALL || record->type == RECORD_MAP ||
		     record->type == RECORD_FORK;
	if (!pairs || record->time <= pairing->blind_until) {
		if (record->type == RECORD_GAP)
			take_gap(pairing, &record->gap);
		if (record->type == RECORD_EXIT)
			forget_caller(pairing, record->tid);
		if (record->type != RECORD_CALL)
			push(pairing, record);
		return record->type == RECORD_EXEC ? introduce(pairing, record->tid) : 0;
	}

	struct caller *caller = find_caller(pairing, record->tid);
	if (!caller)
		return -ENOMEM;
	if (record->type == RECORD_CALL)
		take_call(pairing, caller, record);
	else if (record->type == RECORD_MAP)
		take_map(pairing, caller, record);
	else
		take_fork(pairing, caller, record);
	caller->introduced = true;
	caller->heard_at = record->time;
	return record->type == RECORD_FORK ? introduce(pairing, record->fork.tid) : 0;
}

struct record *pairing_peek(struct pairing *pairing, uint64_t reached, uint64_t patience_max)
{
	for (; pairing_size(pairing) > 0; pairing_pop(pairing)) {
		struct slot *slot = slot_at(pairing, pairing->first);

		if (slot->patience &&
		    slot->record.time + MIN(slot->patience, patience_max) > reached)
			return NULL;
		slot->patience = 0;
		if (slot->record.type != RECORD_NONE)
			return &slot->record;
	}
	return NULL;
}

uint64_t pairing_settled(const struct pairing *pairing, uint64_t reached)
{
	return pairing_size(pairing) > 0 ? slot_at(pairing, pairing->first)->record.time : reached;
}
