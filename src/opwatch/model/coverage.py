"""Which of a framework's public functions the catalogue measures."""

from .base import Record


class Coverage(Record):
    # Where the functions are, such as torch.nn.functional.
    namespace: str
    covered: tuple[str, ...]
    missing: tuple[str, ...]
    # The same for the framework's other namespaces.
    others: tuple["Coverage", ...] = ()
