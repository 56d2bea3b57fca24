#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/macro.h"
#include "unit.h"

void test_directory_make(char *ret_path, size_t size)
{
	snprintf(ret_path, size, "%s/mmapd-test-XXXXXX", getenv("TMPDIR") ?: "/tmp");
	ck_assert_ptr_nonnull(mkdtemp(ret_path));
}

static int remove_entry(const char *path, _unused_ const struct stat *status, _unused_ int kind,
			_unused_ struct FTW *place)
{
	return remove(path);
}

void test_directory_remove(const char *path)
{
	ck_assert_int_eq(nftw(path, remove_entry, 4, FTW_DEPTH | FTW_PHYS), 0);
}
