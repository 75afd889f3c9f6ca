import os
import shutil
import tempfile
from pathlib import Path

import pytest

from testbed import Testbed


@pytest.fixture
def testbed():
    if os.geteuid() or not shutil.which("ip"):
        pytest.skip("network namespaces need root and iproute2")
    # Not tmp_path: PostgreSQL's user must reach it, and socket paths are short.
    folder = Path(tempfile.mkdtemp(prefix="testbed-", dir="/tmp"))
    folder.chmod(0o755)
    bed = Testbed(folder)
    try:
        bed.build()
        yield bed
    finally:
        bed.remove()
        for log in sorted(folder.glob("*[!0-9].log")) + list(folder.glob("study/logs/ray.log")):
            print(f"--- {log.name}\n{log.read_text()[-9000:]}")  # which pytest shows after a failure
        shutil.rmtree(folder)
