/*
 * V8's frames point at closures, which the garbage collector may move within milliseconds. This
 * follows the frame pointers, and notes which function each closure belongs to.
 *
 * The reader walks the stack again, and looks each closure up. So a false lead here costs time and
 * names, but gives no wrong name.
 *
 * The reader may find that the process has ended. So the first stack that has a function also has
 * its name.
 */
#pragma once

#include "bpf/capture-draft.h"
#include "bpf/v8-records.h"

#if defined(__TARGET_ARCH_x86)

#define V8_FUNCTION_REGISTER 14 /* %rdi */

#define V8_STEPS_MAX 1536
#define V8_RECENT_NOTES 32
#define V8_FRAME_SIZE_MAX (1024 * 1024)

/* Any frame of V8's has more callers than this, so a shorter chain started from something else. */
#define V8_CHAIN_MIN 4

/* How far up the stack native code may have saved the frame pointer, to use its register. */
#define V8_SEARCH_WORDS 256

/* The rest of a capture is kept for notes. */
#define V8_NAMES_END (RAW_CAPTURE_MAX * 2 / 3)
#define V8_GUESSES_SIZE (2 * sizeof(struct raw_v8_note))

/* A name is sent again after 2 to this power of nanoseconds, in case it has been lost. */
#define V8_RESEND_SHIFT 33
#define V8_SENT_NAMES 4096

#define V8_STRING_HOPS 16
#define V8_TEXT_IS_WIDE 256
#define V8_DATA_URL 0x3a61746164ULL /* "data:" */

/* Hashes of the functions whose names have been sent. Forgetting one does no harm. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, V8_SENT_NAMES);
	__type(key, __u32);
	__type(value, __u64);
} v8_sent_names SEC(".maps");

/* A string is copied piece by piece. Names that V8 infers are made of several. */
struct v8_text_copy {
	__u64 piece, rest; /* Both are 0 once it is complete. */
	__u64 start, size, length, whole_length;
};

struct v8_chain {
	__u64 frame, pc, floor; /* The next frame, which must not lie below @floor. */
	__u64 length;
	__u64 is_past_entry, next_exit_frame;
	__u64 script, script_id; /* Of the last function. Neighbours mostly share them. */
	__u64 named_script;
	__u64 search_start, n_searched;
	__u64 recent[V8_RECENT_NOTES]; /* Their hashes. A recursion needs only a few notes. */
	__u64 salt;
	struct v8_text_copy text;
	struct raw_v8_note note;
	struct v8_frame_words words;
	__u64 shared[V8_SHARED_SIZE_MAX / sizeof(__u64)];
	__u64 top[V8_SEARCH_WORDS];
};

_Static_assert(sizeof(struct v8_chain) <= CAPTURE_SCRATCH_WORDS * sizeof(__u64), "it must fit");

#define V8_LAYOUT(draft) ((const struct raw_v8_layout *)(draft)->runtime.layout)
#define V8_CHAIN(draft) ((struct v8_chain *)(draft)->scratch)
#define V8_SHARED_WORD(draft, field) \
	V8_CHAIN(draft)->shared[V8_LAYOUT(draft)->field % V8_SHARED_SIZE_MAX / sizeof(__u64)]

/* It is negative if it cannot be read. */
static __always_inline int v8_type_of_map(const struct capture_draft *draft, __u64 map)
{
	__u16 type;

	return read_user(&type, sizeof(type), map - 1 + V8_LAYOUT(draft)->map_type) ? type : -1;
}

static long v8_copy_piece(__u64 hop, struct capture_draft **pointer)
{
	struct capture_draft *draft = *pointer;
	struct v8_text_copy *copy = &V8_CHAIN(draft)->text;
	struct v8_string_words words;

	read_user(&words, sizeof(words), copy->piece - 1);

	int type = v8_type_of_map(draft, words.map), form = type & V8_STRING_FORM_MASK;
	if (type >= V8_FIRST_NONSTRING_TYPE && hop == 0)
		copy->piece = 0;
	if (type < 0 || type >= V8_FIRST_NONSTRING_TYPE)
		return 1;
	if (hop == 0)
		copy->whole_length = words.length;
	if (form == V8_STRING_THIN || (form == V8_STRING_CONS && !copy->rest)) {
		copy->piece = words.first;
		copy->rest = form == V8_STRING_CONS ? words.second : copy->rest;
		return 0;
	}

	__u64 size = (__u64)words.length << !(type & V8_STRING_ONE_BYTE),
	      offset = copy->start + copy->size,
	      data = copy->piece - 1 + __builtin_offsetof(struct v8_string_words, first);
	if (form == V8_STRING_EXTERNAL && !(type & V8_STRING_UNCACHED))
		data = words.second;
	else if (form != V8_STRING_SEQUENTIAL)
		return 1;
	barrier_var(size);
	barrier_var(offset);
	if (size > RAW_V8_TEXT_MAX || offset > RAW_CAPTURE_MAX ||
	    !read_user(&draft->record.bytes[offset], size, data))
		return 1;
	copy->size += size;
	copy->length += words.length;
	copy->piece = copy->rest;
	copy->rest = 0;
	return copy->piece == 0;
}

/*
 * Puts a string at @offset in the capture, and returns its size, plus V8_TEXT_IS_WIDE if it is; or
 * -1. Anything but a string counts as an empty one. A global function is verified only once.
 */
__noinline int v8_put_text(struct capture_draft *draft, __u64 string, __u64 offset)
{
	struct capture_draft *pointer = draft;

	if (!pointer || !v8_is_object(string))
		return 0;

	struct v8_text_copy *copy = &V8_CHAIN(pointer)->text;
	*copy = (struct v8_text_copy){ .piece = string, .start = offset };
	bpf_loop(V8_STRING_HOPS, v8_copy_piece, &pointer, 0);
	if (copy->piece || copy->length != copy->whole_length || copy->size > RAW_V8_TEXT_MAX)
		return -1;
	if (copy->size == copy->length)
		return (int)copy->size;
	return copy->size == 2 * copy->length ? (int)copy->size + V8_TEXT_IS_WIDE : -1;
}

/* Puts the names of the function in the note after its place in the capture, and sets its flags. */
static __always_inline void v8_name_function(struct capture_draft *draft)
{
	const struct raw_v8_layout *layout = V8_LAYOUT(draft);
	struct v8_chain *chain = V8_CHAIN(draft);
	__u64 scope = V8_SHARED_WORD(draft, shared_name) - 1,
	      offset = draft->record.size + sizeof(chain->note);
	int type = v8_type_of_map(draft, user_word(chain->script - 1));
	struct v8_scope_words words;
	struct v8_scope_names names;

	read_user(&words, sizeof(words), scope);
	/* A builtin has a plain string there. */
	if (v8_type_of_map(draft, words.map) != (int)layout->scope_info_type) {
		if (type >= 0 && type != (int)layout->script_type)
			chain->note.flags = RAW_V8_BUILTIN;
		return;
	}
	if (type != (int)layout->script_type)
		return;

	v8_find_scope_names(layout, &words, &names);
	int name = v8_put_text(draft, names.name ? user_word(scope + names.name) : 0, offset);
	if (name >= 0 && (__u8)name == 0 && names.inferred_name)
		name = v8_put_text(draft, user_word(scope + names.inferred_name), offset);
	if (name < 0)
		return;

	bool is_same = chain->script == chain->named_script;
	offset += (__u8)name;
	int script =
		is_same ? 0
			: v8_put_text(draft, user_word(chain->script - 1 + layout->script_name),
				      offset);
	barrier_var(offset);
	if (script < 0 || offset > RAW_CAPTURE_MAX)
		return;
	/* The rest of such a URL is the source itself. */
	if ((__u8)script > 5 && (*(__u64 *)&draft->record.bytes[offset] << 24) == V8_DATA_URL << 24)
		script = 5;
	chain->named_script = chain->script;
	chain->note.initializer = v8_initializer_of(layout, V8_SHARED_WORD(draft, shared_flags));
	chain->note.name_size = (__u8)name;
	chain->note.script_name_size = (__u8)script;
	chain->note.flags = RAW_V8_NAMED | (is_same ? RAW_V8_SAME_SCRIPT : 0) |
			    (name & V8_TEXT_IS_WIDE ? RAW_V8_WIDE_NAME : 0) |
			    (script & V8_TEXT_IS_WIDE ? RAW_V8_WIDE_SCRIPT : 0);
}

/* Starts a note, whose function stays 0 unless @closure is one. */
static __always_inline void v8_start_note(struct capture_draft *draft, __u64 closure, __u64 pc)
{
	struct v8_chain *chain = V8_CHAIN(draft);
	__u64 code[2];

	read_user(code, sizeof(code), pc - V8_CODE_HASH_BEFORE);
	chain->note =
		(struct raw_v8_note){ closure, .pc = (__u32)pc, .code_hash = v8_hash_code(code),
				      .thread = (__u32)bpf_get_current_pid_tgid() };
	if (!v8_is_object(closure))
		return;

	__u64 shared = user_word(closure - 1 + V8_LAYOUT(draft)->function_shared);
	__u32 size = (V8_LAYOUT(draft)->shared_flags & (V8_SHARED_SIZE_MAX - 8)) + 8;
	if (!v8_is_object(shared) || !read_user(chain->shared, size, shared - 1))
		return;

	__u64 script = V8_SHARED_WORD(draft, shared_script);
	if (script != chain->script) {
		chain->script = script;
		chain->script_id = user_word(script - 1 + V8_SCRIPT_ID) >> 32;
	}
	chain->note.function =
		(struct raw_v8_function){ shared, (__u32)chain->script_id,
					  (__u32)(V8_SHARED_WORD(draft, shared_flags) >> 32) };
}

static __always_inline void v8_send_name_once(struct capture_draft *draft)
{
	const struct v8_chain *chain = V8_CHAIN(draft);
	const struct raw_v8_function *function = &chain->note.function;
	__u64 hash = v8_mix(v8_mix(chain->salt, function->shared),
			    (__u64)function->script_id << 32 | function->literal_id);
	__u32 index = (__u32)(v8_mix(hash, 0) >> 32) % V8_SENT_NAMES;
	__u64 *sent = bpf_map_lookup_elem(&v8_sent_names, &index);

	if (!sent || *sent == hash || draft->record.size > V8_NAMES_END)
		return;
	*sent = hash;
	v8_name_function(draft);
}

static __always_inline void v8_add_note(struct capture_draft *draft)
{
	struct v8_chain *chain = V8_CHAIN(draft);
	struct raw_v8_note *note = &chain->note;
	__u64 hash = v8_mix(v8_mix(chain->words.function, chain->pc), 0),
	      *recent = &chain->recent[(hash >> 32) % V8_RECENT_NOTES];

	if (*recent == hash)
		return;
	*recent = hash;
	v8_start_note(draft, chain->words.function, chain->pc);
	if (!note->function.shared)
		return;
	v8_send_name_once(draft);

	__u64 offset = draft->record.size;
	barrier_var(offset);
	if (offset > RAW_CAPTURE_MAX - sizeof(*note))
		return;
	*(struct raw_v8_note *)&draft->record.bytes[offset] = *note;
	draft->record.size =
		(offset + sizeof(*note) + note->name_size + note->script_name_size + 7) & ~7U;
}

/*
 * The chain has ended, perhaps in native code that keeps no frame pointer. An entry frame knows
 * where it goes on; otherwise the words above are tried in turn. Returns 1 to give up.
 */
static __always_inline long v8_mend_chain(struct capture_draft *draft)
{
	struct v8_chain *chain = V8_CHAIN(draft);

	chain->pc = 0;
	if (chain->length >= V8_CHAIN_MIN && chain->is_past_entry) {
		chain->frame = chain->next_exit_frame;
		chain->is_past_entry = false;
		return chain->frame == 0;
	}
	if (chain->length >= V8_CHAIN_MIN) {
		chain->search_start = chain->floor;
		chain->n_searched = 0;
	}

	__u64 i = chain->n_searched;
	if (i >= V8_SEARCH_WORDS ||
	    (i == 0 && !read_user(chain->top, sizeof(chain->top), chain->search_start)))
		return 1;
	chain->frame = chain->top[i];
	chain->floor = chain->search_start + (i + 1) * sizeof(__u64);
	chain->n_searched = i + 1;
	chain->length = chain->is_past_entry = 0;
	return 0;
}

static long v8_take_frame(__u64 step, struct capture_draft **pointer)
{
	struct capture_draft *draft = *pointer;
	struct v8_chain *chain = V8_CHAIN(draft);
	struct v8_frame_words *words = &chain->words;
	__u64 frame = chain->frame;

	if (frame % sizeof(__u64) || frame - chain->floor > V8_FRAME_SIZE_MAX ||
	    !read_user(words, sizeof(*words), frame - V8_FRAME_WORDS_BELOW))
		return v8_mend_chain(draft);
	if (v8_is_entry_marker(words->context)) {
		chain->is_past_entry = true;
		chain->next_exit_frame = words->next_exit_frame;
	} else if (v8_is_object(words->context) && v8_is_object(words->function)) {
		v8_add_note(draft);
	}
	chain->length++;
	chain->floor = frame + 2 * sizeof(__u64);
	chain->frame = words->caller_frame;
	chain->pc = words->return_address;
	return draft->record.size > RAW_CAPTURE_MAX - sizeof(chain->note);
}

static __always_inline void capture_node(struct capture_draft *draft)
{
	struct raw_v8_note *first = (void *)draft->record.bytes;
	struct v8_chain *chain = V8_CHAIN(draft);
	__u64 sp = draft->registers[RAW_SP];
	struct capture_draft *pointer = draft;

	__builtin_memset(chain, 0, __builtin_offsetof(struct v8_chain, salt));
	chain->salt = v8_mix(bpf_get_current_pid_tgid(), bpf_ktime_get_ns() >> V8_RESEND_SHIFT);
	chain->frame = draft->registers[RAW_FRAME_POINTER];
	chain->pc = draft->registers[RAW_PC];
	chain->floor = chain->search_start = sp;
	draft->record.size = V8_GUESSES_SIZE;
	bpf_loop(V8_STEPS_MAX, v8_take_frame, &pointer, 0);
	if (draft->record.size == V8_GUESSES_SIZE) {
		draft->record.size = 0;
		return;
	}
	v8_start_note(draft, draft->registers[V8_FUNCTION_REGISTER], draft->registers[RAW_PC]);
	first[0] = chain->note;

	/* An epilogue moves the stack pointer to the frame, and then pops the frame pointer. */
	__u64 left = draft->registers[RAW_FRAME_POINTER] == sp ? sp : sp - sizeof(__u64);
	v8_start_note(draft, user_word(left - 2 * sizeof(__u64)), user_word(sp));
	first[1] = chain->note;
}

#else

static __always_inline void capture_node(struct capture_draft *draft)
{
}

#endif
