#include "cli/symbols.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <fcntl.h>
#include <string.h>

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

static int ask_servers(enum wanted_file wanted, const uint8_t *build_id, size_t size)
{
	if (!servers.tried)
		load_client();
	if (!servers.client || servers.timed_out)
		return -ENOENT;

	int fd = (wanted == WANT_DEBUG_FILE ? servers.find_debug_file : servers.find_executable)(
		servers.client, build_id, (int)size, NULL);
	if (fd < 0 && fd != -ENOENT && !servers.complained) {
		say("some names may be missing: debuginfod: %s; check or unset %s", strerror(-fd),
		    DEBUGINFOD_URLS_ENV_VAR);
		servers.complained = true;
	}
	/* A server that does not answer would cost its time-out for every object. */
	servers.timed_out = fd == -ETIME;
	return fd;
}

static int open_installed(const uint8_t *build_id, size_t size)
{
	_cleanup_(buffer_done) struct buffer buffer = { 0 };

	debug_file_put_path(&buffer, build_id, size);
	const char *path = buffer_string(&buffer);
	return path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
}

static int find(void *context _unused_, enum wanted_file wanted, const uint8_t *build_id,
		size_t size)
{
	int fd = wanted == WANT_DEBUG_FILE ? open_installed(build_id, size) : -1;

	return fd >= 0 ? fd : ask_servers(wanted, build_id, size);
}

int symbols_open(const char *dir, struct symbolizer **ret, struct mmapd_error *err)
{
	int r = symbolizer_open(dir, ret, err);

	if (r == 0)
		symbolizer_set_finder(*ret, find, NULL);
	return r;
}
