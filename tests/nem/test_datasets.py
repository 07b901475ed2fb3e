import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest

from pathflow_bayes import datasets
from pathflow_bayes.datasets import remote


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The folder behind a loopback server that stands in for the public host."""
    folder = tmp_path / "served"
    folder.mkdir()
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(remote, "HOST", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("PATHFLOW_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield folder
        server.shutdown()


def test_lun_is_downloaded_once_and_labelled(served, data_dir):
    link = served / remote._LUN_FOLDER
    link.parent.mkdir(parents=True)
    link.symlink_to(data_dir.resolve() / "lun2017")
    cells = datasets.lun()
    samples = pd.read_csv(data_dir / "lun2017" / "samples.csv").set_index(["construct", "egf_min"])
    assert cells.groupby(["construct", "egf_min"]).size().to_dict() == samples["n_cells"].to_dict()
    link.unlink()
    pd.testing.assert_frame_equal(datasets.lun(), cells)
    pd.testing.assert_frame_equal(datasets.lun(data_dir / "lun2017"), cells)


def test_a_missing_or_altered_file_is_refused(served):
    with pytest.raises(OSError, match="pass the folder"):
        datasets.boutros()
    with pytest.raises(FileNotFoundError, match="BoutrosRNAi2002"):
        datasets.boutros(served)
    folder = served / remote._BOUTROS_FOLDER
    folder.mkdir(parents=True)
    (folder / "BoutrosRNAi2002.RData").write_text("something else")
    with pytest.raises(ValueError, match="SHA256"):
        datasets.boutros()
    with pytest.raises(ValueError, match="SHA-256"):
        datasets.boutros(folder)
