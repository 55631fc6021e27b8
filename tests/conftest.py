import pytest
from hypothesis import settings

pytest.register_assert_rewrite("tests.support")

# Property tests give the same cases on every run, and no test is timed.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
