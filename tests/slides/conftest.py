import pytest

from minitransformer.errors import InputError
from minitransformer.teaching.slides.assets import PACKAGES


@pytest.fixture(scope="session")
def packages():
    try:
        for package in PACKAGES:
            package.fetch()
    except InputError as error:
        pytest.skip(str(error))
