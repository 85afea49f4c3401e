import pytest

from skgated._utils import memory

V1 = "memory/{}/memory.limit_in_bytes"


@pytest.mark.parametrize(
    ("own", "files"),
    [
        ("0::/", {"memory.max": 1000}),
        ("0::/job/step", {"job/memory.max": 1000, "job/step/memory.max": "max"}),
        ("0::/job/step", {"job/memory.max": 2000, "job/step/memory.max": 1000}),
        ("0::/a:b", {"memory.max": 1000, "other/memory.max": 1}),
        ("3:cpu:/x\n2:memory,pids:/job", {V1.format("job"): 1000, V1.format("x"): 1}),
        ("2:memory:/path/on/the/host", {V1.format("."): 1000}),
        (None, {"memory.max": 1000}),
    ],
)
def test_the_lowest_limit_above_the_process_counts(own, files, tmp_path, monkeypatch):
    for name, limit in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{limit}\n")
    if own is not None:
        (tmp_path / "own").write_text(f"{own}\n")
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    assert memory.memory_limit() == 1000
