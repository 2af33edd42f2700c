import pytest


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(_isolated, tmp_path, monkeypatch):
    """What must outlive a restored home, such as the pages that were sent, goes beside it."""
    (tmp_path / "home").mkdir()
    monkeypatch.chdir(tmp_path / "home")
