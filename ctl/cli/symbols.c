#include "cli/symbols.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/message.h"
#include "symbols/debug-file.h"

/* It is loaded on demand: with curl and its TLS libraries, it would slow every command's start. */
#define DEBUGINFOD_LIBRARY "libdebuginfod.so.1"

static struct {
	bool tried, complained, timed_out;
	debuginfod_client *client; /* NULL if there is none to ask. */
	__typeof__(debuginfod_find_debuginfo) *find_debug_file, *find_executable;
} servers;

static void load_client(void)
{
	const char *urls = getenv(DEBUGINFOD_URLS_ENV_VAR);

	servers.tried = true;
	if (!urls || !urls[strspn(urls, " ")])
		return;

	void *library = dlopen(DEBUGINFOD_LIBRARY, RTLD_NOW);
	if (!library) {
		say("%s is set, but %s; install libdebuginfod", DEBUGINFOD_URLS_ENV_VAR, dlerror());
		return;
	}
	__typeof__(debuginfod_begin) *begin = dlsym(library, "debuginfod_begin");
	servers.find_debug_file = dlsym(library, "debuginfod_find_debuginfo");
	servers.find_executable = dlsym(library, "debuginfod_find_executable");
	if (begin && servers.find_debug_file && servers.find_executable)
		servers.client = begin();
}

static int ask_servers(void *context _unused_, enum wanted_file wanted, const uint8_t *build_id,
		       size_t size)
{
	if (!servers.tried)
		load_client();
	if (!servers.client || servers.timed_out)
		return -ENOENT;

	int fd = (wanted == WANT_DEBUG_FILE ? servers.find_debug_file : servers.find_executable)(
		servers.client, build_id, (int)size, NULL);
	if (fd < 0 && fd != -ENOENT && !servers.complained) {
		say("some names or lines may be missing: debuginfod: %s; check or unset %s",
		    strerror(-fd), DEBUGINFOD_URLS_ENV_VAR);
		servers.complained = true;
	}
	/* A server that does not answer would cost its time-out for every object. */
	servers.timed_out = fd == -ETIME;
	return fd;
}

/* The path is the observed program's, so a device or a pipe there must not be opened. */
static int open_regular(void *context _unused_, const char *path)
{
	struct stat status;

	if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
		return -ENOENT;

	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	return fd < 0 ? -errno : fd;
}

static const struct debug_finder finder = { open_regular, ask_servers };

int symbols_open(const char *dir, struct symbolizer **ret, struct mmapd_error *err)
{
	uint64_t half_of_memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize() / 2;
	int r = symbolizer_open(dir, ret, err);

	if (r == 0)
		symbolizer_set_finder(*ret, &finder, half_of_memory);
	return r;
}

void symbols_spare_memory(struct symbolizer *symbolizer, size_t cache_size)
{
	symbolizer_set_cache_size(symbolizer, cache_size);
	symbolizer_set_finder(symbolizer, &finder, LINE_READER_MEMORY);
}
