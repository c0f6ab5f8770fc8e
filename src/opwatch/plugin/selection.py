"""Selects cases for asv's commands, which have --bench but no flags for a tier or a device."""

import os
from collections.abc import Iterable

from ..model.case import Device, Tier
from ..model.selection import Selection


def selection_from(patterns: Iterable[str] | None) -> Selection:
    tier, device = os.environ.get("OPWATCH_TIER"), os.environ.get("OPWATCH_DEVICE")
    return Selection(
        tuple(patterns or ()), Tier.parse(tier) if tier else Tier.STANDARD, Device.parse(device) if device else None
    )
