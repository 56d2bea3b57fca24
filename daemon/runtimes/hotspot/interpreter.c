#include "runtimes/hotspot/interpreter.h"

#include <errno.h>

#define CODELETS_MAX 1024

static enum hotspot_codelet_kind kind_of(const char *description)
{
	if (strstr(description, "method entry point"))
		return HOTSPOT_CODELET_ENTRY;
	if (strstr(description, "invoke") || strstr(description, "return entry point") ||
	    strstr(description, "deoptimization entry point"))
		return HOTSPOT_CODELET_CALL;
	return HOTSPOT_CODELET_OTHER;
}

/* Neighbours of one kind become one. */
static int add_codelet(struct hotspot_interpreter *interpreter, struct hotspot_codelet codelet)
{
	size_t n = interpreter->codelets.n;

	if (n > 0 && interpreter->codelets.items[n - 1].kind == codelet.kind)
		interpreter->codelets.n--;
	return array_push(&interpreter->codelets, codelet);
}

int hotspot_interpreter_read(struct hotspot_jvm *jvm)
{
	const struct hotspot_layout *layout = &jvm->layout;
	struct remote *memory = &jvm->memory;
	uint64_t queue = remote_word(memory, layout->address.interpreter),
		 start = remote_word(memory, queue + layout->queue.buffer),
		 size = remote_number(memory, queue + layout->queue.end, 4), end = 0;
	unsigned kinds = 0;

	for (unsigned i = 0; i < CODELETS_MAX && end < size; i++) {
		struct hotspot_object header;
		char description[128];

		hotspot_object_read(memory, start + end, layout->codelet.size, &header);
		remote_string(memory, hotspot_field(&header, layout->codelet.description, 8),
			      description, sizeof(description));
		end += hotspot_field(&header, layout->codelet.total_size, 4);

		struct hotspot_codelet codelet = { (uint32_t)end, kind_of(description) };
		if (add_codelet(&jvm->interpreter, codelet) < 0)
			return -ENOMEM;
		kinds |= 1U << codelet.kind;
	}
	if (end != size || !(kinds >> HOTSPOT_CODELET_ENTRY & 1) ||
	    !(kinds >> HOTSPOT_CODELET_CALL & 1))
		return -EPROTO;
	jvm->interpreter.start = start;
	jvm->interpreter.end = start + size;
	return 0;
}

enum hotspot_codelet_kind hotspot_codelet_at(const struct hotspot_jvm *jvm, uint64_t pc)
{
	const struct hotspot_interpreter *interpreter = &jvm->interpreter;

	for (size_t i = 0; i < interpreter->codelets.n; i++)
		if (pc - interpreter->start < interpreter->codelets.items[i].end)
			return interpreter->codelets.items[i].kind;
	return HOTSPOT_CODELET_OTHER;
}
