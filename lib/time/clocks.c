#include "time/clocks.h"

void clocks_done(struct clocks *clocks)
{
	free(clocks->settings.items);
	*clocks = (struct clocks){ 0 };
}

int clocks_set(struct clocks *clocks, uint64_t since, uint64_t offset)
{
	const struct clock_setting *settings = clocks->settings.items;
	size_t n = clocks->settings.n;

	while (n > 0 && settings[n - 1].since >= since)
		n--;
	clocks->settings.n = n;
	if (n > 0 && settings[n - 1].offset == offset)
		return 0;
	return array_push(&clocks->settings, (struct clock_setting){ since, offset });
}

int clocks_reset(struct clocks *clocks, const struct log_epoch *epochs, size_t epoch)
{
	int r = 0;

	clocks->settings.n = 0;
	for (size_t i = 0; i <= epoch && r == 0; i++)
		if (same_boot(epochs[i].since.boot, epochs[epoch].since.boot))
			r = clocks_set(clocks, epochs[i].since.monotonic,
				       clock_offset(&epochs[i].since));
	return r;
}

uint64_t clocks_wall_time(const struct clocks *clocks, uint64_t monotonic)
{
	size_t low = 0, high = clocks->settings.n;

	while (high - low > 1) {
		size_t middle = low + (high - low) / 2;

		if (clocks->settings.items[middle].since <= monotonic)
			low = middle;
		else
			high = middle;
	}
	return monotonic + (high ? clocks->settings.items[low].offset : 0);
}
