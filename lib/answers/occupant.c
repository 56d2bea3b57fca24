#include "answers/occupant.h"

#include "answers/image.h"

void occupant_done(struct occupant *occupant)
{
	file_unref(occupant->mapping.file);
	file_unref(occupant->image);
	function_unref(occupant->function);
}

void occupant_capture(struct occupant *occupant, const struct memory *memory, uint64_t address)
{
	const struct mapping *mapping = memory ? space_find(&memory->space, address) : NULL;
	if (!mapping)
		return;

	const struct mapping *code = space_find(&memory->jit, address);
	struct occupant old = *occupant;
	struct load_span image = image_of(&memory->space, mapping);

	occupant->mapping = *mapping;
	occupant->mapping.stack = NULL;
	file_ref(mapping->file);
	/* An image that is being taken apart is still what the address belonged to. */
	if (image.code)
		occupant->image_start = image.start;
	occupant->image = file_ref(image.code ? image.code : old.image);
	occupant->function = function_ref(code ? jit_function_of(code) : NULL);
	occupant->function_start = code ? code->start : 0;
	occupant_done(&old);
}

const struct object *occupant_object(const struct occupant *occupant)
{
	const struct file *file = occupant->mapping.file;

	if (file && file->object)
		return file->object;
	return occupant->image && file_is_backed(file) ? occupant->image->object : NULL;
}

int occupant_symbol(const struct occupant *occupant, uint64_t address,
		    struct symbolizer *symbolizer, struct symbol *ret)
{
	const struct mapping *mapping = &occupant->mapping;
	struct frame frame = { .kind = FRAME_SYMBOLIC, .function = occupant->function };

	if (occupant->function) {
		int r = symbolizer_lookup(symbolizer, &frame, ret);

		ret->offset = address - occupant->function_start;
		return r;
	}
	if ((mapping->perms & PERM_EXEC) && mapping->file) {
		frame = (struct frame){ mapping->file, mapping->offset + (address - mapping->start),
					FRAME_FILE };
		return symbolizer_lookup(symbolizer, &frame, ret);
	}
	if (occupant->image)
		return symbolizer_lookup_image(symbolizer, occupant->image,
					       address - occupant->image_start, ret);
	*ret = (struct symbol){ 0 };
	return 0;
}
