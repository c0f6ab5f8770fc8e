"""Lets asv's own commands use a repository that needs a login, without showing them its credentials."""

import os
from pathlib import Path
from typing import Any

from ..project.location import protect_links, warn_of_credentials_in_matrix
from ..results.stored_credentials import clean_asv_mirror, clean_asv_site
from ..system.credentials import protect, with_credentials


def keep_credentials_from_asv(conf: Any, may_write: bool) -> None:
    """asv would print the URL in its errors, and git would store it in asv's mirror."""
    protect_links(conf)
    warn_of_credentials_in_matrix(conf)
    if may_write:
        clean_asv_site(Path(conf.html_dir))
    if not isinstance(conf.repo, str):
        return
    public = protect(conf.repo)
    full = with_credentials(public)
    if conf.dvcs != "git" and not (conf.dvcs is None and public.endswith(".git")):
        # Only git can be given a login in the way below.
        conf.repo = full
        return
    conf.repo = public
    if full != public:
        # git makes this substitution only when it connects.
        count = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
        os.environ[f"GIT_CONFIG_KEY_{count}"] = f"url.{full}.insteadOf"
        os.environ[f"GIT_CONFIG_VALUE_{count}"] = public
        os.environ["GIT_CONFIG_COUNT"] = str(count + 1)
        if may_write:
            clean_asv_mirror(Path(conf.project))
