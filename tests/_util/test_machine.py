"""Limits are set in a child process, since a hard one cannot be lifted again."""

import pytest

from tests.processes import linux_only, output_of

pytestmark = linux_only


def test_cores_obey_affinity():
    code = """
        import os
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        from bigpca._util.machine import usable_cores
        print(usable_cores())
    """
    assert output_of(code) == "1"


def test_memory_obeys_a_limit_on_the_resident_set():
    pytest.importorskip("distributed")
    code = """
        import resource
        resource.setrlimit(resource.RLIMIT_RSS, (2**28, 2**28))
        from bigpca._util.machine import usable_memory
        print(usable_memory())
    """
    assert output_of(code) == str(2**28)
