"""Directories as tar streams. Whatever a pod sends, nothing is written outside the target."""

import io
import os
import secrets
import tarfile
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, cast

from ._content import PIECE_BYTES
from ._errors import Error, IncompleteError

MAX_NOTICES, MAX_RECORD_BYTES = 1000, 1 << 20

type Read = Callable[[int], bytes]


def pack(root: Path, notices: list[str]) -> Iterator[bytes]:
    pending = bytearray()
    for part in _parts(root, notices):
        pending += part
        if len(pending) >= PIECE_BYTES:
            yield bytes(pending)
            pending.clear()
    yield bytes(pending) + bytes(2 * tarfile.BLOCKSIZE)


def _parts(root: Path, notices: list[str]) -> Iterator[bytes]:
    def fail(error: OSError) -> None:
        raise error

    # It only describes the files, and remembers the hard links among them.
    describer = tarfile.TarFile(fileobj=io.BytesIO(), mode="w")
    for directory, subdirectories, files in root.walk(on_error=fail):
        for path in (directory / name for name in subdirectories + files):
            name = path.relative_to(root).as_posix()
            try:
                member: tarfile.TarInfo | None = describer.gettarinfo(path, name)
                file = path.open("rb") if member and member.isreg() else io.BytesIO()
            except FileNotFoundError:
                notices.append(f"{name!r} vanished during the copy")
                continue
            with file:
                if not member or member.isdev():
                    notices.append(_left_out(name))
                    continue
                if member.size and is_sparse(os.fstat(file.fileno())):
                    # It has the agent store the zeros as holes.
                    member.pax_headers = {"GNU.sparse.size": str(member.size)}
                yield member.tobuf()
                for done in range(0, member.size, PIECE_BYTES):
                    if len(data := file.read(wanted := min(PIECE_BYTES, member.size - done))) < wanted:
                        raise IncompleteError(f"{path} shrank during the copy")
                    yield data
                yield bytes(-member.size % tarfile.BLOCKSIZE)


def is_sparse(info: os.stat_result) -> bool:
    return getattr(info, "st_blocks", info.st_size) * 512 < info.st_size


def _left_out(name: str) -> str:
    return f"{name!r} was left out: it is a FIFO, a socket or a device"


def save(read: Read, local: Path, mode: int, modified: float) -> None:
    if local.exists() and not local.is_file():
        raise IsADirectoryError(f"{local} exists and is not a regular file")
    local.parent.mkdir(parents=True, exist_ok=True)
    with _new_file(local, mode, modified) as file:
        while data := read(PIECE_BYTES):
            file.write(data)


class _Member(tarfile.TarInfo):
    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        """Hand over a global header as a member. tarfile would lose one that no file follows."""
        base = tarfile.TarInfo._proc_builtin if self.type == tarfile.XGLTYPE else tarfile.TarInfo._proc_member  # type: ignore[attr-defined]
        return cast(tarfile.TarInfo, base(self, archive))


class _Source(io.RawIOBase):
    def __init__(self, read: Read) -> None:
        self._read = read

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data = self._read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def unpack(read: Read, local: Path, mode: int) -> list[str]:
    local.mkdir(mode | 0o700, parents=True, exist_ok=True)
    source, unpacker = io.BufferedReader(_Source(read), PIECE_BYTES), _Unpacker(local.resolve())
    try:
        with tarfile.open(fileobj=source, mode="r|", tarinfo=_Member, stream=True) as archive:  # type: ignore[call-overload]
            while member := archive.next():
                unpacker.add(archive, member)
    except tarfile.TarError as error:
        raise IncompleteError(f"the copy is not whole: {error}") from None
    # tarfile takes any break for the end, but the connection does not.
    source.read(PIECE_BYTES)
    unpacker.finish()
    return unpacker.notices[:MAX_NOTICES]


class _Unpacker:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._last_file: Path | None = None
        self._new_directories: list[tuple[Path, tarfile.TarInfo]] = []
        self.notices: list[str] = []

    def add(self, archive: tarfile.TarFile, member: tarfile.TarInfo) -> None:
        if member.type == tarfile.XGLTYPE:
            return self._heed(cast(IO[bytes], archive.extractfile(member)).read(MAX_RECORD_BYTES))
        path = self._place(member.name)
        if member.isreg():
            # Its buffer refuses to seek in a stream, even forwards.
            content = cast(IO[bytes], cast(io.BufferedReader, archive.extractfile(member)).raw)
            with _new_file(path, member.mode, member.mtime) as file:
                # Only the extents, so that holes stay holes.
                for start, length in cast(list[tuple[int, int]], member.sparse) if member.issparse() else [(0, member.size)]:
                    file.seek(content.seek(start))
                    for done in range(0, length, PIECE_BYTES):
                        file.write(content.read(min(PIECE_BYTES, length - done)))
                file.truncate(member.size)
            self._last_file = path
        elif member.isdir():
            if not path.is_dir():
                path.mkdir(member.mode & 0o777 | 0o700)
                self._new_directories.append((path, member))
        elif member.issym():
            with _replacing(path) as new:
                new.symlink_to(member.linkname)
        elif member.islnk():
            with _replacing(path) as new:
                os.link(self._place(member.linkname), new, follow_symlinks=False)
        elif len(self.notices) < MAX_NOTICES:
            self.notices.append(_left_out(member.name))

    def finish(self) -> None:
        """Nothing can have replaced these directories with links, since a rename never replaces a directory."""
        for path, member in reversed(self._new_directories):
            os.utime(path, (member.mtime, member.mtime))
            if denied := 0o700 & ~member.mode:
                path.chmod(path.stat().st_mode & ~denied)

    def _place(self, name: str) -> Path:
        path = self._root / name
        parent = path.parent.resolve()
        if ".." in PurePosixPath(name).parts or not parent.is_relative_to(self._root):
            raise Error(f"the archive's entry {name!r} lies outside the target")
        parent.mkdir(parents=True, exist_ok=True)
        return parent / path.name

    def _heed(self, header: bytes) -> None:
        key, _, value = header.decode(errors="replace").partition(" ")[2].removesuffix("\n").partition("=")
        match key:
            case "COMMANDRUN.failure":
                raise IncompleteError(f"the copy is not whole: {value}")
            case "COMMANDRUN.notice" if len(self.notices) < MAX_NOTICES:
                self.notices.append(value)
            case "COMMANDRUN.size" if self._last_file and not self._last_file.is_symlink():
                os.truncate(self._last_file, int(value))


@contextmanager
def _replacing(path: Path) -> Generator[Path]:
    """Yield a new name, which replaces path once it is whole. A link there is replaced, not followed."""
    new = path.with_name(f".commandrun-{secrets.token_hex(8)}")
    try:
        yield new
        new.replace(path)
    finally:
        new.unlink(missing_ok=True)


@contextmanager
def _new_file(path: Path, mode: int, modified: float) -> Generator[IO[bytes]]:
    with _replacing(path) as new:
        with open(new, "xb", opener=lambda name, flags: os.open(name, flags, mode & 0o777)) as file:
            yield file
        os.utime(new, (modified, modified))
