import pytest

from symglm.analysis.zeros import proposing_zeros


@pytest.fixture(autouse=True)
def proposals():
    with proposing_zeros():
        yield
