#include "runtimes/frame-maker.h"

void frame_maker_release(struct frame_maker *maker)
{
	while (maker->functions.n > 0)
		function_unref(maker->functions.items[--maker->functions.n]);
}

void frame_maker_done(struct frame_maker *maker)
{
	frame_maker_release(maker);
	free((void *)maker->functions.items);
}

/* Takes over @function, which may be NULL. */
static int keep(struct frame_maker *maker, struct runtime_function *function, uint64_t position,
		struct frame *ret)
{
	if (!function || array_push(&maker->functions, function) < 0) {
		function_unref(function);
		return -ENOMEM;
	}
	*ret = (struct frame){ .address = position, .kind = FRAME_SYMBOLIC, .function = function };
	return 0;
}

static struct text *text_of(struct pool *pool, struct slice text)
{
	return pool_text(pool, text.size ? text.bytes : "", text.size);
}

int frame_maker_function(struct frame_maker *maker, enum language language, struct slice name,
			 struct slice source, uint64_t position, struct frame *ret)
{
	struct pool *pool = maker->pool;

	if (name.size == 0)
		return frame_maker_unknown(maker, ret);

	_cleanup_(text_unrefp) struct text *runtime =
		text_of(pool, slice_of(language_name(language)));
	_cleanup_(text_unrefp) struct text *own_name = text_of(pool, name);
	_cleanup_(text_unrefp) struct text *own_source = text_of(pool, source);
	if (!runtime || !own_name || !own_source)
		return -ENOMEM;
	return keep(maker, pool_function(pool, runtime, own_name, own_source), position, ret);
}

int frame_maker_unknown(struct frame_maker *maker, struct frame *ret)
{
	return keep(maker, pool_label(maker->pool, UNKNOWN_CALLER_LABEL), 0, ret);
}
