#include "replay/cgroup.h"
#include "replay/selection.h"
#include "unit.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static const struct {
	const char *path, *unit, *container;
} cgroups[] = {
	{ "/", "", "" },
	{ "/system.slice", "", "" },
	{ "/system.slice/nginx.service/workers", "nginx.service", "" },
	{ "/system.slice/_cpu.service", "cpu.service", "" },
	{ "/user.slice/user-1000.slice/user@1000.service/app.slice/a.service", "a.service", "" },
	{ "/system.slice/docker-" ID ".scope", "docker-" ID ".scope", ID },
	{ "/docker/" ID "/init.scope", "init.scope", ID },
	{ "/machine.slice/libpod-" ID ".scope/container", "libpod-" ID ".scope", ID },
	{ "/machine.slice/libpod-conmon-" ID ".scope", "libpod-conmon-" ID ".scope", "" },
	{ "/kubepods/burstable/pod1234/" ID, "", ID },
	{ "/system.slice/containerd.service/kubepods-pod1.slice:cri-containerd:" ID,
	  "containerd.service", ID },
	{ "/lxc.payload.web/system.slice/cron.service", "cron.service", "web" },
	{ "/machine.slice/systemd-nspawn@db.service/payload", "systemd-nspawn@db.service", "db" },
	{ "/machine.slice/machine-qemu\\x2d1\\x2dvm.scope", "machine-qemu\\x2d1\\x2dvm.scope", "" },
	{ "/machine.slice/machine-my\\x2dbox.scope/payload", "machine-my\\x2dbox.scope", "my-box" },
	{ "/machine.slice/systemd-nspawn@a\\x2db\\x.service", "systemd-nspawn@a\\x2db\\x.service",
	  "a-b\\x" },
	{ "/lxc/101/ns/system.slice/cron.service", "cron.service", "101" },
	{ "/lxc.payload/web", "", "web" },
	{ "/lxc.monitor/101", "", "" },
	{ "/lxc", "", "" },
	{ "/x/0" ID, "", "" },
};

#define NGINX "/system.slice/nginx.service"

static const struct {
	bool (*takes)(const char *filter, const struct text *text);
	const char *filter, *text;
	bool is_taken;
} filters[] = {
	{ selection_takes_comm, "php*", "php-fpm", true },
	{ selection_takes_comm, "php", "php-fpm", false },
	{ selection_takes_comm, "a[0]", "a[0]", true },
	{ selection_takes_comm, "systemd-journald", "systemd-journal", true },
	{ selection_takes_comm, "nginx-worker", "nginx", false },
	{ selection_takes_unit, "nginx", NGINX, true },
	{ selection_takes_unit, "ng*.service", NGINX, true },
	{ selection_takes_unit, "system.slice", NGINX, true },
	{ selection_takes_unit, "sys*", NGINX, false },
	{ selection_takes_unit, "ngin", NGINX, false },
	{ selection_takes_cgroup, "/", NGINX, true },
	{ selection_takes_cgroup, "system.slice/", NGINX, true },
	{ selection_takes_cgroup, "0::" NGINX, NGINX, true },
	{ selection_takes_cgroup, "/sys/fs/cgroup/unified" NGINX, NGINX, true },
	{ selection_takes_cgroup, "/system", NGINX, false },
	{ selection_takes_cgroup, NGINX "/below", NGINX, false },
	{ selection_takes_container, "0123456789AB", "/docker/" ID, true },
	{ selection_takes_container, "containerd://" ID, "/docker/" ID, true },
	{ selection_takes_container, "123", "/docker/" ID, false },
	{ selection_takes_container, "my-box", "/machine.slice/machine-my\\x2dbox.scope", true },
	{ selection_takes_container, "web", "/lxc.payload.web", true },
	{ selection_takes_container, "web", "/lxc.payload.web2", false },
};

START_TEST(a_cgroup_names_its_unit_and_container)
{
	_cleanup_(pool_releasep) struct pool *pool = pool_new();

	for (size_t i = 0; i < ARRAY_SIZE(cgroups); i++) {
		_cleanup_(text_unrefp) struct text *path =
			pool_text(pool, cgroups[i].path, strlen(cgroups[i].path));

		ck_assert_msg(slice_is(cgroup_unit(path), cgroups[i].unit), "%s", path->bytes);
		ck_assert_msg(slice_is(cgroup_container(path), cgroups[i].container), "%s",
			      path->bytes);
	}
}
END_TEST

START_TEST(a_filter_takes_what_it_names)
{
	_cleanup_(pool_releasep) struct pool *pool = pool_new();

	for (size_t i = 0; i < ARRAY_SIZE(filters); i++) {
		_cleanup_(text_unrefp) struct text *text =
			pool_text(pool, filters[i].text, strlen(filters[i].text));

		ck_assert_msg(filters[i].takes(filters[i].filter, text) == filters[i].is_taken,
			      "%s on %s", filters[i].filter, text->bytes);
		ck_assert(!filters[i].takes(filters[i].filter, NULL));
	}
}
END_TEST

START_TEST(a_list_of_pids_is_checked)
{
	static const char *const wrong[] = { "",
					     ",",
					     "-1",
					     "1-",
					     "0x10",
					     "1.5",
					     "1a",
					     "1-2-3",
					     "0101010101010101-7",
					     "0101010101010101-7-1-" };

	ck_assert_int_eq(selection_check_pids("1, 2\n0101010101010101-7-ff", NULL), 3);
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
		ck_assert_msg(selection_check_pids(wrong[i], NULL) == -EINVAL, "%s", wrong[i]);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, a_cgroup_names_its_unit_and_container);
	tcase_add_test(tests, a_filter_takes_what_it_names);
	tcase_add_test(tests, a_list_of_pids_is_checked);
}
