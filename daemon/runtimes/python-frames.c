#include "runtimes/python-frames.h"

#include "base/escape.h"
#include "bpf/python-records.h"

#define LOOP_FRAME_SIZE_MAX 4096
#define NOWHERE SIZE_MAX

/* How Python keeps a byte of a path that is not UTF-8. */
#define ESCAPED_BYTES_FIRST 0xdc80
#define ESCAPED_BYTES_LAST 0xdcff

struct interpreter_call {
	size_t first, n;  /* Among the Python frames. */
	uint64_t address; /* In its native frame, or 0. */
	size_t place;	  /* The native frame that it replaces, or else precedes. */
	bool replaces;
};

struct splice {
	const struct raw_capture *capture;
	struct interpreter_loop loop;
	struct frame_maker *maker;
	struct frame_list *native;

	ARRAY(struct frame) frames;
	ARRAY(struct interpreter_call) calls;
	bool has_root, has_addresses;
	struct buffer name, file;
};

static void splice_done(struct splice *splice)
{
	free(splice->frames.items);
	free(splice->calls.items);
	buffer_done(&splice->name);
	buffer_done(&splice->file);
}

static struct slice decode_text(const struct raw_capture *capture, struct python_text text,
				struct buffer *utf8)
{
	unsigned width = text.width;

	if ((width != 1 && width != 2 && width != 4) ||
	    text.offset + text.size + 0U > capture->size)
		return (struct slice){ 0 };

	struct cursor characters = cursor_over(capture->bytes + text.offset, text.size);
	unsigned all_bits = 0;
	for (size_t i = 0; i < text.size; i++)
		all_bits |= characters.at[i];
	if (width == 1 && all_bits < 0x80 && !text.is_cut)
		return (struct slice){ (const char *)characters.at, text.size };

	utf8->size = 0;
	while (cursor_left(&characters) >= width) {
		uint32_t character = (uint32_t)cursor_le(&characters, width);

		if (character >= ESCAPED_BYTES_FIRST && character <= ESCAPED_BYTES_LAST)
			buffer_put_byte(utf8, (uint8_t)character);
		else
			buffer_put_character(utf8, character);
	}
	if (text.is_cut)
		buffer_puts(utf8, "…");
	return (struct slice){ (const char *)utf8->data, utf8->size };
}

static int add_frame(struct splice *splice, const struct python_entry *entry)
{
	struct slice name = decode_text(splice->capture, entry->name, &splice->name),
		     file = decode_text(splice->capture, entry->file, &splice->file);
	struct frame frame;

	if (splice->name.failed || splice->file.failed)
		return -ENOMEM;
	return frame_maker_function(splice->maker, LANGUAGE_PYTHON, name, file,
				    entry->line_or_offset, &frame)
		       ?: array_push(&splice->frames, frame);
}

/* A call without frames is just beginning or ending, and stays as it is. */
static int end_call(struct splice *splice, uint32_t offset)
{
	const struct interpreter_call *calls = splice->calls.items;
	size_t n = splice->calls.n, first = n ? calls[n - 1].first + calls[n - 1].n : 0;

	if (first == splice->frames.n)
		return 0;
	splice->has_addresses |= offset > 0;
	return array_push(&splice->calls,
			  (struct interpreter_call){ first, splice->frames.n - first,
						     offset ? splice->capture->sp + offset : 0,
						     NOWHERE });
}

static int read_capture(struct splice *splice)
{
	struct cursor entries = cursor_over(splice->capture->bytes, splice->capture->size);
	struct python_entry entry;
	struct frame unknown;
	int r = 0;

	while (r == 0 && !splice->has_root && cursor_left(&entries) >= sizeof(entry)) {
		cursor_copy(&entries, &entry, sizeof(entry));
		cursor_take(&entries, saturating_sub(entry.size, sizeof(entry)));
		splice->has_root = entry.kind == PYTHON_ROOT;
		r = entry.kind == PYTHON_FRAME ? add_frame(splice, &entry)
					       : end_call(splice, entry.line_or_offset);
	}
	if (r < 0 || splice->has_root || splice->frames.n == 0)
		return r;
	return frame_maker_unknown(splice->maker, &unknown)
		       ?: array_push(&splice->frames, unknown) ?: end_call(splice, 0);
}

static bool is_in_interpreter(const struct splice *splice, size_t index)
{
	const struct frame *frame = &splice->native->frames[index];

	return frame->kind == FRAME_FILE &&
	       (!splice->loop.file || frame->file == splice->loop.file);
}

static bool is_in_loop(const struct splice *splice, size_t index)
{
	return is_in_interpreter(splice, index) &&
	       splice->native->frames[index].address - splice->loop.start <
		       splice->loop.end - splice->loop.start;
}

/* 0 if it is not known. */
static uint64_t frame_size(const struct frame_list *list, size_t index)
{
	return index + 1 < list->depth && list->stack_pointers[index]
		       ? saturating_sub(list->stack_pointers[index + 1],
					list->stack_pointers[index])
		       : 0;
}

static bool frame_holds(const struct splice *splice, size_t index, uint64_t address)
{
	uint64_t size = frame_size(splice->native, index)
				?: is_in_loop(splice, index) ? LOOP_FRAME_SIZE_MAX
							     : 0;

	return is_in_interpreter(splice, index) &&
	       address - splice->native->stack_pointers[index] < size;
}

static void place_by_address(struct splice *splice)
{
	size_t next = 0;

	for (size_t i = 0; i < splice->calls.n; i++) {
		struct interpreter_call *call = &splice->calls.items[i];

		for (size_t at = next; call->address && at < splice->native->depth; at++) {
			if (frame_holds(splice, at, call->address)) {
				call->place = at;
				call->replaces = true;
				next = at + 1;
				break;
			}
		}
	}
}

/* A compiler moves the loop's rare paths out of its symbol. Their frames have its size, though. */
static bool may_be_loop(const struct splice *splice, size_t index, uint64_t cold_size)
{
	return is_in_loop(splice, index) || (cold_size && is_in_interpreter(splice, index) &&
					     frame_size(splice->native, index) == cold_size);
}

static size_t count_loops(const struct splice *splice, uint64_t cold_size)
{
	size_t n = 0;

	for (size_t i = 0; i < splice->native->depth; i++)
		n += may_be_loop(splice, i, cold_size);
	return n;
}

/* From the root if both lists have it, since the innermost call may have no Python frame yet. */
static void place_in_order(struct splice *splice)
{
	const struct frame_list *native = splice->native;
	size_t n_calls = splice->calls.n - !splice->has_root, n_loops = count_loops(splice, 0);
	uint64_t cold_size = 0;

	for (size_t i = 0; n_loops < n_calls && i < native->depth; i++)
		if (is_in_loop(splice, i))
			cold_size = frame_size(native, i) ?: cold_size;
	n_loops = count_loops(splice, cold_size);

	bool has_roots = splice->has_root && native->whole;
	size_t skipped_loops = has_roots ? saturating_sub(n_loops, n_calls) : 0;
	size_t call = has_roots ? saturating_sub(n_calls, n_loops) : 0;

	for (size_t i = 0; i < native->depth && call < n_calls; i++) {
		if (!may_be_loop(splice, i, cold_size))
			continue;
		if (skipped_loops > 0) {
			skipped_loops--;
			continue;
		}
		splice->calls.items[call].place = i;
		splice->calls.items[call++].replaces = true;
	}
}

/* Each goes before the next that has a place; the last ones before the next loop, or the root. */
static void place_the_rest(struct splice *splice)
{
	const struct frame_list *native = splice->native;
	size_t after = 0;

	for (size_t i = 0; i < splice->calls.n; i++)
		if (splice->calls.items[i].replaces)
			after = splice->calls.items[i].place + 1;

	size_t place = after;
	while (place < native->depth && !is_in_loop(splice, place))
		place++;
	if (place == native->depth && native->whole) {
		place = after;
		while (place + 1 < native->depth && !is_in_interpreter(splice, place))
			place++;
	}
	for (size_t i = splice->calls.n; i-- > 0;) {
		struct interpreter_call *call = &splice->calls.items[i];

		if (!call->replaces)
			call->place = place;
		place = call->place;
	}
}

/* From the root down, so that no frame is overwritten before it has moved. */
static void merge(struct splice *splice)
{
	struct frame_list *list = splice->native;
	size_t from = list->depth, to = list->depth + splice->frames.n;

	for (size_t i = 0; i < splice->calls.n; i++)
		to -= splice->calls.items[i].replaces;
	list->depth = MIN(to, (size_t)FRAME_LIST_ROOM);
	if (to > FRAME_LIST_ROOM) {
		list->whole = false;
		list->ran_out = true;
	}
	for (size_t i = splice->calls.n; i-- > 0;) {
		const struct interpreter_call *call = &splice->calls.items[i];

		for (; from > call->place + call->replaces; from--)
			if (--to < list->depth)
				list->frames[to] = list->frames[from - 1];
		from = call->place;
		for (size_t k = call->n; k-- > 0;)
			if (--to < list->depth)
				list->frames[to] = splice->frames.items[call->first + k];
	}
}

int python_frames_splice(const struct raw_capture *capture, struct interpreter_loop loop,
			 struct frame_maker *maker, struct frame_list *list)
{
	_cleanup_(splice_done) struct splice splice = { capture, loop, maker, list };

	int r = read_capture(&splice);
	if (r < 0 || splice.calls.n == 0)
		return r;
	if (splice.has_addresses)
		place_by_address(&splice);
	else
		place_in_order(&splice);
	place_the_rest(&splice);
	merge(&splice);
	return 0;
}
