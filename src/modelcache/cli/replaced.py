"""Keeping a file that is about to be replaced, and may hold what a person wrote."""

import os
import shutil
import time
from collections.abc import Mapping
from contextlib import suppress

from modelcache.base.errors import UsageError
from modelcache.inputs.git import run_git

# One for each run. It is hidden, so that neither a glob nor a site's builder takes its files for pages.
_FOLDER = f".modelcache-replaced-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"


def keep(path: str, output_folder: str, env: Mapping[str, str]) -> str:
    """Where its text can be found afterwards: in git, or in a folder below the output's."""
    if _is_committed(path, env):
        return "git"
    folder = os.path.normpath(os.path.join(output_folder, _FOLDER))
    copy = os.path.join(folder, os.path.relpath(path, output_folder))
    try:
        os.makedirs(os.path.dirname(copy), exist_ok=True)
        shutil.copy(path, copy)
    except OSError as error:
        raise UsageError(f"cannot keep a copy of {path} in {folder}: {error.strerror}") from None
    return folder


def _is_committed(path: str, env: Mapping[str, str]) -> bool:
    """By its content, since `git status` can be told to overlook a file."""
    folder, name = os.path.split(os.path.realpath(path))
    with suppress(UsageError):  # There is no git.
        committed = run_git(folder, env, "rev-parse", "--verify", f"HEAD:./{name}")
        return not committed.returncode and committed.stdout == run_git(folder, env, "hash-object", "--", name).stdout
    return False
