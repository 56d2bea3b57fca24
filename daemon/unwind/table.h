/* An object's .eh_frame, copied into memory so that unwinding never touches a file. */
#pragma once

#include <stddef.h>

struct unwind_table;

/*
 * Reads the ELF file @fd, which may lie or shrink. Any thread may call it; the table then belongs
 * to one thread at a time. -ENODATA: it has no usable table. -EFBIG: that is above the limit.
 */
int unwind_table_load(int fd, struct unwind_table **ret);
void unwind_table_free(struct unwind_table *table);

/* The memory that it holds now. It grows with use. */
size_t unwind_table_size(const struct unwind_table *table);
