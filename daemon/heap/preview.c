#include "heap/preview.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <gnu/libc-version.h>
#include <stdio.h>
#include <string.h>

#include "base/io.h"
#include "symbols/elf-file.h"
#include "symbols/elf-open.h"

#define DYNAMIC_ENTRIES_MAX 256

struct preview {
	struct broker_channel *channel;
	file_visitor *visit;
	void *context;
	const char *directory; /* The current one. */
	char library_path[PATH_MAX];
};

/* As the shell and the loader do: by its path if it has a slash, else in a list of directories. */
static int find_file(const struct preview *preview, const char *name, const char *directories)
{
	char path[2 * PATH_MAX];
	int fd = -ENOENT;

	if (strchr(name, '/'))
		directories = name[0] == '/' ? "/" : preview->directory;
	while (fd < 0 && *directories) {
		size_t size = strcspn(directories, ":");

		snprintf(path, sizeof(path), "%.*s/%s", (int)size, directories, name);
		fd = broker_open_elf(preview->channel, 0, path);
		directories += size + (directories[size] == ':');
	}
	return fd;
}

static int visit_library(const struct preview *preview, const char *name)
{
	_cleanup_close_ int fd = find_file(preview, name, preview->library_path);

	return fd < 0 ? 0 : preview->visit(preview->context, fd);
}

static int visit_preloaded(const struct preview *preview, const char *list)
{
	char name[PATH_MAX];
	int r = 0;

	while (r == 0 && *(list += strspn(list, ": "))) {
		size_t size = strcspn(list, ": ");

		snprintf(name, sizeof(name), "%.*s", (int)size, list);
		r = visit_library(preview, name);
		list += size;
	}
	return r;
}

static int visit_named(const struct preview *preview, const struct elf_file *file,
		       const struct elf_section *strings, uint64_t offset)
{
	char name[PATH_MAX] = "";

	if (!strings || offset >= strings->header.sh_size ||
	    elf_section_read(file, strings, offset, name,
			     MIN(sizeof(name) - 1, strings->header.sh_size - offset)) < 0)
		return 0;
	return visit_library(preview, name);
}

/* musl's loader is its C library too. */
static int visit_linked(const struct preview *preview, const struct elf_file *file)
{
	const struct elf_section *dynamic = elf_section_of_type(file, SHT_DYNAMIC);
	int r = visit_named(preview, file, elf_section_named(file, ".interp"), 0);
	Elf64_Dyn entry;

	for (size_t i = 0; r == 0 && dynamic && file->is_64 && i < DYNAMIC_ENTRIES_MAX; i++) {
		if (elf_section_read(file, dynamic, i * sizeof(entry), &entry, sizeof(entry)) < 0)
			break;
		if (entry.d_tag == DT_NEEDED)
			r = visit_named(preview, file,
					elf_section_at(file, dynamic->header.sh_link),
					entry.d_un.d_val);
	}
	return r;
}

static int visit_program(const struct preview *preview, const char *name)
{
	_cleanup_(elf_file_done) struct elf_file file = { 0 };
	_cleanup_close_ int fd = find_file(preview, name, getenv("PATH") ?: "/bin:/usr/bin");

	if (fd < 0 || elf_file_open(fd, &file) < 0)
		return 0;
	return preview->visit(preview->context, fd) ?: visit_linked(preview, &file);
}

int preview_command(struct broker_channel *channel, char *const *argv, const char *directory,
		    file_visitor *visit, void *context)
{
	static const char preload[] = "LD_PRELOAD=";
	struct preview preview = { channel, visit, context, directory };
	Dl_info libc;

	/* The system's libraries lie beside mmapd's own C library. */
	const char *slash =
		dladdr(gnu_get_libc_version(), &libc) ? strrchr(libc.dli_fname, '/') : NULL;
	snprintf(preview.library_path, sizeof(preview.library_path), "%s:%.*s",
		 getenv("LD_LIBRARY_PATH") ?: "", slash ? (int)(slash - libc.dli_fname) : 0,
		 slash ? libc.dli_fname : "");

	int r = visit_library(&preview, LIBC_SO)
			?: visit_preloaded(&preview, getenv("LD_PRELOAD") ?: "");
	if (strcmp(basename(argv[0]), "env") == 0)
		for (argv++; r == 0 && *argv && strchr(*argv, '='); argv++)
			if (strncmp(*argv, preload, strlen(preload)) == 0)
				r = visit_preloaded(&preview, *argv + strlen(preload));
	return r == 0 && *argv ? visit_program(&preview, *argv) : r;
}
