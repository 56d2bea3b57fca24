#include "profile/namer.h"

#include <string.h>

struct named_frame {
	struct frame frame;
	uint32_t first, n; /* Among the namer's functions, innermost first. */
};

void namer_done(struct namer *namer)
{
	idmap_free_values(&namer->frame_set.by_hash);
	free(namer->frames.items);
	free(namer->functions.items);
	buffer_done(&namer->name);
	buffer_done(&namer->object);
}

static bool frame_matches(const void *item, const void *key)
{
	return frame_equals(item, key);
}

static struct named_frame *find_frame(const struct namer *namer, const struct frame *frame)
{
	return hashset_find(&namer->frame_set, frame_hash(frame), frame_matches, frame);
}

int namer_add(struct namer *namer, const struct frame *frames, size_t n)
{
	for (const struct frame *frame = frames; frame < frames + n; frame++) {
		if (find_frame(namer, frame))
			continue;

		struct named_frame *named = malloc(sizeof(*named));
		if (!named || hashset_add(&namer->frame_set, frame_hash(frame), named) < 0) {
			free(named);
			return -ENOMEM;
		}
		named->frame = *frame;
		if (array_push(&namer->frames, &named->frame) < 0)
			return -ENOMEM;
	}
	return 0;
}

static const char *origin_of(const struct frame *frame)
{
	if (frame->function)
		return frame->function->name->bytes;
	return frame->file ? frame->file->path->bytes : "";
}

static uint64_t version_of(const struct frame *frame)
{
	return frame->file ? frame->file->id.version : 0;
}

static int compare_frames(const void *first, const void *second)
{
	const struct frame *a = *(struct frame *const *)first, *b = *(struct frame *const *)second;
	int order = origin_of(a) == origin_of(b) ? 0 : strcmp(origin_of(a), origin_of(b));

	return order ?: COMPARE(version_of(a), version_of(b)) ?: COMPARE(a->address, b->address);
}

static int name_frame(struct namer *namer, struct named_frame *named)
{
	struct source_line lines[SOURCE_LINES_MAX];
	struct symbol symbol;

	namer->name.size = namer->object.size = 0;
	if (symbolizer_display_name(namer->symbolizer, &named->frame, &namer->name) < 0 ||
	    symbolizer_lookup(namer->symbolizer, &named->frame, &symbol) < 0)
		return -ENOMEM;
	buffer_puts(&namer->object, symbol.object);

	const char *name = buffer_string(&namer->name), *object = buffer_string(&namer->object);
	int n = symbolizer_lines(namer->symbolizer, &named->frame, lines);
	if (n == 0)
		lines[n++] = (struct source_line){ "", "" };
	if (n < 0 || !name || !object ||
	    array_reserve(&namer->functions, namer->functions.n + (size_t)n) < 0)
		return -ENOMEM;

	const struct file *file = named->frame.kind == FRAME_INFERRED ? NULL : named->frame.file;
	char hex[BUILD_ID_HEX_SIZE];
	const char *build_id =
		file && namer->profile->by_site ? object_build_id_hex(file->object, hex) : NULL;

	named->first = (uint32_t)namer->functions.n;
	named->n = (uint32_t)n;
	for (int i = 0; i < n; i++) {
		bool inlined = i + 1 < n;
		const struct profile_function like = { inlined ? lines[i].function : name,
						       object,
						       lines[i].file,
						       lines[i].line,
						       .inlined = inlined ||
								  frame_is_inlined(&named->frame),
						       .path = file ? file->path->bytes : "",
						       .build_id = build_id,
						       .address = file ? named->frame.address : 0 };

		if (profile_add_like(namer->profile, &like,
				     &namer->functions.items[namer->functions.n++]) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* File by file, so that even a small cache reads each table only once. */
int namer_look_up(struct namer *namer)
{
	struct frame **frames = namer->frames.items;
	int r = 0;

	array_sort(&namer->frames, compare_frames);
	for (size_t first = 0, end = 0; r == 0 && first < namer->frames.n; first = end) {
		while (end < namer->frames.n && frames[end]->file == frames[first]->file)
			end++;
		r = symbolizer_prepare_lines(namer->symbolizer,
					     (const struct frame *const *)frames + first,
					     end - first);
		for (size_t i = first; r == 0 && i < end; i++)
			r = name_frame(namer, (struct named_frame *)frames[i]);
	}
	return r;
}

size_t namer_expand(const struct namer *namer, const struct frame *frames, size_t n,
		    uint32_t *functions)
{
	size_t depth = 0;

	for (size_t i = 0; i < n; i++) {
		if (frame_is_inlined(&frames[i]) && symbolizer_omits_inlines(namer->symbolizer))
			continue;

		const struct named_frame *named = find_frame(namer, &frames[i]);
		size_t room = STACK_DEPTH_MAX - depth - (n - 1 - i),
		       taken = named->n <= room ? named->n : 1;

		memcpy(functions + depth, namer->functions.items + named->first + named->n - taken,
		       taken * sizeof(*functions));
		depth += taken;
	}
	return depth;
}
