"""What one side has that the other need not: environment variables, and code that runs first."""

import ast
import builtins
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict

from ..builds.build import digest
from ..contract import envvars
from ..contract.own_work import SideSetup
from ..model.base import Record


class SideSettings(Record):
    variables: tuple[tuple[str, str], ...] = ()
    setup: str = ""

    def __bool__(self) -> bool:
        return bool(self.variables or self.setup)

    @property
    def descriptions(self) -> list[str]:
        return [f"{name}={value}" for name, value in self.variables] + self.setup.splitlines()

    def options(self, side: str) -> list[str]:
        words = [word for name, value in self.variables for word in (f"--{side}-env", f"{name}={value}")]
        return words + [f"--{side}-setup", self.setup] * bool(self.setup)

    def for_worker(self, leading_imports: Sequence[str], may_be_late: bool) -> dict[str, str]:
        """The setup runs as early as its names allow, since a library may read a setting as it is imported."""
        early, late = self.setup, ""
        if _unknown_names(early):
            early = "\n".join([*leading_imports, early])
        if may_be_late and _unknown_names(early):
            early, late = "", self.setup
        setup = SideSetup(early, late, digest(sorted(self.variables)))
        return {**dict(self.variables), envvars.SETUP: json.dumps(asdict(setup))}


def with_later_setup(variables: Mapping[str, str], code: str) -> str:
    """The value of SETUP that runs this code after the side's own. A late setup needs the user's code, so it goes."""
    setup = SideSetup(**json.loads(variables.get(envvars.SETUP, "{}")))
    return json.dumps(asdict(SideSetup(f"{setup.early}\n{code}", "", setup.variables_digest)))


def _unknown_names(code: str) -> set[str]:
    """Those that it reads, and gives no value to."""
    read, known = set[str](), set(vars(builtins))
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Name):
            (read if isinstance(node.ctx, ast.Load) else known).add(node.id)
        elif isinstance(node, ast.alias):
            known.add((node.asname or node.name).partition(".")[0])
        elif isinstance(node, ast.arg):
            known.add(node.arg)
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            known.add(node.name)
    # In `x = x.copy()` the name is read first.
    assignments = (node for node in ast.parse(code).body[:1] if isinstance(node, ast.Assign | ast.AugAssign))
    changed = {node.id for one in assignments for node in ast.walk(one) if isinstance(node, ast.Name)} & read
    return (read - known) | (changed - set(vars(builtins)))
