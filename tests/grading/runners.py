"""Choosing the Runner that the `runner` fixture gives."""

import pytest

# For a fact that could differ on Windows, where one process runs job after job, unconfined.
also_without_fork = pytest.mark.parametrize(
    "runner",
    ["as the platform does", pytest.param("without fork", marks=pytest.mark.slow)],
    indirect=True,
)
