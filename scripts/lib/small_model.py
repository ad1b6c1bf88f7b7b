"""The small real model behind the demo and the tests. As a script: fetch it into a folder and print its path."""

import shutil
import sys
from pathlib import Path

from filelock import FileLock
from huggingface_hub import hf_hub_download
from to_gguf import CHECKPOINT_FILES, convert

PUBLISHER = "HuggingFaceTB"
NAME = "SmolLM2-360M-Instruct"


def fetch(folder: Path) -> Path:
    """The model's GGUF file in `folder`, downloaded and converted if it is not there yet."""
    model = folder / f"{NAME}-Q8_0.gguf"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "fetch.lock"):
        if not model.exists():
            _build(model, workspace=folder / f"{NAME}.unfinished")
    return model


def _build(model: Path, workspace: Path) -> None:
    """Only a finished file gets the model's name, so an interrupted run leaves nothing that a later one trusts."""
    print(f"Downloading {PUBLISHER}/{NAME} (725 MB, Apache 2.0) from huggingface.co, once.", file=sys.stderr)
    for name in CHECKPOINT_FILES:
        hf_hub_download(f"{PUBLISHER}/{NAME}", name, local_dir=workspace, token=False)
    print(f"Converting it to {model}", file=sys.stderr)
    convert(workspace, workspace / model.name)
    (workspace / model.name).replace(model)
    shutil.rmtree(workspace)


if __name__ == "__main__":
    print(fetch(Path(sys.argv[1])))
