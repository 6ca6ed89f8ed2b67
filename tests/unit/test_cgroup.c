/*
 * A kernel gives its controllers to one version of cgroups, so the container tests see only that
 * one. These read the other's files too, laid out as the kernel's documentation has them.
 */
#include "unit.h"

#include "base/fd.h"
#include "target/cgroup.h"

#include <fcntl.h>
#include <unistd.h>

struct level {
	const char *files[6][2];
};

static void remove_level(const char *folder, int fd, const struct level *level)
{
	for (size_t i = 0; i < ARRAY_SIZE(level->files) && level->files[i][0]; i++)
		unlinkat(fd, level->files[i][0], 0);
	rmdir(folder);
}

/* A container's level, then its pod's. */
static struct cgroup_state read_levels(bool is_v2, const struct level levels[2])
{
	char folders[2][32] = { "/tmp/cgroup-XXXXXX", "/tmp/cgroup-XXXXXX" };
	SCOPED(cgroup_deinit) struct cgroup cgroup = { 0 };

	for (size_t n = 0; n < 2; n++) {
		assert_non_null(mkdtemp(folders[n]));
		for (enum cgroup_controller controller = 0; controller < CGROUP_PERF; controller++)
			VEC_PUSH(&cgroup.levels,
				 (struct cgroup_level){ open(folders[n], O_PATH | O_CLOEXEC),
							controller, is_v2 });
		for (size_t i = 0; i < ARRAY_SIZE(levels[n].files) && levels[n].files[i][0]; i++) {
			const char *const *file = levels[n].files[i];
			SCOPED(fd_close)
			int fd = openat(cgroup.levels.items[n * CGROUP_PERF].fd, file[0],
					O_CREAT | O_WRONLY | O_CLOEXEC, 0600);

			assert_true(fd_write_all(fd, file[1], strlen(file[1])));
		}
	}
	struct cgroup_state state = cgroup_read(&cgroup);

	for (size_t n = 0; n < 2; n++)
		remove_level(folders[n], cgroup.levels.items[n * CGROUP_PERF].fd, &levels[n]);
	return state;
}

static void assert_tightest(const struct cgroup_state *state)
{
	assert_int_equal(state->limits.cpu_quota_milli, 300);
	assert_int_equal(state->limits.periods, 124);
	assert_int_equal(state->limits.throttled_periods, 123);
	assert_int_equal(state->limits.throttled_ns, 8449085000);
	assert_int_equal(state->limits.memory_limit, 60000000);
	assert_int_equal(limits_memory_room(&state->limits), 15000000);
	assert_int_equal(state->oom_kills, 2);
}

TEST(version_2_gives_the_tightest_level)
{
	struct cgroup_state found = read_levels(
		true,
		(struct level[]){
			{ { { "cpu.max", "30000 100000\n" },
			    { "cpu.stat",
			      "usage_usec 9\nnr_periods 124\nnr_throttled 123\nthrottled_usec 8449085\n" },
			    { "memory.max", "max\n" },
			    { "memory.current", "9265152\n" },
			    { "memory.events", "oom 5\noom_kill 2\noom_group_kill 0\n" } } },
			{ { { "cpu.max", "max 100000\n" },
			    { "memory.max", "60000000\n" },
			    { "memory.current", "50000000\n" },
			    { "memory.stat", "anon 1\ninactive_file 5000000\nactive_file 7\n" },
			    { "cgroup.events", "populated 1\nfrozen 1\n" } } },
		});

	assert_tightest(&found);
	assert_true(found.is_frozen);
}

TEST(version_1_gives_the_tightest_level)
{
	struct cgroup_state found = read_levels(
		false,
		(struct level[]){
			{ { { "cpu.cfs_quota_us",
			      "30000\n" }, /* the same quota, but never reached */
			    { "cpu.cfs_period_us", "100000\n" },
			    { "memory.stat", "hierarchical_memory_limit 60000000\n" },
			    { "memory.usage_in_bytes", "9265152\n" },
			    { "memory.oom_control",
			      "oom_kill_disable 0\nunder_oom 0\noom_kill 2\n" },
			    { "freezer.state", "THAWED\n" } } },
			{ { { "cpu.cfs_quota_us", "15000\n" },
			    { "cpu.cfs_period_us", "50000\n" },
			    { "cpu.stat",
			      "nr_periods 124\nnr_throttled 123\nthrottled_time 8449085000\n" },
			    { "memory.stat",
			      "hierarchical_memory_limit 60000000\ntotal_inactive_file 5000000\n" },
			    { "memory.usage_in_bytes", "50000000\n" } } },
		});

	assert_tightest(&found);
	assert_false(found.is_frozen);
}

static void containers_of_a_pod_are_told_by_their_paths(void **state)
{
	(void)state;
	assert_true(cgroup_paths_share_pod("/kubepods/pod1/a", "/kubepods/pod1/b"));
	assert_true(cgroup_paths_share_pod("/", "/../cri-containerd-b.scope"));
	assert_false(cgroup_paths_share_pod("/kubepods/pod1/a", "/kubepods/pod2/b"));
	assert_false(cgroup_paths_share_pod("/", "/../../pod2/b"));
	assert_false(cgroup_paths_share_pod("/", "/app"));
	assert_false(cgroup_paths_share_pod("/system.slice/a", "/system.slice/b"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(version_2_gives_the_tightest_level),
		cmocka_unit_test(version_1_gives_the_tightest_level),
		cmocka_unit_test(containers_of_a_pod_are_told_by_their_paths),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
