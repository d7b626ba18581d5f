"""Sphinx reads the repository's root, so that links work both there and in the built manual."""

project = "pymc_hmm_overfit"
root_doc = "docs/index"
include_patterns = ["docs/**", "notebooks/*.ipynb", "CHANGELOG.md", "CONTRIBUTING.md"]

extensions = ["myst_nb", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "off"  # `make notebooks` runs them
default_role = "code"
autodoc_typehints = "none"
numpydoc_show_class_members = False
templates_path = ["templates"]
exclude_patterns = ["docs/templates"]

html_theme = "pydata_sphinx_theme"
html_title = project
html_theme_options = {"header_links_before_dropdown": 4}
