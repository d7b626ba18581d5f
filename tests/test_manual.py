import json
import re
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import pymc_hmm_overfit as ph

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    page.name: "\n".join(blocks)
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_examples_run_without_a_warning(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    with warnings.catch_warnings(record=True, action="always") as caught:
        exec(EXAMPLES[page], {})
    plt.close("all")
    assert [str(warning.message) for warning in caught] == []


def test_every_public_name_is_in_the_manual():
    reference = (ROOT / "docs" / "reference.md").read_text()
    assert [name for name in ph.__all__ if f"   {name}" not in reference] == []


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_tutorials_show_pictures_and_no_warnings(path):
    outputs = [
        out for cell in json.loads(path.read_text())["cells"] for out in cell.get("outputs", [])
    ]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert [output for output in outputs if output.get("name") == "stderr"] == []
