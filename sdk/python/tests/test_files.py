import io
import os
import tarfile

import pytest

from commandrun import Error, IncompleteError, UnreachableError, _tar


def test_files_keep_their_bytes_and_names(ws):
    name = "dir/a b&c=%20+é#?.txt"
    ws.files.write(name, "one\r\n", mode=0o640)
    ws.files.append(name, io.BytesIO(b"\xff"))
    assert ws.run(["cat", name]).stdout_bytes == ws.files.read(name) == b"one\r\n\xff"
    assert (ws.files.read_range(name, 1, 2), ws.files.read_range(name, 99, 2)) == (b"ne", b"")
    assert [(each.name, each.size, each.mode) for each in ws.files.list("dir")] == [(name[4:], 6, 0o640)]
    ws.files.move(name, "dir/new/b")
    ws.files.mkdir("dir/empty")
    assert (ws.files.exists(name), ws.files.stat("dir/new").type, ws.files.list("dir/empty")) == (False, "directory", [])
    ws.files.remove("dir", recursive=True)
    assert not ws.files.exists("dir")


def test_a_failure_is_the_error_that_open_would_raise(ws):
    ws.files.write("full/file", "")
    with pytest.raises(FileNotFoundError, match="nothing"):
        ws.files.read("nothing")
    with pytest.raises(IsADirectoryError):
        ws.files.write("full", bytes(20 << 20))
    with pytest.raises(NotADirectoryError):
        ws.files.list("full/file/x")
    with pytest.raises(PermissionError):
        ws.files.read("/proc/self/environ")
    with pytest.raises(OSError, match="not empty"):
        ws.files.remove("full")


def test_a_failing_source_leaves_the_old_file(ws):
    def pieces():
        yield b"half"
        raise KeyError("mine")

    ws.files.write("old", "old")
    with pytest.raises(KeyError, match="mine"):
        ws.files.write("old", pieces())
    assert ws.files.read("old") == b"old"


def test_an_append_is_never_sent_twice(ws, wire):
    ws.files.write("once", "")
    wire.lose_answer_to = "/append"
    with pytest.raises(UnreachableError):
        ws.files.append("once", "x")
    assert ws.files.read("once") == b"x"


def test_a_directory_there_and_back(ws, tmp_path):
    source, back = tmp_path / "source", tmp_path / "back"
    (source / "deep" / ("é" * 100)).mkdir(parents=True)
    (source / "large").write_bytes(data := os.urandom(3_000_001))
    (source / "large").chmod(0o755)
    os.utime(source / "large", (1e9, 1e9 + 0.5))
    (source / "twin").hardlink_to(source / "large")
    (source / "link").symlink_to("/etc")
    os.mkfifo(source / "fifo")
    assert ["fifo" in notice for notice in ws.files.upload(source, "tree")] == [True]
    assert ws.run("truncate -s 1G tree/holes; echo end >>tree/holes; truncate -s 2G tree/holes").ok
    for _ in range(2):
        assert ws.files.download("tree", back) == []
    assert sorted(each.name for each in back.iterdir()) == ["deep", "holes", "large", "link", "twin"]
    info = (back / "large").stat()
    assert ((back / "large").read_bytes() == data, info.st_mode & 0o100, info.st_mtime, info.st_nlink) == (True, 0o100, 1e9 + 0.5, 2)
    assert (str((back / "link").readlink()), (back / "deep" / ("é" * 100)).is_dir()) == ("/etc", True)
    with (back / "holes").open("rb") as holes:
        holes.seek(1 << 30)
        assert (holes.read(4), holes.seek(0, os.SEEK_END), os.fstat(holes.fileno()).st_blocks < 1000) == (b"end\n", 2 << 30, True)
    ws.files.upload(source / "large", "single")
    ws.files.download("single", tmp_path / "single")
    assert ((tmp_path / "single").read_bytes() == data, (tmp_path / "single").stat().st_mtime) == (True, 1e9 + 0.5)


def test_an_upload_keeps_holes(ws, tmp_path):
    with (tmp_path / "holes").open("wb") as file:
        file.seek(20 << 20)
        file.write(b"end")
    ws.files.upload(tmp_path, "holey")
    ws.files.upload(tmp_path / "holes", "holey/single")
    assert ws.run("cmp holey/* && tail -c 3 holey/single").stdout == "end"
    assert int(ws.run("du -k holey").stdout.split()[0]) < 4096


def archive(*members):
    def header(name, kind=tarfile.REGTYPE, target=""):
        member = tarfile.TarInfo(name)
        member.type, member.linkname = kind, target
        return member.tobuf()

    return io.BytesIO(b"".join(each if isinstance(each, bytes) else header(*each) for each in members) + bytes(1024)).read


@pytest.mark.parametrize(
    "members",
    [
        [("../escaped",)],
        [("link", tarfile.SYMTYPE, ".."), ("link/escaped",)],
        [("link", tarfile.SYMTYPE, ".."), ("link/escaped/deeper", tarfile.DIRTYPE)],
        [("escaped", tarfile.LNKTYPE, "../secret")],
    ],
)
def test_an_archive_writes_nothing_outside_its_target(tmp_path, members):
    (tmp_path / "secret").touch()
    with pytest.raises(Error, match="outside the target"):
        _tar.unpack(archive(*members), tmp_path / "target", 0o755)
    assert (sorted(each.name for each in tmp_path.iterdir()), (tmp_path / "secret").stat().st_nlink) == (["secret", "target"], 1)


def test_an_archive_tells_of_what_it_lacks(tmp_path):
    def record(key, value):
        return tarfile.TarInfo.create_pax_global_header({f"COMMANDRUN.{key}": value})

    assert _tar.unpack(archive(("a",), record("notice", "a changed"), record("notice", "b vanished")), tmp_path, 0o755) == ["a changed", "b vanished"]
    with pytest.raises(IncompleteError, match="cannot read c"):
        _tar.unpack(archive(("a",), record("failure", "cannot read c")), tmp_path, 0o755)
