#include "service/config.h"

#include <fcntl.h>
#include <ini.h>
#include <limits.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/io.h"

#define CONFIG_SIZE_MAX MIB

struct config_reader {
	const char *next, *end;
	struct partial_options *draft;
	int line;
	struct mmapd_error problem; /* The first, which ends the reading. */
};

static bool is_blank(char c)
{
	return c == ' ' || c == '\t';
}

/* A comment starts with # or ; at the start or after a blank, outside quotes. */
static size_t length_without_comment(const char *line, size_t length)
{
	char quote = 0;

	for (size_t i = 0; i < length; i++) {
		bool starts_word = i == 0 || is_blank(line[i - 1]);

		if (quote && line[i] == quote)
			quote = 0;
		else if (!quote && strchr("\"'", line[i]) && (starts_word || line[i - 1] == '='))
			quote = line[i];
		else if (!quote && strchr("#;", line[i]) && starts_word)
			return i;
	}
	return length;
}

/*
 * Hands inih one line. Left to itself it would split a long line without a word, and take an
 * indented key for more of the previous value.
 */
static char *next_line(char *line, int capacity, void *context)
{
	struct config_reader *reading = context;
	const char *start = reading->next, *stop = start;

	if (start == reading->end || reading->problem.code)
		return NULL;
	while (stop < reading->end && *stop != '\n' && *stop != '\r')
		stop++;
	reading->next = stop + (stop < reading->end);
	if (reading->next < reading->end && *stop == '\r' && *reading->next == '\n')
		reading->next++;
	reading->line++;

	while (start < stop && is_blank(*start))
		start++;
	size_t length = length_without_comment(start, (size_t)(stop - start));
	if (length >= (size_t)capacity) {
		error_format(&reading->problem, E2BIG, "the line is longer than %d bytes",
			     capacity - 1);
		return NULL;
	}
	memcpy(line, start, length);
	line[length] = '\0';
	return line;
}

static int apply(struct partial_options *draft, const char *section, const char *name,
		 const char *value, struct mmapd_error *err)
{
	const struct key *key = key_find(name);
	size_t length = strlen(value);

	section += strspn(section, " \t");
	if (*section && (strncasecmp(section, "mmapd", 5) != 0 ||
			 section[5 + strspn(section + 5, " \t")] != '\0'))
		return error_set(err, EINVAL, "\"%.64s\" is in section [%s]; it belongs in [mmapd]",
				 name, section);
	if (!key)
		return error_set(err, EINVAL, "unknown key \"%.64s\"; the nearest is \"%s\"", name,
				 key_nearest(name, true)->name);
	if (key->form & KEY_FLAG_ONLY)
		return error_set(err, EINVAL, "--%s is for the command line only", key->name);

	bool quoted = *value == '"' || *value == '\'';
	if (quoted && (length < 2 || value[length - 1] != *value))
		return error_set(err, EINVAL, "%s: the value has no closing quote", key->name);
	_cleanup_free_ char *bare = quoted ? strndup(value + 1, length - 2) : strdup(value);
	if (!bare)
		return error_no_memory(err);

	int r = key->set(draft, bare, err);
	return r < 0 ? error_set(err, r, "%s: %s", key->name, err->message) : 0;
}

static int take_pair(void *context, const char *section, const char *name, const char *value)
{
	struct config_reader *reading = context;

	return apply(reading->draft, section, name, value, &reading->problem) == 0;
}

int config_parse(const char *path, const char *text, size_t size, struct partial_options *draft,
		 struct mmapd_error *err)
{
	static const char byte_order_mark[3] = { '\xef', '\xbb', '\xbf' };
	struct config_reader reading = { .next = text, .end = text + size, .draft = draft };

	if (memchr(text, '\0', size))
		return error_set(err, EINVAL,
				 "%s holds NUL bytes, as UTF-16 does; save it as UTF-8 text", path);
	if (size >= sizeof(byte_order_mark) &&
	    memcmp(text, byte_order_mark, sizeof(byte_order_mark)) == 0)
		reading.next += sizeof(byte_order_mark);
#ifdef HAVE_INI_SETTINGS
	ini_max_line = PATH_MAX;
	ini_allow_inline_comments = false; /* It would find them inside quotes. */
#endif

	int bad_line = ini_parse_stream(next_line, &reading, take_pair, &reading);
	if (bad_line < 0)
		return error_no_memory(err);
	if (reading.problem.code && (bad_line == 0 || bad_line == reading.line))
		return error_set(err, reading.problem.code, "%s:%d: %s", path, reading.line,
				 reading.problem.message);
	if (bad_line)
		return error_set(err, EINVAL,
				 "%s:%d: expected \"key = value\", [mmapd] or a # comment", path,
				 bad_line);
	return 0;
}

int config_load(const char *path, struct broker_channel *channel, struct partial_options *draft,
		struct mmapd_error *err)
{
	_cleanup_(buffer_done) struct buffer text = { 0 };

	int r = channel ? broker_read_host_file(channel, HOST_CONFIG, &text)
			: read_file_at(AT_FDCWD, path, CONFIG_SIZE_MAX, &text);
	if (r == -EFBIG)
		return error_set(err, r, "%s is over 1M, too large for a configuration file", path);
	if (r < 0)
		return error_set(err, r, "cannot read the configuration file %s: %m", path);
	return config_parse(path, (const char *)text.data, text.size, draft, err);
}
