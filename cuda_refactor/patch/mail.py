"""A diff and its message as one file that `git am`, `git apply` and `patch -p1` all take."""

import base64
import hashlib

AUTHOR = "cuda-refactor <noreply@cuda-refactor.invalid>"
_BOUNDARY = "=_cuda-refactor"
_TEXT = "Content-Type: text/plain; charset=UTF-8\nContent-Transfer-Encoding: "


def as_mail(subject: str, message: str, diff: bytes) -> bytes:
    """Has no date, so the same patch is the same bytes. No line of `message` may start like a diff."""
    head = f"From: {AUTHOR}\nSubject: {subject}\nMIME-Version: 1.0\n".encode()
    body = f"{message}\n---\n".encode() + diff
    if b"\r" in diff or b"\0" in diff:
        # `git am` drops CRs unless the body is base64, which the other tools cannot read. So there are two copies:
        # `git am` skips what stands before the first part, and the others skip what is no diff.
        head += f'Content-Type: multipart/mixed; boundary="{_BOUNDARY}"\n\n'.encode()
        part = f"\n--{_BOUNDARY}\n{_TEXT}base64\n\n".encode() + base64.encodebytes(body)
        rest = head + body + b"\nThe same again, for `git am`:" + part + f"--{_BOUNDARY}--\n".encode()
    else:
        rest = head + f"{_TEXT}8bit\n\n".encode() + body
    return _first_line(rest) + rest


def is_our_mail(data: bytes) -> bool:
    return data.partition(b"\n")[2].startswith(f"From: {AUTHOR}".encode())


def is_unedited(data: bytes) -> bool:
    first, newline, rest = data.partition(b"\n")
    return first + newline == _first_line(rest)


def _first_line(rest: bytes) -> bytes:
    """Where git writes a commit's name stands a checksum, by which a later run knows a patch that it may replace."""
    return f"From {hashlib.sha256(rest).hexdigest()[:40]} Mon Sep 17 00:00:00 2001\n".encode()
