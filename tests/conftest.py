import os

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("tests.support")

# Property tests give the same cases on every run, and no test is timed.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# This crosses the tests of operators and models with a GPU: it becomes the default device.
if os.environ.get("ANYSIZE_TEST_DEVICE") == "cuda":
    import anysize

    anysize.load.__defaults__ = ("cuda", *anysize.load.__defaults__[1:])
