#include "runtimes/v8/sites.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "runtimes/v8/code.h"
#include "runtimes/v8/positions.h"

#define INLINING_DEPTH_MAX 48
#define RETRY_PAUSE (SECOND / 2)

#define CODE_KIND_MASK 15

/* Sparkplug's code loads two registers, and then calls a builtin that builds its frame. */
#define BASELINE_FRAMELESS_SIZE 16

/* From V8 13 on, deoptimization data points at its function through this field of a wrapper. */
#define WRAPPER_SHARED 8

/* Elements of deoptimization data, counted from its list of inlined calls. */
enum {
	DATA_FUNCTION = -1,
	DATA_EXITS = 1, /* Their offset in the code. */
	DATA_FIRST_EXIT = 4,
	EXIT_ELEMENTS = 3,
	EXIT_RETURN_OFFSET = 2,
	EXIT_SIZE = 4, /* In bytes of code. */
};

#define TRAP 0xcc

/* An element of the list of inlined calls. */
struct v8_inlining {
	uint64_t call_position;
	int32_t literal_index;
	uint32_t unused;
};

struct v8_site_draft {
	bool is_lacking;
	enum v8_framing framing;
	uint32_t n_frames;
	struct v8_site_frame frames[INLINING_DEPTH_MAX + 1];
};

static void add_frame(struct v8_heap *heap, struct v8_site_draft *draft,
		      const struct v8_function *function, int32_t position)
{
	uint32_t line = position < 0 ? 0 : v8_function_line(heap, function, (uint32_t)position);

	draft->is_lacking |= line == 0;
	draft->frames[draft->n_frames++] = (struct v8_site_frame){ function, line };
}

static struct v8_position find_position(struct v8_heap *heap, uint64_t pointer, int64_t offset)
{
	_cleanup_(buffer_done) struct buffer bytes = { 0 };
	struct v8_object table;

	v8_object_read(heap, pointer, &table);
	v8_array_bytes(heap, &table, V8_ARRAY_DATA, &bytes);
	return v8_position_find(heap->layout.version, cursor_over(bytes.data, bytes.size), offset);
}

static uint64_t positions_of(const struct v8_heap *heap, const struct v8_object *bytecode)
{
	return v8_field(bytecode, heap->layout.version->bytecode_positions);
}

static bool find_bytecode_offset(struct v8_heap *heap, const struct v8_object *code,
				 const struct v8_object *bytecode, uint64_t offset, int64_t *ret)
{
	_cleanup_(buffer_done) struct buffer sizes = { 0 }, bytes = { 0 };
	struct v8_object table;

	v8_object_read(heap, v8_field(code, heap->layout.version->code_positions), &table);
	return v8_array_bytes(heap, &table, V8_ARRAY_DATA, &sizes) &&
	       v8_array_bytes(heap, bytecode, heap->layout.bytecode_data, &bytes) &&
	       v8_bytecode_offset_find(heap->layout.version, cursor_over(sizes.data, sizes.size),
				       cursor_over(bytes.data, bytes.size), offset, ret);
}

static bool draft_baseline(struct v8_heap *heap, const struct v8_function *function,
			   const struct v8_object *code, uint64_t offset,
			   struct v8_site_draft *draft)
{
	const struct v8_layout *layout = &heap->layout;
	struct v8_object bytecode, data;
	int32_t position = -1;
	int64_t bytecode_offset;

	if (v8_object_read(heap, v8_field(code, layout->version->code_data), &data) ==
	    layout->type.interpreter_data)
		v8_object_read(heap, v8_field(&data, V8_INTERPRETER_DATA_BYTECODE), &data);
	if (!v8_function_bytecode(heap, function, &bytecode) || data.address != bytecode.address)
		return false;
	if (v8_is_object(positions_of(heap, &bytecode)) &&
	    find_bytecode_offset(heap, code, &bytecode, offset, &bytecode_offset))
		position =
			find_position(heap, positions_of(heap, &bytecode), bytecode_offset).offset;
	add_frame(heap, draft, function, position);
	if (offset < BASELINE_FRAMELESS_SIZE)
		draft->framing = V8_FRAMELESS;
	return true;
}

static bool is_data_of(struct v8_heap *heap, const struct v8_object *data,
		       const struct v8_function *function)
{
	uint64_t shared =
		v8_array_element(heap, data, heap->layout.inlinings_index + DATA_FUNCTION);

	return shared == function->id.shared ||
	       (v8_is_object(shared) &&
		v8_read_word(heap, shared - 1 + WRAPPER_SHARED) == function->id.shared);
}

/* Adds the functions that are inlined at *@position, and moves that to the outermost call. */
static bool add_inlined(struct v8_heap *heap, const struct v8_function *outer,
			const struct v8_object *data, struct v8_position *position,
			struct v8_site_draft *draft)
{
	_cleanup_(buffer_done) struct buffer inlinings = { 0 };
	struct v8_object literals, array;
	struct v8_inlining inlining;

	v8_object_read(heap, v8_array_element(heap, data, heap->layout.literals_index), &literals);
	v8_object_read(heap, v8_array_element(heap, data, heap->layout.inlinings_index), &array);
	v8_array_bytes(heap, &array, V8_ARRAY_DATA, &inlinings);

	while (position->inlining != V8_NOT_INLINED) {
		size_t at = (size_t)position->inlining * sizeof(inlining);
		const struct v8_function *function = outer;

		if (draft->n_frames == INLINING_DEPTH_MAX || at + sizeof(inlining) > inlinings.size)
			return false;
		memcpy(&inlining, inlinings.data + at, sizeof(inlining));
		if (inlining.literal_index != V8_NOT_INLINED) {
			uint64_t shared =
				v8_array_element(heap, &literals, (uint32_t)inlining.literal_index);

			function = v8_function_find(heap, v8_identify_shared(heap, shared));
		}
		if (!function || !function->script)
			return false;
		add_frame(heap, draft, function, position->offset);
		*position = v8_position_unpack(inlining.call_position);
	}
	return true;
}

/*
 * V8 deoptimizes a frame by making it return to an exit at the end of its code. This finds the call
 * that it stands for. False if that is not recorded, as in Maglev's code.
 */
static bool undo_deoptimization(struct v8_heap *heap, const struct v8_object *data,
				uint64_t *offset)
{
	uint32_t index = heap->layout.inlinings_index,
		 exits = (uint32_t)v8_smi(v8_array_element(heap, data, index + DATA_EXITS));

	if (exits == 0 || *offset + 1 < exits)
		return true;

	uint64_t distance = *offset + 1 - exits,
		 entry = index + DATA_FIRST_EXIT + distance / EXIT_SIZE * EXIT_ELEMENTS;
	*offset = (uint32_t)v8_smi(v8_array_element(heap, data, entry + EXIT_RETURN_OFFSET)) - 1U;
	return distance % EXIT_SIZE == 0 && *offset + 1 < exits;
}

static bool draft_optimized(struct v8_heap *heap, const struct v8_function *function,
			    const struct v8_object *code, uint64_t offset,
			    struct v8_site_draft *draft)
{
	const struct v8_layout *layout = &heap->layout;
	struct v8_object data;

	v8_object_read(heap, v8_field(code, layout->version->code_data), &data);
	if (!is_data_of(heap, &data, function))
		return false;

	struct v8_position position = { -1, V8_NOT_INLINED };
	if (undo_deoptimization(heap, &data, &offset))
		position = find_position(heap, v8_field(code, layout->version->code_positions),
					 (int64_t)offset);
	if (position.inlining != V8_NOT_INLINED &&
	    !add_inlined(heap, function, &data, &position, draft)) {
		draft->n_frames = 0;
		position.offset = -1;
	}
	add_frame(heap, draft, function, position.offset);
	return true;
}

static const struct v8_site *keep_site(struct v8_heap *heap, uint64_t key,
				       const struct v8_site_draft *draft)
{
	size_t size = draft->n_frames * sizeof(draft->frames[0]);
	struct v8_site *site = v8_cache_get(heap, V8_SITES, key);

	if (site && heap->memory->is_gone)
		return site;
	if (!site || site->n_frames != draft->n_frames)
		site = v8_cache_add(heap, V8_SITES, key, sizeof(*site) + size);
	if (!site)
		return NULL;
	site->expiry = draft->is_lacking ? heap->time + RETRY_PAUSE : UINT64_MAX;
	site->framing = draft->framing;
	site->n_frames = draft->n_frames;
	memcpy(site->frames, draft->frames, size);
	return site;
}

bool v8_code_hash_now(struct v8_heap *heap, uint64_t pc, uint32_t *ret)
{
	__u64 words[2];

	if (!v8_read(heap, pc - V8_CODE_HASH_BEFORE, words, sizeof(words)))
		return false;
	*ret = v8_hash_code(words);
	return true;
}

/*
 * The function may have been compiled anew, to the same address. But V8 14 overwrites code that it
 * has deoptimized with traps, all but some operands, and leaves its tables alone.
 */
static bool is_same_code(struct v8_heap *heap, struct v8_code_place place)
{
	__u64 words[2];
	size_t n_traps = 0;

	if (!v8_read(heap, place.pc - V8_CODE_HASH_BEFORE, words, sizeof(words)))
		return false;
	for (size_t i = 0; i < sizeof(words); i++)
		n_traps += ((uint8_t *)words)[i] == TRAP;
	return v8_hash_code(words) == place.hash || n_traps >= sizeof(words) / 4;
}

const struct v8_site *v8_site_in_code(struct v8_heap *heap, const struct v8_function *function,
				      struct v8_code_place place)
{
	const struct v8_version *version = heap->layout.version;
	uint64_t address = place.pc - !place.interrupted,
		 key = v8_mix(v8_mix(v8_function_key(function->id), address), place.hash);
	const struct v8_site *site = v8_cache_get(heap, V8_SITES, key);
	struct v8_site_draft draft = { 0 };
	struct v8_object code;

	if (site && heap->time < site->expiry)
		return site;
	if (!is_same_code(heap, place) || !v8_code_find(heap, address, &code))
		return site;
	if (place.interrupted)
		draft.framing = v8_framing_at(heap, place.pc);

	uint64_t offset = address - v8_field(&code, version->code_start);
	bool is_baseline = (v8_field_32(&code, version->code_flags) & CODE_KIND_MASK) ==
			   heap->layout.baseline_kind;
	if (!(is_baseline ? draft_baseline : draft_optimized)(heap, function, &code, offset,
							      &draft))
		return site;
	return keep_site(heap, key, &draft);
}

const struct v8_site *v8_site_in_bytecode(struct v8_heap *heap, const struct v8_function *function,
					  int64_t offset)
{
	uint64_t key = v8_mix(v8_function_key(function->id), (uint64_t)offset);
	const struct v8_site *site = v8_cache_get(heap, V8_SITES, key);
	struct v8_site_draft draft = { 0 };
	struct v8_object bytecode;
	int32_t position = -1;

	if (site && heap->time < site->expiry)
		return site;
	if (v8_function_bytecode(heap, function, &bytecode)) {
		if (offset >= v8_smi(v8_field(&bytecode, V8_ARRAY_LENGTH)))
			return NULL;
		position = find_position(heap, positions_of(heap, &bytecode), offset).offset;
	}
	add_frame(heap, &draft, function, position);
	return keep_site(heap, key, &draft);
}
