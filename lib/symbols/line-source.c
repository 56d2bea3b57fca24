#include "symbols/line-source.h"

#include <fcntl.h>

#include "symbols/go-table.h"

#define ANSWER_SIZE_PER_ADDRESS (8 * KIB) /* On average. */

void line_source_done(struct line_source *source)
{
	if (source->file.is_open)
		closep(&source->shared_fd);
	debug_file_done(&source->file);
}

static bool has_dwarf(const struct elf_file *file)
{
	return elf_has_section(file, ".debug_line") || elf_has_section(file, ".zdebug_line");
}

/* The section holds a path, and a build id that the reader checks. */
static int open_shared(const struct elf_file *file, const struct elf_section *link,
		       const char *object_path, const struct debug_finder *finder)
{
	_cleanup_(buffer_done) struct buffer path = { 0 };
	char text[PATH_MAX + BUILD_ID_SIZE_MAX + 1] = "";
	size_t size = MIN(link->header.sh_size, sizeof(text) - 1);

	if (elf_section_read(file, link, 0, text, size) < 0 || strlen(text) >= size)
		return -ENOEXEC;

	size_t id_at = strlen(text) + 1;
	int fd = debug_finder_open(finder, (uint8_t *)text + id_at,
				   MIN(size - id_at, BUILD_ID_SIZE_MAX));
	const char *slash = strrchr(object_path, '/');
	if (fd < 0 && text[0] == '/')
		return finder->open_path(finder->context, text);
	for (size_t i = 0; fd < 0 && slash && debug_places[i].before; i++) {
		path.size = 0;
		buffer_printf(&path, "%s%.*s%s/%s", debug_places[i].before,
			      (int)(slash - object_path), object_path, debug_places[i].after, text);
		if (buffer_string(&path))
			fd = finder->open_path(finder->context, buffer_string(&path));
	}
	return fd;
}

bool line_source_open(const struct elf_file *file, const char *path,
		      const struct debug_finder *finder, struct line_source *ret)
{
	struct go_table go;

	*ret = (struct line_source){ .shared_fd = -1 };
	ret->is_separate = !has_dwarf(file) && !go_table_find(file, &go);
	if (ret->is_separate ? !debug_file_find(file, path, finder, &ret->file)
			     : !debug_file_open(fcntl(file->fd, F_DUPFD_CLOEXEC, 0), &ret->file))
		return false;

	const struct elf_section *link = elf_section_named(&ret->file.elf, ".gnu_debugaltlink");
	if (link)
		ret->shared_fd = open_shared(&ret->file.elf, link, path, finder);
	if ((link && ret->shared_fd < 0) || (ret->is_separate && !has_dwarf(&ret->file.elf)))
		line_source_done(ret);
	return ret->file.is_open;
}

struct line_task {
	const struct line_source *source;
	const struct line_batch *batch;
};

static int answer_in_child(const void *context, struct buffer *answer)
{
	const struct line_task *task = context;
	const struct elf_file *file = &task->source->file.elf;
	const struct line_batch *batch = task->batch;
	bool is_answered = true;

	int r = task->source->is_separate ? 0 : go_lines_read(file, batch);
	for (size_t i = 0; i < batch->n; i++)
		is_answered &= batch->texts[i] != NULL;
	if (r == 0 && !is_answered && has_dwarf(file))
		r = dwarf_lines_read(file->fd, task->source->shared_fd, batch);
	for (size_t i = 0; i < batch->n; i++) {
		buffer_puts(answer, batch->texts[i] ?: "");
		buffer_put_byte(answer, '\0');
	}
	return r;
}

int line_source_read(const struct line_source *source, struct confinement *confinement,
		     const struct line_batch *batch)
{
	_cleanup_(buffer_done) struct buffer answer = { 0 };
	const struct confined_task task = {
		.run = answer_in_child,
		.context = &(struct line_task){ source, batch },
		.fds = { source->file.elf.fd, source->shared_fd },
		.answer_size_max = LINE_TEXT_SIZE_MAX + batch->n * ANSWER_SIZE_PER_ADDRESS,
	};

	int r = confined_run(&task, confinement, &answer);
	if (r < 0)
		return r == -EFBIG ? -EBADMSG : r;
	for (size_t i = 0, at = 0; i < batch->n; i++) {
		size_t left = answer.size - at,
		       size = left ? strnlen((char *)answer.data + at, left) : 0;

		if (size == left || size > LINE_TEXT_SIZE_MAX)
			return -EBADMSG;
		batch->texts[i] = strdup((char *)answer.data + at);
		if (!batch->texts[i])
			return -ENOMEM;
		at += size + 1;
	}
	return 0;
}

void line_batch_free_texts(const struct line_batch *batch)
{
	for (size_t i = 0; batch->texts && i < batch->n; i++)
		free(batch->texts[i]);
	free(batch->texts);
}
