#include "model/model.h"
#include "replay/cgroup.h"
#include "replay/workload.h"
#include "unit.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define UID "6f1c9a2e-07b3-4d58-9e61-2b7c0d4a8f35"
#define UID_ "6f1c9a2e_07b3_4d58_9e61_2b7c0d4a8f35"
#define HASH "9d1f0c2b7a6e45388c5d1e0f2a3b4c5d"
#define TEN "aaaaaaaaaa"
#define FIFTY TEN TEN TEN TEN TEN

static struct text *text_of(struct pool *pool, const char *string)
{
	return pool_text(pool, string, strlen(string));
}

static void check_slice(struct slice found, const char *expected, const char *about)
{
	ck_assert_msg(found.size == strlen(expected) &&
			      (!found.size || memcmp(found.bytes, expected, found.size) == 0),
		      "%s: '%.*s'", about, (int)found.size, found.bytes);
}

START_TEST(a_cgroup_names_its_pod_under_both_drivers)
{
	static const struct {
		const char *path, *uid, *container;
	} cgroups[] = {
		{ "/kubepods/pod" UID "/" ID, UID, ID },
		{ "/kubepods/burstable/pod" UID "/" ID "/child", UID, ID },
		{ "/kubepods/besteffort/pod" HASH, HASH, "" },
		{ "/kubepods/besteffort/pod" UID "/crio-" ID, UID, ID },
		{ "/kubepods.slice/kubepods-pod" UID_ ".slice/cri-containerd-" ID ".scope", UID,
		  ID },
		{ "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod" UID_
		  ".slice/crio-" ID ".scope/container",
		  UID, ID },
		{ "/kubepods.slice/kubepods-pod" HASH ".slice/crio-conmon-" ID ".scope", HASH, "" },
		{ "/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-pod" UID_
		  ".slice/docker-" ID ".scope",
		  UID, ID },
		{ "/kubepods/pod" UID "/" ID "/kubepods/pod" HASH "/0" ID, UID, ID },
		{ "/kubepods/burstable" },
		{ "/kubepods/a/b/pod" UID },
		{ "/system.slice/pod" UID },
		{ "/kubepods/pod" ID "0" },
		{ "" },
	};
	_cleanup_(pool_releasep) struct pool *pool = pool_new();

	for (size_t i = 0; i < ARRAY_SIZE(cgroups); i++) {
		_cleanup_(text_unrefp) struct text *path = text_of(pool, cgroups[i].path);
		struct pod_cgroup found;

		ck_assert_msg(cgroup_pod(path, &found) == !!cgroups[i].uid, "%s", path->bytes);
		if (!cgroups[i].uid)
			continue;
		ck_assert_str_eq(found.uid, cgroups[i].uid);
		check_slice(found.container, cgroups[i].container, path->bytes);
	}
}
END_TEST

START_TEST(a_workload_is_a_pod_without_what_its_controller_appended)
{
	static const struct {
		const char *pod, *workload, *static_on;
	} names[] = {
		{ "cart-7d9f8b6c54-x2k9p", "cart" },
		{ "api-v2-5c689d88b-9zq4m", "api-v2" },
		{ "shard-2-5c689d88b-9zq4m", "shard-2" },
		{ "orders-db-x2k9p", "orders-db" },
		{ "proxy-https-x2k9p", "proxy-https" },
		{ "kafka-12", "kafka" },
		{ "shard-2-0", "shard-2" },
		{ "train-3-x2k9p", "train" },
		{ "backup-29981340-x2k9p", "backup" },
		{ "backup-29981340-17-x2k9p", "backup" },
		{ "debug-shell", "debug-shell" },
		{ "x2k9p", "x2k9p" },
		{ FIFTY "-7d9f8b6x2k9p", FIFTY },
		{ FIFTY "aa-29981x2k9p", FIFTY "aa" },
		{ FIFTY "-299-17-x2k9p", FIFTY },
		{ FIFTY "aaaaaaaax2k9p", FIFTY "aaaaaaaa" },
		{ "etcd-node-1", "etcd", "Node-1" },
		{ "etcd-node-1", "etcd", "node-1.example.org" },
		{ "etcd-ip-10-0-0-7.internal", "etcd", "ip-10-0-0-7" },
		{ "etcd-node-12", "etcd-node-12", "node-1" },
	};
	_cleanup_(pool_releasep) struct pool *pool = pool_new();

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		const char *host = names[i].static_on;
		_cleanup_(text_unrefp) struct text *name = text_of(pool, names[i].pod);
		_cleanup_(text_unrefp) struct text *cgroup =
			text_of(pool, host ? "/kubepods/pod" HASH : "/kubepods/pod" UID);

		check_slice(pod_workload(&(struct pod){ .name = name }, cgroup, host ?: "shell"),
			    names[i].workload, name->bytes);
	}
	ck_assert_uint_eq(pod_workload(&(struct pod){ 0 }, NULL, "node").size, 0);
}
END_TEST

START_TEST(only_a_cgroup_that_nobody_was_given_is_the_kubelets)
{
	static const struct {
		const char *path, *configured;
		bool is_trusted;
	} roots[] = {
		{ "/kubepods/pod1", NULL, true },
		{ "/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-pod1.slice", NULL, true },
		{ "/a/b/kubepods/pod1", "a/b/", true },
		{ "/a/kubepods/pod1", "/a/b" },
		{ "/a/b/kubepods/pod1", "/a" },
		{ "/ab/kubepods/pod1", "/a" },
		{ "/../kubepods/pod1" },
		{ "/user.slice/user-1.slice/user@1.service/kubepods.slice/kubepods-pod1.slice" },
		{ "/system.slice/docker-" ID ".scope/kubepods/pod1" },
	};
	_cleanup_(pool_releasep) struct pool *pool = pool_new();

	for (size_t i = 0; i < ARRAY_SIZE(roots); i++) {
		_cleanup_(text_unrefp) struct text *path = text_of(pool, roots[i].path);
		struct pod_cgroup found;

		ck_assert(cgroup_pod(path, &found));
		ck_assert_msg(cgroup_is_kubelets(found.root, roots[i].configured) ==
				      roots[i].is_trusted,
			      "%s", path->bytes);
	}
}
END_TEST

static int restore(void *model, const struct event *event)
{
	return model_restore(model, event);
}

START_TEST(a_pod_passes_to_children_and_through_checkpoints)
{
	_cleanup_(pool_releasep) struct pool *pool = pool_new();
	_cleanup_(model_done) struct model model = { 0 }, copy = { 0 };
	_cleanup_(text_unrefp) struct text *path = text_of(pool, "/kubepods");
	_cleanup_(pod_unref) struct pod pod = { text_of(pool, "shop"), text_of(pool, "cart-0"),
						text_of(pool, "app") };
	const struct event events[] = {
		{ 1, 7, 7, EVENT_FORK, .fork = { .kind = FORK_FOUND } },
		{ 2, 7, 7, EVENT_CGROUP, .cgroup = { path, 1, pod } },
		{ 3, 8, 8, EVENT_FORK, .fork = { 7, 7, 7, FORK_COPY } },
		{ 4, 7, 7, EVENT_CGROUP, .cgroup = { path, 1 } },
	};

	for (size_t i = 0; i < ARRAY_SIZE(events); i++)
		ck_assert_int_eq(model_apply(&model, &events[i]), 0);
	ck_assert_int_eq(model_describe(&model, 5, (struct event_sink){ restore, &copy }), 0);
	ck_assert(pod_equals(&model_process(&copy, 8)->pod, &pod));
	ck_assert_ptr_null(model_process(&copy, 7)->pod.name);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, a_cgroup_names_its_pod_under_both_drivers);
	tcase_add_test(tests, a_workload_is_a_pod_without_what_its_controller_appended);
	tcase_add_test(tests, only_a_cgroup_that_nobody_was_given_is_the_kubelets);
	tcase_add_test(tests, a_pod_passes_to_children_and_through_checkpoints);
}
