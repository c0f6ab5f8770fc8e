"""A receipt tells `merge` which cases a shard has stored in a results folder, and whether it finished."""

from collections.abc import Iterable
from pathlib import Path

from pydantic import Field

from ..model.case import Case
from ..model.shards import ShardMark
from ..system.exits import ExitCode
from ..system.files import FileFormat
from .notes import SUFFIX

_RECEIPT_FILES = f"shard-*-of-*{SUFFIX}"


class Receipt(ShardMark):
    # The name of the history's folder.
    history: str = Field(pattern=r"^\w[^/\\]*$")
    cases: tuple[str, ...]
    # None until the shard has finished.
    exit_code: ExitCode | None


_FORMAT = FileFormat(Receipt, version=1)


def start_receipt(results_dir: Path, mark: ShardMark, cases: Iterable[Case]) -> Receipt:
    """Also removes the receipts of earlier runs."""
    for other in results_dir.glob(_RECEIPT_FILES):
        if not other.name.endswith(_name_ending(mark)):
            other.unlink()
    receipt = Receipt(**dict(mark), history=results_dir.name, cases=tuple(case.name for case in cases), exit_code=None)
    _write(results_dir, receipt)
    return receipt


def finish_receipt(results_dir: Path, receipt: Receipt, exit_code: ExitCode) -> None:
    _write(results_dir, receipt.model_copy(update={"exit_code": exit_code}))


def read_receipts(results_dir: Path) -> list[tuple[Path, Receipt]]:
    return [(path, receipt) for path in results_dir.glob(_RECEIPT_FILES) if (receipt := _FORMAT.read(path))]


def _write(results_dir: Path, receipt: Receipt) -> None:
    _FORMAT.write(results_dir / f"shard-{receipt.index}{_name_ending(receipt)}", receipt)


def _name_ending(mark: ShardMark) -> str:
    return f"-of-{mark.count}-{mark.run}{SUFFIX}"
