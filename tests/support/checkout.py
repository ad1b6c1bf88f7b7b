"""What a test needs to install modelcache afresh: a copy of the source, and the developer's pip settings."""

import ast
import functools
import os
import shutil
import sys

from support import tools
from support.project import REPOSITORY

NETWORK_VARIABLES = {"HTTPS_PROXY", "NO_PROXY", "REQUESTS_CA_BUNDLE", "SSL_CERT_DIR", "SSL_CERT_FILE"}


def commit_source(project):
    """Make the project a git repository of this work tree, edits that are not committed yet included."""
    # The checkout may belong to another user, as it does in a CI container.
    git = ("git", "-c", f"safe.directory={REPOSITORY}", "-C", REPOSITORY)
    for name in tools.run(*git, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0"):
        if (REPOSITORY / name).is_file():
            (project.path / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, project.path / name)
    project.git("init", "--initial-branch=main")
    project.git("add", ".")
    project.git("commit", "-m", "Import the source")


@functools.cache
def pip_variables():
    """The variables with which pip works in a test's clean environment as it does outside."""
    variables = {name: value for name, value in os.environ.items() if name.upper() in NETWORK_VARIABLES}
    listing = tools.run(sys.executable, "-m", "pip", "config", "list", stderr=None)
    # Last, because the environment overrides the files.
    for line in sorted(listing.splitlines(), key=lambda line: line.startswith(":env:")):
        setting, value = line.split("=", 1)
        variables["PIP_" + setting.split(".", 1)[1].replace("-", "_").upper()] = ast.literal_eval(value)
    return variables
