/*
 * Says what was at an address in the last moment of a process, such as one that crashed.
 *
 *     cc crash.c $(pkg-config --cflags --libs libmmapd) -o crash
 *     ./crash /var/log/mmapd 4250 7f3a1c2b4119
 */
#include <inttypes.h>
#include <mmapd.h>
#include <stdio.h>
#include <stdlib.h>

static void print(const struct mmapd_occupant *occupant)
{
	if (!occupant->mapping)
		printf("nothing");
	else if (!*occupant->mapping->path)
		printf("anonymous memory");
	else
		printf("%s+0x%" PRIx64, occupant->mapping->path, occupant->file_offset);
	if (occupant->symbol)
		printf(" in %s", occupant->symbol);
	if (occupant->unmapped_by)
		printf(", removed by thread %" PRIu32, occupant->unmapped_by);
	else if (occupant->unmapped_at)
		printf(", removed");
	puts(occupant->certain ? "" : " (uncertain)");
}

int main(int argc, char **argv)
{
	struct mmapd_log *log = NULL;
	struct mmapd_resolve *resolve = NULL;
	const struct mmapd_occupant *occupant;
	struct mmapd_error err;

	if (argc != 4) {
		fprintf(stderr, "Usage: %s DIR PID ADDRESS\n", argv[0]);
		return 2;
	}
	struct mmapd_query query = { .size = sizeof(query), .pid = argv[2] };
	uint64_t address = strtoull(argv[3], NULL, 16);

	int r = mmapd_log_open(argv[1], &log, &err);
	if (r == 0)
		r = mmapd_resolve_open(log, &query, &address, 1, &resolve, &err);
	if (r == 0)
		while ((r = mmapd_resolve_next(resolve, &occupant, &err)) > 0)
			print(occupant);
	if (r < 0)
		fprintf(stderr, "%s\n", err.message);

	mmapd_resolve_close(resolve);
	mmapd_log_close(log);
	return r < 0;
}
