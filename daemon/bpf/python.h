/*
 * Reads the running thread's Python frames, with their names and lines.
 *
 * A capture stands on its own: nothing is remembered of a code object, and nothing is read later.
 * So a freed one cannot lend its name, and the process may end at once.
 */
#pragma once

#include "bpf/python-lines.h"
#include "bpf/python-records.h"

#define PYTHON_FRAMES_MAX 1024
#define PYTHON_THREADS_MAX 4096
#define PYTHON_LINE_STEPS_MAX (128 * 1024)
#define PYTHON_KNOWN_TEXTS 64
#define PYTHON_KNOWN_PLACES 32

/* From 3.12 on, a frame with this owner or a higher one only marks a call of the interpreter. */
#define OWNED_BY_INTERPRETER 3
#define REFERENCE_TAGS 3ULL

#define HASH_FACTOR 0x9e3779b97f4a7c15

/* The bit fields in a string's state. */
#define STRING_WIDTH(state) ((state) >> 2 & 7)
#define STRING_IS_COMPACT 0x20
#define STRING_IS_ASCII 0x40

/* A C library's pthread_t is the thread pointer, or on aarch64 a little below it. */
#define THREAD_DESCRIPTOR_MAX 4096

struct python_walk {
	__u64 thread_pointer, tid_address, interpreter, link, thread, call, frame, code_type;
	__u32 line_steps_left;
	bool is_first_call;
	/* What this capture has already, by a hash. An instruction's place includes its code. */
	__u64 known_places[PYTHON_KNOWN_PLACES];
	struct python_entry known_entries[PYTHON_KNOWN_PLACES];
	__u64 known_strings[PYTHON_KNOWN_TEXTS];
	struct python_text known_texts[PYTHON_KNOWN_TEXTS];
	struct line_search search;
};

_Static_assert(sizeof(struct python_walk) <= CAPTURE_SCRATCH_WORDS * sizeof(__u64), "it must fit");

/* The address of the pointer, in the interpreter's list, that last led to a thread's state. */
struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, __u64);
} python_threads SEC(".maps");

#define LAYOUT(draft) ((struct python_layout *)(draft)->runtime.layout)
#define WALK(draft) ((struct python_walk *)(draft)->scratch)
#define PYTHON_FIELD(draft, object, field) user_word((object) + LAYOUT(draft)->at.field)

/* Whether the walk's thread state is this thread's, and has frames. */
static __always_inline bool enter_thread(struct capture_draft *draft)
{
	struct python_walk *walk = WALK(draft);
	__u64 id = PYTHON_FIELD(draft, walk->thread, thread_id);

	if (walk->thread_pointer - id >= THREAD_DESCRIPTOR_MAX &&
	    (!THREAD_POINTER_LAGS || walk->tid_address - id >= THREAD_DESCRIPTOR_MAX))
		return false;
	walk->call =
		LAYOUT(draft)->at.thread_call ? PYTHON_FIELD(draft, walk->thread, thread_call) : 0;
	walk->frame = walk->call ? PYTHON_FIELD(draft, walk->call, call_frame)
				 : PYTHON_FIELD(draft, walk->thread, thread_frame);
	/* From 3.15 on, every thread has a marker as its lowest frame. */
	return walk->frame &&
	       (LAYOUT(draft)->minor < 15 || PYTHON_FIELD(draft, walk->frame, frame_previous));
}

static long try_next_thread(__u64 step, struct capture_draft **pointer)
{
	struct capture_draft *draft = *pointer;
	struct python_walk *walk = WALK(draft);

	if (walk->thread) {
		walk->link = walk->thread + LAYOUT(draft)->at.thread_next;
	} else if (walk->interpreter) {
		walk->link = walk->interpreter + LAYOUT(draft)->at.interpreter_threads;
		walk->interpreter = PYTHON_FIELD(draft, walk->interpreter, interpreter_next);
	} else {
		return 1;
	}
	walk->thread = user_word(walk->link);
	if (walk->thread && enter_thread(draft))
		return 1;
	walk->frame = 0;
	return 0;
}

/* A state that is freed leaves the list first. Its memory may still look like this thread's. */
static __always_inline bool find_thread(struct capture_draft *draft, struct task_struct *task,
					__u64 last_link)
{
	struct python_walk *walk = WALK(draft);

	walk->thread_pointer = thread_pointer(task);
	/* glibc has the tid in that descriptor too. */
	if (THREAD_POINTER_LAGS)
		walk->tid_address = (__u64)BPF_CORE_READ(task, clear_child_tid);
	walk->link = last_link;
	walk->thread = last_link ? user_word(last_link) : 0;
	if (walk->thread && enter_thread(draft))
		return true;

	walk->thread = walk->frame = 0;
	walk->interpreter =
		PYTHON_FIELD(draft, draft->bias + LAYOUT(draft)->runtime, runtime_interpreters);
	bpf_loop(PYTHON_THREADS_MAX, try_next_thread, &draft, 0);
	return walk->frame;
}

/*
 * Appends a string unless the capture has it, which keeps its size a multiple of the alignment. A
 * global function is verified only once, and has to check its pointers.
 */
__noinline int add_python_text(struct capture_draft *draft, __u64 string, struct python_text *ret)
{
	if (!draft || !ret)
		return 0;

	struct python_walk *walk = WALK(draft);
	__u64 index = string / 16 % PYTHON_KNOWN_TEXTS, offset = draft->record.size;

	if (string && walk->known_strings[index] == string) {
		*ret = walk->known_texts[index];
		return 0;
	}

	__u64 state = PYTHON_FIELD(draft, string, string_state), width = STRING_WIDTH(state);
	__u64 size = PYTHON_FIELD(draft, string, string_length) * width;
	__u64 data = string + (state & STRING_IS_ASCII ? LAYOUT(draft)->at.ascii_size
						       : LAYOUT(draft)->at.compact_size);
	bool is_cut = size > PYTHON_TEXT_MAX;

	/* An instance of a subclass has a pointer where others have their characters. */
	if (!(state & STRING_IS_COMPACT))
		data = user_word(string + LAYOUT(draft)->at.compact_size);
	*ret = (struct python_text){ 0 };
	barrier_var(size);
	if (size > PYTHON_TEXT_MAX)
		size = PYTHON_TEXT_MAX;
	barrier_var(offset);
	if (offset > RAW_CAPTURE_MAX || !read_user(draft->record.bytes + offset, size, data))
		return 0;
	*ret = (struct python_text){ offset, size, is_cut, width };
	draft->record.size = offset + ((size + PYTHON_ALIGNMENT - 1) & -PYTHON_ALIGNMENT);
	walk->known_strings[index] = string;
	walk->known_texts[index] = *ret;
	return 0;
}

/* Writes @entry at @offset, where room was left for it. */
static __always_inline void put_entry(struct capture_draft *draft, __u64 offset,
				      struct python_entry entry)
{
	entry.size = draft->record.size - offset;
	barrier_var(offset);
	if (offset <= RAW_CAPTURE_MAX)
		*(struct python_entry *)(draft->record.bytes + offset) = entry;
}

static __always_inline void add_mark(struct capture_draft *draft, enum python_entry_kind kind,
				     __u64 on_stack)
{
	__u64 offset = draft->record.size, distance = on_stack - draft->registers[RAW_SP];

	draft->record.size += sizeof(struct python_entry);
	put_entry(draft, offset,
		  (struct python_entry){ kind, .line_or_offset = distance >> 32 ? 0 : distance });
}

/* By its type's size, since a program can have moved PyCode_Type by a copy relocation. */
static __always_inline bool is_code(struct capture_draft *draft, __u64 object)
{
	__u64 type = PYTHON_FIELD(draft, object, object_type);

	if (!type || (type != WALK(draft)->code_type &&
		      PYTHON_FIELD(draft, type, type_size) != LAYOUT(draft)->at.code_size))
		return false;
	WALK(draft)->code_type = type;
	return true;
}

static __always_inline __u32 line_of(struct capture_draft *draft, __u64 code, __u64 instruction)
{
	struct line_search *search = &WALK(draft)->search;
	__u64 table = PYTHON_FIELD(draft, code, code_lines), minor = LAYOUT(draft)->minor;

	search->minor = minor;
	search->table = table + LAYOUT(draft)->at.bytes_data;
	if (!read_user(&search->size, sizeof(search->size), table + LAYOUT(draft)->at.bytes_length))
		return 0;
	if (minor >= 11)
		search->target =
			(__s64)(instruction - code - LAYOUT(draft)->at.code_instructions) >> 1;
	else
		search->target = (__s64)(__s32)instruction * (minor == 10 ? 2 : 1);
	return find_line(search, &WALK(draft)->line_steps_left);
}

/* Returns false if the walk's frame has no code object. */
static __always_inline bool add_frame(struct capture_draft *draft)
{
	struct python_walk *walk = WALK(draft);
	__u64 code = PYTHON_FIELD(draft, walk->frame, frame_code) & ~REFERENCE_TAGS;
	__u64 instruction = PYTHON_FIELD(draft, walk->frame, frame_instruction);
	__u64 place = code * HASH_FACTOR + (__u32)instruction, offset = draft->record.size;
	__u64 index = (place * HASH_FACTOR >> 32) % PYTHON_KNOWN_PLACES;
	struct python_entry *entry = &walk->known_entries[index];

	if (code && walk->known_places[index] == place) {
		draft->record.size += sizeof(*entry);
		put_entry(draft, offset, *entry);
		return true;
	}
	if (!is_code(draft, code))
		return false;
	walk->search.line = (__s32)PYTHON_FIELD(draft, code, code_first_line);
	if (walk->search.line == 0 && LAYOUT(draft)->minor >= 13) /* It follows an __init__. */
		return true;

	walk->known_places[index] = place;
	draft->record.size += sizeof(*entry);
	entry->kind = PYTHON_FRAME;
	entry->line_or_offset = line_of(draft, code, instruction);
	add_python_text(draft, PYTHON_FIELD(draft, code, code_name), &entry->name);
	add_python_text(draft, PYTHON_FIELD(draft, code, code_file), &entry->file);
	put_entry(draft, offset, *entry);
	return true;
}

static __always_inline void start_capture(struct capture_draft *draft)
{
	draft->record.size = 0;
	__builtin_memset(WALK(draft)->known_places, 0, sizeof(WALK(draft)->known_places));
	__builtin_memset(WALK(draft)->known_strings, 0, sizeof(WALK(draft)->known_strings));
}

/* The interpreter links a call before it gives that a frame. Its caller's frames are sound then. */
static __always_inline bool start_again_at_caller(struct capture_draft *draft)
{
	struct python_walk *walk = WALK(draft);

	if (!walk->call || !walk->is_first_call)
		return false;
	walk->is_first_call = false;
	walk->call = PYTHON_FIELD(draft, walk->call, call_previous);
	walk->frame = PYTHON_FIELD(draft, walk->call, call_frame);
	start_capture(draft);
	return true;
}

static long take_python_frame(__u64 step, struct capture_draft **pointer)
{
	struct capture_draft *draft = *pointer;
	struct python_walk *walk = WALK(draft);
	__u64 minor = LAYOUT(draft)->minor, previous = 0;

	if (draft->record.size >
	    RAW_CAPTURE_MAX - 2 * (PYTHON_TEXT_MAX + sizeof(struct python_entry)))
		return 1;
	if (!walk->frame) {
		add_mark(draft, PYTHON_ROOT, 0);
		return 1;
	}

	__u8 owner = minor < 11 ? 0 : PYTHON_FIELD(draft, walk->frame, frame_owner);
	bool is_marker = minor >= 12 && owner >= OWNED_BY_INTERPRETER;
	if (!read_user(&previous, sizeof(previous),
		       walk->frame + LAYOUT(draft)->at.frame_previous) ||
	    (!is_marker && !add_frame(draft)))
		return !start_again_at_caller(draft);

	/* In 3.11 the owner's place has a flag for the first frame of a call. */
	if (is_marker || minor < 11 || (minor == 11 && owner)) {
		__u64 caller = walk->call ? PYTHON_FIELD(draft, walk->call, call_previous) : 0;

		if (caller && PYTHON_FIELD(draft, caller, call_frame) != previous)
			return !start_again_at_caller(draft);
		add_mark(draft, PYTHON_CALL, is_marker ? walk->frame : walk->call);
		walk->call = caller;
		walk->is_first_call = false;
	}
	walk->frame = previous;
	return 0;
}

static __always_inline void capture_python(struct capture_draft *draft, struct task_struct *task)
{
	__u64 *last_link =
		bpf_task_storage_get(&python_threads, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	struct python_walk *walk = WALK(draft);

	walk->code_type = 0;
	if (find_thread(draft, task, last_link ? *last_link : 0)) {
		walk->is_first_call = true;
		walk->line_steps_left = PYTHON_LINE_STEPS_MAX;
		start_capture(draft);
		bpf_loop(PYTHON_FRAMES_MAX, take_python_frame, &draft, 0);
	}
	/* The link can lie in a freed state too, so one that has led to no code is not kept. */
	if (last_link)
		*last_link = walk->code_type ? walk->link : 0;
}

#undef LAYOUT
#undef WALK
