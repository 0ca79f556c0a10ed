"""Figures of `proudman compare`."""

import numpy as np
import pytest
from support import BINARY, call

from postproc import gaps
from postproc.style import InputError


@pytest.mark.parametrize("components", [1, 3])
def test_every_panel_is_drawn(tmp_path, components):
    np.save(tmp_path / "data.npy", np.random.default_rng(0).normal(size=(1, 16, 20, components)))
    line = "compare --method zero --method kriging --data data.npy --mask squares:4 --out ."
    call(BINARY, *line.split(), cwd=tmp_path)
    page = gaps.draw(tmp_path).read_text()
    assert page.count("<figure>") == (7 if components > 1 else 6)
    assert "<td>kriging</td>" in page


def test_a_newer_report_is_refused(tmp_path):
    (tmp_path / "scores.json").write_text('{"format_version": 2}')
    with pytest.raises(InputError, match="format version 2"):
        gaps.draw(tmp_path)
