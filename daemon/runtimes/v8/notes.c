#include "runtimes/v8/notes.h"

/* *@script_name is the last one that has been passed. */
static void take_names(struct cursor *captured, struct v8_heap *heap,
		       const struct raw_v8_note *note, struct v8_text *script_name)
{
	const uint8_t *bytes =
		cursor_take(captured, align_up(note->name_size + note->script_name_size + 0U,
					       sizeof(uint64_t)));
	struct v8_script *script = NULL;

	if (captured->failed || !(note->flags & (RAW_V8_NAMED | RAW_V8_BUILTIN)))
		return;

	const struct v8_text name = { bytes, note->name_size, note->flags & RAW_V8_WIDE_NAME };
	if (note->flags & RAW_V8_NAMED && !(note->flags & RAW_V8_SAME_SCRIPT))
		*script_name = (struct v8_text){ bytes + name.size, note->script_name_size,
						 note->flags & RAW_V8_WIDE_SCRIPT };

	const struct v8_function *found = v8_function_find(heap, note->function);
	if (note->flags & RAW_V8_NAMED)
		script = v8_script_adopt(heap, note->function.script_id, *script_name);
	/* If the paths differ, a later worker's function has been read in its place. */
	if (found && (!found->script || !script || slice_equals(found->script->name, script->name)))
		return;
	if (script || note->flags & RAW_V8_BUILTIN)
		v8_function_adopt(heap, note, name, script);
}

bool v8_notes_read(struct v8_notes *notes, struct v8_heap *heap, struct cursor captured)
{
	struct v8_text script_name = { 0 };

	notes->n = notes->last_found = 0;
	while (notes->n < V8_NOTES_MAX && cursor_left(&captured) >= sizeof(notes->items[0])) {
		struct raw_v8_note *note = &notes->items[notes->n++];

		cursor_copy(&captured, note, sizeof(*note));
		heap->thread = note->thread;
		take_names(&captured, heap, note, &script_name);
	}
	return notes->n > V8_GUESSES;
}

const struct raw_v8_note *v8_notes_find(struct v8_notes *notes, uint64_t closure, uint64_t pc)
{
	const struct raw_v8_note *found = NULL;

	/* They are in the order of the frames, so it is mostly the next one. */
	for (size_t tried = 0, i = notes->last_found; tried < notes->n; tried++, i++) {
		if (i == notes->n)
			i = 0;

		const struct raw_v8_note *note = &notes->items[i];
		if (note->closure != closure || !note->function.shared)
			continue;
		found = note;
		notes->last_found = i;
		if (note->pc == (uint32_t)pc)
			break;
	}
	return found;
}
