"""Lets Triton's own tuner launch many times on the caller's tensors, which still end as after one launch.

It uses only Triton's documented hooks, so it serves a release that the tuner does not know too.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from tuner.measure.shared.copies import bytes_of
from tuner.measure.shared.layout import MARGIN, Span, span_of, storage_of
from tuner.triton_autotune.arguments import leaves_of

_COMPARED_AT_ONCE = 16 << 20


@dataclass
class Backup:
    """Memory that a kernel may write, and what it held."""

    memory: torch.Tensor
    is_read: bool = True
    """Else the next launch does not depend on it, and it is restored only at the end."""
    has_changed: bool = False

    def __post_init__(self) -> None:
        try:
            self._saved = self.memory.clone()
        except torch.OutOfMemoryError:
            self._saved = self.memory.to("cpu", copy=True)

    def look(self) -> None:
        if not self.has_changed:
            pieces = zip(
                self.memory.split(_COMPARED_AT_ONCE), self._saved.split(_COMPARED_AT_ONCE), strict=True
            )
            self.has_changed = any(not torch.equal(now.to(saved.device), saved) for now, saved in pieces)

    def restore(self) -> None:
        if not self.memory.is_cuda:
            _wait_for_kernels()
        self.memory.copy_(self._saved, non_blocking=self._saved.device == self.memory.device)


def backup_of(tensor: torch.Tensor, is_read: bool = True, whole_storage: bool = False) -> Backup:
    """With the margins that a kernel's copy of the tensor would have."""
    view = span_of(tensor)
    span = storage_of(tensor)
    if not whole_storage:
        span = Span(max(view.start - MARGIN, span.start), min(view.end + MARGIN, span.end))
    return Backup(bytes_of(tensor, span), is_read)


def backups_of_all(named: Mapping[str, Any]) -> list[Backup]:
    leaves = (leaf for name, value in named.items() for _, leaf in leaves_of(name, value))
    return [backup_of(leaf) for leaf in leaves if isinstance(leaf, torch.Tensor) and leaf.numel()]


class RestoringHooks:
    """An autotuner's `pre_hook` and `post_hook`. The user's own, if there are any, run within them."""

    def __init__(
        self,
        make_backups: Callable[[Mapping[str, Any]], list[Backup]],
        zeroed: Iterable[str],
        pre_hook: Callable[..., Any] | None,
        post_hook: Callable[..., Any] | None,
    ) -> None:
        self._make_backups = make_backups
        self._zeroed = list(zeroed)
        self._pre_hook = pre_hook
        self._post_hook = post_hook
        self._backups: list[Backup] | None = None
        self._latest: Any = None

    def before(self, named: dict[str, Any], reset_only: bool = False) -> None:
        """Triton calls it before each timed launch, and with `reset_only` once it has its winner."""
        if reset_only:
            self.finish()
        elif self._backups is None:
            self._backups = self._make_backups(named)
        if self._pre_hook:
            self._pre_hook(named, **({"reset_only": True} if reset_only else {}))
        else:
            zero(named, self._zeroed)

    def after(self, named: dict[str, Any], exception: Exception | None) -> None:
        if self._post_hook:
            self._post_hook(named, exception=exception)
        is_new = named is not self._latest  # Triton makes one for each configuration.
        self._latest = named
        for backup in self._backups or ():
            if is_new and backup.is_read:
                _look(backup)
            if backup.has_changed:
                backup.restore()

    def finish(self) -> None:
        for backup in self._backups or ():
            _look(backup)
            if backup.has_changed:
                backup.restore()
        self._backups = None
        self._latest = None


def _look(backup: Backup) -> None:
    if _is_capturing():
        backup.has_changed = True
    elif not backup.has_changed:
        _wait_for_kernels()
        backup.look()


def _is_capturing() -> bool:
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()


def _wait_for_kernels() -> None:
    """They may be writing pinned memory of the host."""
    if torch.cuda.is_initialized() and not _is_capturing():
        torch.cuda.synchronize()


def zero(named: Mapping[str, Any], names: Iterable[str]) -> None:
    """An optional tensor may be None."""
    for name in names:
        if named.get(name) is not None:
            named[name].zero_()
