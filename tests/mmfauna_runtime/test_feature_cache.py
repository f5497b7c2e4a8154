import errno
import tempfile

import numpy as np
import torch

from mmfauna_runtime.feature_cache import FeatureCache


class Network:
    """Gives two maps of 4,000 bytes each for a number, and notes its batches."""

    def __init__(self):
        self.batches = []

    def __call__(self, numbers):
        self.batches.append(numbers)
        return [(torch.full([1000], n + 0.0), torch.full([1000], -n + 0.0)) for n in numbers]

    def through(self, cache, numbers, batch_size=1):
        found = cache.fetch([str(n) for n in numbers], numbers, self, batch_size)
        assert [(a[0], b[-1]) for a, b in found] == [(n, -n) for n in numbers]


def test_only_what_is_missing_is_computed_and_in_batches():
    cache, network = FeatureCache(1), Network()
    network.through(cache, [1, 2])
    network.through(cache, [3, 1, 4, 3, 5, 6, 2], batch_size=3)
    assert network.batches == [[1], [2], [3, 4, 5], [6]]


def test_what_outgrows_the_memory_goes_to_a_folder_that_ends_with_the_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    cache, network = FeatureCache(0.02), Network()
    network.through(cache, [1, 2])
    assert not any(tmp_path.iterdir())
    network.through(cache, [3, 4, 5, 1, 2, 3])
    network.through(cache, [1, 2, 3, 4, 5])
    assert len(network.batches) == 5 and any(tmp_path.iterdir())
    del cache
    assert not any(tmp_path.iterdir())


def test_an_entry_is_computed_once_unless_it_is_damaged(tmp_path):
    network = Network()
    for _ in range(2):
        network.through(FeatureCache(folder=tmp_path), [7])
    (path,) = tmp_path.iterdir()
    whole = path.read_bytes()
    for damaged in (b"", whole[:2000], whole[:2000] + b"x" + whole[2001:]):
        path.write_bytes(damaged)
        network.through(FeatureCache(folder=tmp_path), [7])
    assert len(network.batches) == 4


def test_the_folder_stays_in_its_bound_and_loses_only_entries(tmp_path):
    (tmp_path / "notes.npz").write_text("mine")
    cache = FeatureCache(folder=tmp_path, disk_megabytes=0.05)
    for number in range(30):
        Network().through(cache, [number])
        assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 50_000
    assert (tmp_path / "notes.npz").exists() and cache.get("29") is not None


def test_a_full_disk_only_turns_the_cache_off(tmp_path, monkeypatch, capsys):
    def full(*args, **kwargs):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(np, "savez", full)
    Network().through(FeatureCache(folder=tmp_path), [1, 2])
    assert capsys.readouterr().err.count("No space left") == 1
    assert not any(tmp_path.iterdir())
