import os
from pathlib import Path

import pytest

REPO = Path(__file__).parents[1]
if "MMFAUNA_DATA" in os.environ:  # some tests change folder
    os.environ["MMFAUNA_DATA"] = str(Path(os.environ["MMFAUNA_DATA"]).resolve())


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a GPU")


@pytest.fixture(scope="session")
def repo():
    return REPO


@pytest.fixture(scope="session")
def data_root():
    if "MMFAUNA_DATA" not in os.environ:
        pytest.skip("set MMFAUNA_DATA to the real data")
    return Path(os.environ["MMFAUNA_DATA"])
