"""The setting that bounds how many workflows a worker keeps."""

import pytest

from trueup.model.errors import Refused
from trueup.service.memory import cached_workflows


@pytest.mark.parametrize(("text", "size"), [("", 250), (" 2000\n", 2000), ("32", 32)])
def test_the_size_of_the_cache_is_the_setting_or_250(text, size):
    assert cached_workflows({"TRUEUP_CACHED_WORKFLOWS": text}) == size


@pytest.mark.parametrize("text", ["0", "31", "-5", "1e3", "1,000", "many", "9" * 30])
def test_a_size_that_cannot_work_is_refused_by_the_name_of_the_setting(text):
    with pytest.raises(Refused, match=r"TRUEUP_CACHED_WORKFLOWS is .* whole number from 32"):
        cached_workflows({"TRUEUP_CACHED_WORKFLOWS": text})
