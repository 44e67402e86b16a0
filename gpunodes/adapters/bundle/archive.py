"""A zip or tar archive as a folder in memory. Nothing is written to disk, so no name in it can lead anywhere."""

import bz2
import gzip
import io
import lzma
import re
import stat
import tarfile
import zipfile
from collections.abc import Callable
from functools import partial
from typing import IO, Any, cast

from gpunodes.adapters.bundle import limits
from gpunodes.adapters.bundle.tree import READ_ERRORS, Damaged, File, Folder, is_litter, unreadable
from gpunodes.adapters.files.documents import MEBIBYTE
from gpunodes.core import queries

ARCHIVE_NAME = re.compile(r"(?i).*\.(zip|tar|tgz|tbz2?|txz|tar.*\.(gz|bz2|xz))")
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_ZIP_ENTRY = b"PK\x01\x02"
_DEEPEST = 64
_TAR_HEADER_LIMIT = MEBIBYTE
_ZIP_DIRECTORY_LIMIT = 128 * MEBIBYTE
_KEPT_LOGS = 64 * MEBIBYTE
_KEPT_PLAIN = limits.KEPT_LIMIT // 2

# A compressed tar can only be read from its start, so one pass keeps what a verdict is likely to ask for.
# Any other file can still be read, at the price of another pass.
_KINDS = "|".join(kind.plural for kind in queries.VERIFY_KINDS)
_OBJECTS = re.compile(
    rf"/({_KINDS})(/[^/]+)?\.yaml$|/pods/[^/]+/[^/]+\.yaml$|\.descr$"
    r"|/(gpunodes\.json|timestamp|version|must-gather\.log|all_machines\.list)$"
    r"|/(gpu_\w+|cluster_policy|openshift_version)\.(yaml|labels)$"
)
_LIKELY_LOG = re.compile(r"/gpu_opera[^/]*\.log$|/namespaces/.*(nvidia|gpu|nfd|kmm).*/logs/[^/]+\.log$")


class _Tree:
    """The archive's entries, as they are met."""

    def __init__(self, archive: File) -> None:
        self.top = Folder(archive.label)
        self._archive = archive
        self._entries = self._folders = self._unpacked = 0

    def count(self, size: int) -> None:
        """Counts an entry against the limits, before any of it is read."""
        self._entries += 1
        self._unpacked += size
        limits.check_entries(self.top.label, max(self._entries, self._folders))
        limits.check_unpacked(self.top.label, self._archive.size, self._unpacked)

    def label(self, parts: list[str]) -> str:
        return "/".join([self.top.label, *parts])

    def add(self, parts: list[str], file: File) -> None:
        if not parts:
            return
        folder = self.top
        for part in parts[:-1]:
            inner = folder.entries.get(part)
            if not isinstance(inner, Folder):
                inner = folder.entries[part] = Folder(f"{folder.label}/{part}")
                self._folders += 1
            folder = inner
        folder.entries[parts[-1]] = file

    def find(self, parts: list[str]) -> File | None:
        return self.top.folder(*parts[:-1]).file(parts[-1]) if parts else None


def _parts(name: str) -> list[str]:
    """The steps of an entry's path; empty for litter, or for what no bundle has. PowerShell writes backslashes."""
    parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".")]
    is_odd = ".." in parts or len(parts) > _DEEPEST or len(name) > 4096
    return [] if is_odd or any(map(is_litter, parts)) else parts


class _Watched:
    """A stream for tarfile or zipfile. They read a header whole, however large it claims to be."""

    def __init__(self, stream: IO[bytes], label: str, limit: int) -> None:
        self._stream, self._label, self._limit = stream, label, limit
        self.seek, self.tell, self.seekable = stream.seek, stream.tell, stream.seekable
        self.last_read = b""

    def read(self, size: int = -1) -> bytes:
        limits.check_size(f"A header in {self._label}", size, self._limit)
        self.last_read = self._stream.read(size)
        return self.last_read


class _WatchedZip(_Watched):
    def read(self, size: int = -1) -> bytes:
        data = super().read(size)
        limits.check_entries(self._label, data.count(_ZIP_ENTRY))  # before zipfile makes an object of each
        return data


def open_archive(archive: File) -> Folder:
    """The archive's top folder. Goes by the first bytes, since names mislead: browsers unzip and keep the .gz."""
    with archive.open() as stream:
        start = stream.read(tarfile.BLOCKSIZE)
    tree = _Tree(archive)
    decompress = next((opener for magic, opener in _DECOMPRESSORS.items() if start.startswith(magic)), None)
    try:
        if start.startswith(b"PK"):
            _read_zip(archive, tree)
        elif decompress or start[257:262] == b"ustar":
            _read_tar(decompress(archive.opener()) if decompress else archive.opener(), tree)
        else:
            raise Damaged(
                f"{archive.label} is not a folder, a zip, or a tar that is plain or packed by gzip, bzip2 or xz."
            )
    except (*READ_ERRORS, tarfile.TarError):
        # What is missing would read as objects that did not exist, so no part of it can be trusted.
        raise Damaged(f"{archive.label} is cut short or damaged, or holds no tar. Download it again.") from None
    return tree.top


def _read_zip(archive: File, tree: _Tree) -> None:
    zipped = zipfile.ZipFile(cast(IO[bytes], _WatchedZip(archive.opener(), archive.label, _ZIP_DIRECTORY_LIMIT)))
    for entry in zipped.infolist():
        tree.count(entry.file_size)
        if entry.flag_bits & 1:
            raise Damaged(f"{archive.label} is protected by a password. Unpack it first.")
        parts = _parts(entry.filename)
        label = tree.label(parts)
        # zipfile puts no bound on what one read of bzip2 or LZMA expands to, and no common tool writes those.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise Damaged(f"{archive.label} is not compressed by Deflate, as zips usually are. Unpack it first.")
        if stat.S_ISLNK(entry.external_attr >> 16):
            tree.add(parts, unreadable(label))
        elif not entry.filename.endswith(("/", "\\")):
            tree.add(parts, File(label, entry.file_size, partial(zipped.open, entry)))


def _read_tar(stream: IO[bytes], tree: _Tree) -> None:
    watched = _Watched(stream, tree.top.label, _TAR_HEADER_LIMIT)
    tar = tarfile.TarFile(fileobj=cast(IO[bytes], watched))
    kept = _Kept(tar, stream, tree.top.label)
    while member := tar.next():
        tree.count(member.offset_data - member.offset + max(member.size, 0))
        parts = _parts(member.name)
        label = tree.label(parts)
        if member.isfile() and not member.issparse():
            kept.offer(member)
            tree.add(parts, File(label, member.size, partial(kept.open, member)))
        elif member.islnk():  # a second name for an earlier entry
            tree.add(parts, tree.find(_parts(member.linkname)) or unreadable(label))
        elif not member.isdir():
            tree.add(parts, unreadable(label))
        member.pax_headers = {}  # tarfile holds on to every member
    # tarfile takes a missing or garbled header for the end. A real end is a block of zeros, and then the checksum.
    if watched.last_read != bytes(tarfile.BLOCKSIZE):
        raise EOFError
    stream.read(16 * MEBIBYTE)
    tar.fileobj = stream  # only files are read from here on, and those may be large


class _Kept:
    """Decides which of a tar's files stay in memory, and holds those."""

    def __init__(self, tar: tarfile.TarFile, stream: IO[bytes], label: str) -> None:
        self._tar, self._stream, self._label = tar, stream, f"What is needed of {label}"
        self._plain: dict[tarfile.TarInfo, bytes] = {}
        self._packed: dict[tarfile.TarInfo, bytes] = {}
        self._unpacked_object_bytes = self._object_bytes = self._log_bytes = 0

    def offer(self, member: tarfile.TarInfo) -> None:
        """To be called while the stream stands at the member's data."""
        name = f"/{member.name}"
        if _OBJECTS.search(name) and member.size <= limits.FILE_LIMIT:
            self._keep_objects(member)
        elif _LIKELY_LOG.search(name) and member.size <= limits.LOG_TAIL and self._log_bytes < _KEPT_LOGS:
            self._log_bytes += self._pack(member, self._stream)

    def open(self, member: tarfile.TarInfo) -> IO[bytes]:
        if member in self._plain:
            return io.BytesIO(self._plain[member])
        if member in self._packed:
            return cast(IO[bytes], gzip.open(io.BytesIO(self._packed[member])))
        return cast(IO[bytes], self._tar.extractfile(member))

    def _keep_objects(self, member: tarfile.TarInfo) -> None:
        """Compressing takes longer than reading the whole archive, so it is put off until there is much to hold."""
        self._unpacked_object_bytes += member.size
        if self._unpacked_object_bytes <= _KEPT_PLAIN:
            self._plain[member] = self._stream.read(member.size)
            return
        while self._plain:
            earlier, data = self._plain.popitem()
            self._object_bytes += self._pack(earlier, io.BytesIO(data))
        self._object_bytes += self._pack(member, self._stream)
        limits.check_size(self._label, self._object_bytes, limits.KEPT_LIMIT)

    def _pack(self, member: tarfile.TarInfo, source: IO[bytes]) -> int:
        """Holds the member's data compressed, and returns how many bytes that takes."""
        packed = io.BytesIO()
        with gzip.open(packed, "wb", compresslevel=1) as packing:
            for done in range(0, member.size, MEBIBYTE):
                packing.write(source.read(min(MEBIBYTE, member.size - done)))
                limits.check_size(self._label, packed.tell(), limits.KEPT_LIMIT)
        self._packed[member] = packed.getvalue()
        return packed.tell()
