from pathlib import Path

from importlinter.cli import lint_imports

import pymc_hmm_overfit as ph


def test_imports_run_downwards():
    assert (
        lint_imports(
            config_filename=str(Path(__file__).parents[1] / "pyproject.toml"), no_cache=True
        )
        == 0
    )


def test_every_public_name_is_in_the_manual():
    reference = (Path(__file__).parents[1] / "docs" / "reference.md").read_text()
    assert [name for name in ph.__all__ if f"   {name}" not in reference] == []
