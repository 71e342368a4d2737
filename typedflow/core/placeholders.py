"""Recognizing files that stand where data should be, but hold none."""

HEAD_BYTES = 64


def placeholder_fault(head: bytes) -> str | None:
    """What is wrong with a file whose first `HEAD_BYTES` are `head`, or None if it may hold data."""
    if not head:
        return "the file is empty. Write or copy it again."
    if is_lfs_pointer(head):
        return "the file is a Git LFS pointer, not the data. Run `git lfs pull` in its repository."
    return None


def is_lfs_pointer(head: bytes) -> bool:
    return head.removeprefix(b"\xef\xbb\xbf").startswith(b"version https://git-lfs")
