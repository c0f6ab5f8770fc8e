"""Keeps the config's secrets from asv's own commands, which would print and store them."""

import os
from pathlib import Path
from typing import Any

from ..project.config_secrets import remember_config_secrets, take_secrets_out_of_matrix
from ..project.location import protect_links
from ..results.access import writing_in_folders
from ..results.migrations.secret_environments import has_secret_environments
from ..results.migrations.stored_credentials import clean_asv_mirror, clean_asv_site
from ..system.credentials import protect, with_credentials
from .stock import MEASURING_COMMANDS


def keep_matrix_secrets_from_asv(command: str, conf: Any, results_root: Path, html_root: Path) -> None:
    """Even the commands that only read would print the names of stored environments."""
    if command in (*MEASURING_COMMANDS, "Check"):
        take_secrets_out_of_matrix(conf)
    if has_secret_environments(results_root):
        with writing_in_folders(Path(conf.env_dir).absolute(), results_root, html_root):
            pass  # Entering the block has renamed them.


def keep_credentials_from_asv(conf: Any, may_write: bool) -> None:
    """asv would print the URL in its errors, and git would store it in asv's mirror."""
    protect_links(conf)
    remember_config_secrets(conf)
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
