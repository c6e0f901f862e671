"""Drafts that take their final name only when complete and flushed."""

import os
import stat
from pathlib import Path

import pytest

from bigpca._util.atomic import atomic_path


def write(path, text, folder):
    with atomic_path(path, folder=folder) as draft:
        if folder:
            (draft / "inner").mkdir(parents=True)
        (draft / "inner/file" if folder else draft).write_text(text)
        if text == "fail":
            raise KeyboardInterrupt
    return path / "inner/file" if folder else path


@pytest.mark.parametrize("folder", [False, True])
def test_only_a_complete_draft_replaces(tmp_path, folder):
    path = tmp_path / ("n" * 250)
    write(path, "old", folder)
    file = write(path, "new", folder)
    with pytest.raises(KeyboardInterrupt):
        write(path, "fail", folder)
    assert file.read_text() == "new"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("folder", [False, True])
def test_the_bytes_are_on_disk_before_the_name_is(tmp_path, folder, monkeypatch):
    path, flushed = tmp_path / "out", {}
    monkeypatch.setattr(os, "fsync", lambda descriptor: flushed.update({os.fstat(descriptor).st_ino: path.exists()}))
    file = write(path, "new", folder)
    assert flushed[file.stat().st_ino] is False
    assert os.name == "nt" or flushed[tmp_path.stat().st_ino] is True


def test_an_interrupt_between_the_renames_leaves_the_older_folder(tmp_path, monkeypatch):
    file, rename = write(tmp_path / "out", "old", True), Path.rename

    def interrupted(source, target):
        if source.name == target.name:
            raise KeyboardInterrupt
        rename(source, target)

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path / "out", "new", True)
    assert file.read_text() == "old"


@pytest.mark.skipif(os.name == "nt", reason="needs modes and links")
def test_a_private_file_stays_private_and_a_link_stays_a_link(tmp_path):
    write(file := tmp_path / "file", "old", False).chmod(0o600)
    (link := tmp_path / "link").symlink_to(file)
    write(link, "new", False)
    assert (file.read_text(), stat.S_IMODE(file.stat().st_mode), link.is_symlink()) == ("new", 0o600, True)
