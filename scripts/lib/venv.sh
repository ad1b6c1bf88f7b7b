# Sourced by the scripts one folder up. Goes to the root of the checkout and defines use_venv.

cd "$(dirname "$0")/.."

# use_venv [EXTRAS]: install the checkout in .venv with these extras, and put .venv first on PATH.
use_venv() {
    if [ ! -x .venv/bin/pip ]; then
        if ! "${PYTHON:=python3}" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
            echo "error: $PYTHON is not Python 3.11 or newer; set PYTHON to one that is" >&2
            exit 2
        fi
        "$PYTHON" -m venv .venv
    fi
    stamp=".venv/.installed-${1:-base}"
    wanted="$PWD $(cksum pyproject.toml)"
    if [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ]; then
        echo "Installing modelcache${1:+[$1]} from this checkout into .venv" >&2
        .venv/bin/python -m pip install --quiet --disable-pip-version-check --editable ".${1:+[$1]}"
        echo "$wanted" >"$stamp"
    fi
    PATH="$PWD/.venv/bin:$PATH"
}
