"""Release 0.1.0 did not record a result's check or build, so opwatch assumes those of the first later run."""

from collections.abc import Mapping

from ..provenance import CHECK_DIGEST_LENGTH, StoredStandard

# That release built commits with pip's defaults, which no recipe's digest stands for.
_ITS_SOURCE_BUILD = "pip"


def with_assumptions(
    now: StoredStandard, before: StoredStandard | None, checks: Mapping[str, str], has_results: bool
) -> StoredStandard:
    """Results without a stored standard are that release's. What was once assumed of them never changes."""
    if before:
        build, earlier_checks = before.assumed_build, before.assumed_checks
    else:
        build = (_ITS_SOURCE_BUILD if now.build_settings else now.build) if has_results else None
        earlier_checks = {}
    if build is None:
        return now
    assumed = {name: check[:CHECK_DIGEST_LENGTH] for name, check in checks.items() if check}
    return now.model_copy(update={"assumed_build": build, "assumed_checks": assumed | earlier_checks})
