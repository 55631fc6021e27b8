import gc

import pytest


@pytest.fixture(autouse=True)
def _collect_garbage_seldom():
    """Tracing makes millions of objects, and collecting would take a seventh of the time."""
    thresholds = gc.get_threshold()
    gc.set_threshold(50_000)
    yield
    gc.set_threshold(*thresholds)
