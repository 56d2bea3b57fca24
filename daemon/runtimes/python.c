/* Tells a build of CPython by what it exports, and works out where it keeps its frames. */
#include <stdio.h>

#include "bpf/python-records.h"
#include "runtimes/runtime.h"

#define OFFSET_COUNT (sizeof(struct python_offsets) / sizeof(uint16_t))

/* Before a release candidate, the structs can still change. */
#define LEVEL_CANDIDATE 0xc

/* How _PyRuntime starts from 3.13 on. */
struct debug_offsets_header {
	char cookie[8];
	uint64_t version, is_free_threaded;
};

static const struct python_version {
	unsigned minor;
	struct python_offsets at;
	struct python_offsets told_at; /* Where in _PyRuntime it tells each itself, or 0. */
} versions[] = {
#include "runtimes/python-offsets.def"
};

/* Only from 3.11 on is the number exported. Each of these two came with its version. */
static unsigned find_minor(const struct image *image, struct runtime_build *build)
{
	uint64_t address = image_symbol(image, "Py_Version", NULL);
	unsigned number = address ? (unsigned)remote_number(image->memory, address, 4) : 0;

	if (number) {
		bool is_released = (number >> 4 & 15) >= LEVEL_CANDIDATE;

		snprintf(build->version, sizeof(build->version), "%u.%u.%u%s", number >> 24,
			 number >> 16 & 255, number >> 8 & 255,
			 is_released ? "" : " (pre-release)");
		return number >> 24 == 3 && is_released ? number >> 16 & 255 : 0;
	}

	unsigned minor = address				      ? 0
			 : image_symbol(image, "PyIter_Send", NULL)   ? 10
			 : image_symbol(image, "PyCMethod_New", NULL) ? 9
								      : 0;
	if (minor)
		snprintf(build->version, sizeof(build->version), "3.%u", minor);
	else if (!address)
		snprintf(build->version, sizeof(build->version), "before 3.9");
	return minor;
}

static bool take_told_offsets(struct remote *file, const struct python_version *version,
			      struct python_layout *layout)
{
	uint16_t offsets[OFFSET_COUNT], places[OFFSET_COUNT];
	struct debug_offsets_header header;

	remote_read(file, layout->runtime, &header, sizeof(header));
	if (memcmp(header.cookie, "xdebugpy", sizeof(header.cookie)) != 0 ||
	    (header.version >> 16 & 255) != version->minor || header.is_free_threaded)
		return false;

	memcpy(offsets, &layout->at, sizeof(offsets));
	memcpy(places, &version->told_at, sizeof(places));
	for (size_t i = 0; i < OFFSET_COUNT; i++) {
		uint64_t offset =
			places[i] ? remote_word(file, layout->runtime + places[i]) : offsets[i];

		if (offset > UINT16_MAX)
			return false;
		offsets[i] = (uint16_t)offset;
	}
	memcpy(&layout->at, offsets, sizeof(offsets));
	return true;
}

static enum runtime_state find_layout(const struct image *image, unsigned minor, uint64_t code_type,
				      struct python_layout *ret)
{
	const struct python_version *version = versions;

	while (version->minor != minor)
		if (++version == versions + ARRAY_SIZE(versions))
			return RUNTIME_UNKNOWN_VERSION;

	*ret = (struct python_layout){ image_symbol(image, "_PyRuntime", NULL), (uint16_t)minor,
				       version->at };
	if (!ret->runtime ||
	    (version->told_at.thread_id && !take_told_offsets(image->memory, version, ret)))
		return RUNTIME_UNKNOWN_BUILD;
	/* Forks of CPython and builds that trace references have other objects. */
	return remote_word(image->memory, code_type + ret->at.type_size) == ret->at.code_size &&
			       !image->memory->failed
		       ? RUNTIME_READ
		       : RUNTIME_UNKNOWN_BUILD;
}

static bool recognize(const struct image *image, struct runtime_build *ret)
{
	uint64_t code_type = image_symbol(image, "PyCode_Type", NULL), loop_size = 0;
	struct python_layout layout = { 0 };

	/* A program that embeds it can have a copy of the type, but not of a function. */
	if (!code_type || !image_symbol(image, "PyEval_EvalCode", NULL))
		return false;

	ret->state = find_layout(image, find_minor(image, ret), code_type, &layout);
	ret->needs_bpf = true;
	ret->capture.kind = CAPTURE_PYTHON;
	memcpy(ret->capture.layout, &layout, sizeof(layout));
	ret->loop_start = image_symbol(image, "_PyEval_EvalFrameDefault", &loop_size);
	ret->loop_end = ret->loop_start + loop_size;
	return true;
}

const struct runtime runtime_python = { "python", recognize };
