"""Every notebook runs from top to bottom."""

from pathlib import Path

import nbclient
import nbformat
import pytest

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_runs(path, request, monkeypatch, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in code), "commit notebooks without their outputs"
    if any("PATHFLOW_DATA" in cell.source for cell in code):
        monkeypatch.setenv("PATHFLOW_DATA", str(request.getfixturevalue("data_dir").resolve()))
    nbclient.execute(notebook, cwd=tmp_path)
    assert any(cell.outputs for cell in code)
