"""A container's quota is found however its controllers are listed and mounted."""

import pytest

from detmap.support import cores


@pytest.mark.parametrize("listed", ["cpu,cpuacct", "cpuacct,cpu"])
@pytest.mark.parametrize("mounted", ["cpu,cpuacct", "cpuacct,cpu", "cpu"])
def test_either_order(listed, mounted, save, tmp_path):
    save("proc/self/cgroup", f"4:{listed}:/job\n")
    save(f"sys/fs/cgroup/{mounted}/job/cpu.cfs_quota_us", "250\n")
    save(f"sys/fs/cgroup/{mounted}/job/cpu.cfs_period_us", "100\n")
    assert cores._quotas(str(tmp_path)) == [3]
