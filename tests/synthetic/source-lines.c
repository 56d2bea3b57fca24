/* source-lines FILE: for each of the sorted addresses on stdin, prints its lines and a NUL. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "symbols/line-source.h"

static int open_path(void *context _unused_, const char *path)
{
	return open(path, O_RDONLY);
}

int main(int argc, char **argv)
{
	_cleanup_(debug_file_done) struct debug_file file = { 0 };
	_cleanup_(line_source_done) struct line_source source = { 0 };
	struct confinement confinement = { LINE_READER_MEMORY, LINE_READER_SECONDS };
	ARRAY(uint64_t) addresses = { 0 };
	char text[64];

	if (argc != 2 || !debug_file_open(open_path(NULL, argv[1]), &file) ||
	    !line_source_open(&file.elf, argv[1], &(struct debug_finder){ open_path }, &source))
		return 2;
	while (fgets(text, sizeof(text), stdin))
		if (array_push(&addresses, strtoull(text, NULL, 16)) < 0)
			abort();

	struct line_batch batch = { addresses.items, addresses.n,
				    calloc(addresses.n + 1, sizeof(char *)) };
	int r = line_source_read(&source, &confinement, &batch);
	for (size_t i = 0; r == 0 && i < batch.n; i++)
		printf("%s%c", batch.texts[i], '\0');
	line_batch_free_texts(&batch);
	free(addresses.items);
	return r < 0;
}
