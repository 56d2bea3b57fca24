#include "runtimes/v8/functions.h"

#include "base/cleanup.h"

/* In V8 11, a DebugInfo takes the place of the script while a debugger or coverage needs one. */
#define DEBUG_INFO_SCRIPT 24

static struct raw_v8_function read_shared(struct v8_heap *heap, uint64_t pointer,
					  struct v8_object *shared, struct v8_object *script)
{
	const struct v8_layout *layout = &heap->layout;

	if (v8_object_read(heap, pointer, shared) != layout->type.shared ||
	    v8_object_read(heap, v8_field(shared, layout->shared_script), script) == V8_NO_TYPE)
		return (struct raw_v8_function){ 0 };

	struct raw_v8_function id = {
		.shared = pointer,
		.script_id = (uint32_t)v8_smi(v8_field(script, V8_SCRIPT_ID)),
		.literal_id = v8_field_32(shared, layout->shared_flags + sizeof(uint32_t)),
	};
	if (script->type == layout->type.debug_info)
		v8_object_read(heap, v8_field(script, DEBUG_INFO_SCRIPT), script);
	return id;
}

static bool read_again(struct v8_heap *heap, struct raw_v8_function id, struct v8_object *shared,
		       struct v8_object *script)
{
	struct raw_v8_function now = read_shared(heap, id.shared, shared, script);

	return now.shared && memcmp(&now, &id, sizeof(id)) == 0;
}

struct raw_v8_function v8_identify_shared(struct v8_heap *heap, uint64_t shared)
{
	struct v8_object object, script;

	return read_shared(heap, shared, &object, &script);
}

static bool append_name(struct v8_heap *heap, const struct v8_object *scope, uint64_t offset,
			struct buffer *name)
{
	struct v8_object string;
	uint64_t pointer;

	if (name->size > 0 || offset == 0)
		return true;
	if (!v8_read(heap, scope->address + offset, &pointer, sizeof(pointer)))
		return false;
	if (v8_object_read(heap, pointer, &string) == V8_NO_TYPE)
		return v8_is_smi(pointer);
	return !v8_is_string(&string) || v8_string_append(heap, &string, name);
}

static void name_initializer(enum v8_initializer initializer, struct buffer *name)
{
	if (initializer != V8_NO_INITIALIZER)
		buffer_puts(name, initializer == V8_INSTANCE_INITIALIZER
					  ? "<instance_members_initializer>"
					  : "<static_initializer>");
}

/* A function that has run has a ScopeInfo. */
static bool read_name(struct v8_heap *heap, const struct v8_object *shared,
		      const struct v8_object *scope, struct buffer *name)
{
	const struct raw_v8_layout layout = v8_layout_for_capture(&heap->layout);
	struct v8_scope_words words;
	struct v8_scope_names names;

	if (scope->type != layout.scope_info_type)
		return false;
	name_initializer(v8_initializer_of(&layout, v8_field(shared, layout.shared_flags)), name);
	memcpy(&words, scope->words, sizeof(words));
	v8_find_scope_names(&layout, &words, &names);
	return append_name(heap, scope, names.name, name) &&
	       append_name(heap, scope, names.inferred_name, name);
}

static const struct v8_function *keep_function(struct v8_heap *heap, uint64_t key,
					       struct v8_function function,
					       const struct buffer *name)
{
	struct v8_function *kept =
		name->failed ? NULL
			     : v8_cache_add(heap, V8_FUNCTIONS, key, sizeof(*kept) + name->size);

	if (!kept)
		return NULL;
	*kept = function;
	kept->name = name->size > 0 ? (struct slice){ memcpy(kept + 1, name->data, name->size),
						      name->size }
				    : slice_of("(anonymous)");
	return kept;
}

const struct v8_function *v8_function_find(struct v8_heap *heap, struct raw_v8_function id)
{
	uint64_t key = v8_function_key(id);
	const struct v8_function *cached = v8_cache_get(heap, V8_FUNCTIONS, key);
	_cleanup_(buffer_done) struct buffer name = { 0 };
	struct v8_function function = { id };
	struct v8_object shared, script, scope;

	if (cached || !read_again(heap, id, &shared, &script))
		return cached;
	/* What WebAssembly exports has a script, but a string for its scope, and runs as a builtin.
	 */
	v8_object_read(heap, v8_field(&shared, heap->layout.shared_name), &scope);
	if (script.type != heap->layout.type.script || v8_is_string(&scope))
		return keep_function(heap, key, function, &name);

	function.script = v8_script_find(heap, &script);
	if (!function.script || !read_name(heap, &shared, &scope, &name))
		return NULL;
	/* It may have been freed while its name was being read. */
	return read_again(heap, id, &shared, &script) ? keep_function(heap, key, function, &name)
						      : NULL;
}

const struct v8_function *v8_function_adopt(struct v8_heap *heap, const struct raw_v8_note *note,
					    struct v8_text name, struct v8_script *script)
{
	_cleanup_(buffer_done) struct buffer text = { 0 };

	name_initializer(note->initializer, &text);
	if (text.size == 0)
		v8_text_append(name, &text);

	const struct v8_function adopted = { note->function, script };
	uint64_t key = v8_function_key(note->function);
	struct v8_function *mistaken = v8_cache_get(heap, V8_FUNCTIONS, key);
	if (!mistaken)
		return keep_function(heap, key, adopted, &text);

	/* Others may point at that entry, so it is overwritten. Another holds its new name. */
	const struct v8_function *holder =
		v8_cache_get(heap, V8_FUNCTIONS, ~key) ?: keep_function(heap, ~key, adopted, &text);
	*mistaken = holder ? *holder
			   : (struct v8_function){ note->function, script,
						   slice_of(UNKNOWN_CALLER_LABEL) };
	return mistaken;
}

uint32_t v8_function_line(struct v8_heap *heap, const struct v8_function *function,
			  uint32_t position)
{
	struct v8_object shared, script;

	if (!function->script || !read_again(heap, function->id, &shared, &script))
		return 0;
	return v8_script_line(heap, function->script, &script, position);
}

bool v8_function_bytecode(struct v8_heap *heap, const struct v8_function *function,
			  struct v8_object *ret)
{
	const struct v8_layout *layout = &heap->layout;
	struct v8_object shared, script;

	if (!read_again(heap, function->id, &shared, &script))
		return false;
	if (v8_object_read(heap, v8_field(&shared, V8_SHARED_DATA), ret) == layout->type.code)
		v8_object_read(heap, v8_field(ret, layout->version->code_data), ret);
	if (ret->type == layout->type.interpreter_data)
		v8_object_read(heap, v8_field(ret, V8_INTERPRETER_DATA_BYTECODE), ret);
	return ret->type == layout->type.bytecode;
}
