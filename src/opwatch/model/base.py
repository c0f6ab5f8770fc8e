"""Base classes of the model."""

from functools import cache
from typing import Any

from pydantic import BaseModel, ConfigDict, TypeAdapter


class Record(BaseModel):
    """A frozen value that is also read from or written to JSON. An alias gives a field's JSON key."""

    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True, defer_build=True)


@cache
def validator_of(kind: Any) -> TypeAdapter[Any]:
    """For a type that is not a Record, such as a dataclass of the contract. Making one is slow, so it is kept."""
    return TypeAdapter(kind)
