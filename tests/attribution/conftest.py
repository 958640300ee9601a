import pytest

from seaglass.models.seeding import seeded


@pytest.fixture(autouse=True)
def seeded_weights():
    with seeded(0):
        yield
