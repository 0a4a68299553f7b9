"""What a release stored still opens.

Each folder `v*` was written by that release's own code, with
`python -m tests.release.record`. Never edit one, or write it anew.
"""

from pathlib import Path

import pytest

RELEASES = sorted(Path(__file__).parent.glob("v[0-9]*"))

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda r: r.name)
# The first release could not store runs of `finetune` or `--vocab`, or exams.
each_later = pytest.mark.parametrize("release", RELEASES[1:], ids=lambda r: r.name)
