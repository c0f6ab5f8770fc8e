"""What one side has that the other need not: environment variables, and code that runs first."""

import ast
import builtins
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict

from ..builds.build import digest
from ..contract import envvars
from ..contract.own_work import SideSetup
from ..model.base import Record
from ..system.errors import OpwatchError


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

    def for_worker(self, leading_imports: Sequence[str], users_code: ast.Module, may_be_late: bool) -> dict[str, str]:
        """The setup runs as early as it can, since a library may read a setting as it is imported."""
        early, late = self.setup, ""
        if _unknown_names(early):
            early = "\n".join([*leading_imports, early])
        undone = sorted(_things_set(ast.parse(self.setup)) & _things_set(users_code))
        if may_be_late and (undone or _unknown_names(early)):
            early, late = "", self.setup
        elif undone:
            raise OpwatchError(
                f"The script has its own {undone[0]}, which would undo that side's setup. "
                "Take it out, or time a function with FILE:FUNCTION, after which the setup can run."
            )
        setup = SideSetup(early, late, digest(sorted(self.variables)))
        return {**dict(self.variables), envvars.SETUP: json.dumps(asdict(setup))}


def with_later_setup(variables: Mapping[str, str], code: str) -> str:
    """The value of SETUP that runs this code after the side's own. A late setup needs the user's code, so it goes."""
    setup = SideSetup(**json.loads(variables.get(envvars.SETUP, "{}")))
    return json.dumps(asdict(SideSetup(f"{setup.early}\n{code}", "", setup.variables_digest)))


def _things_set(code: ast.Module) -> set[str]:
    """What it always assigns to, and the functions such as `set_num_threads` that it always calls."""
    assigned = [target for one in code.body if isinstance(one, ast.Assign) for target in one.targets]
    called = [one.value.func for one in code.body if isinstance(one, ast.Expr) and isinstance(one.value, ast.Call)]
    setters = (name for name in map(ast.unparse, called) if re.search(r"\b(set|use)_\w+$", name))
    return {*map(ast.unparse, assigned), *setters}


def _unknown_names(code: str) -> set[str]:
    """Those that a statement reads before any has given them a value."""
    unknown, known = set[str](), set(vars(builtins))
    for statement in ast.parse(code).body:
        read, given = set[str](), set[str]()
        for node in ast.walk(statement):
            if isinstance(node, ast.Name):
                (read if isinstance(node.ctx, ast.Load) else given).add(node.id)
            elif isinstance(node, ast.alias):
                given.add((node.asname or node.name).partition(".")[0])
            elif isinstance(node, ast.arg):
                given.add(node.arg)
            elif isinstance(node, ast.FunctionDef | ast.ClassDef):
                given.add(node.name)
        # In `x = x.copy()` and in `x += 1`, the name is read first.
        updated = {ast.unparse(statement.target)} & given if isinstance(statement, ast.AugAssign) else set()
        if isinstance(statement, ast.Assign):
            updated = set(map(ast.unparse, statement.targets)) & read
        unknown |= ((read - given) | updated) - known
        known |= given
    return unknown
