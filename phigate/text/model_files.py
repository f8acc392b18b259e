"""Where the models' files are, and how they get there."""

import hashlib
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import pooch

from phigate.models.errors import InputError, PhigateError

WEIGHTS = "model.safetensors"
TOKENIZER = "tokenizer.json"


class PinnedModel(NamedTuple):
    """One revision of a model on the Hugging Face hub. In a model folder, its files lie in `subfolder`."""

    repository: str
    revision: str
    subfolder: str
    sha256: Mapping[str, str]

    def is_intact(self, path: Path) -> bool:
        """Thresholds are calibrated on these very files, and every worker must score a text alike."""
        return path.is_file() and _sha256(path) == self.sha256[path.name]


EMBEDDING = PinnedModel(
    "sentence-transformers/all-MiniLM-L6-v2",
    "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "",
    {
        TOKENIZER: "be50c3628f2bf5bb5e3a7f17b1f74611b2561a3a27eeab05e5aa30f411572037",
        WEIGHTS: "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
    },
)
ENTAILMENT = PinnedModel(
    "cross-encoder/nli-deberta-v3-xsmall",
    "a150876415327c80daeff35ca6f68f5ed8cf5c24",
    "nli-deberta-v3-xsmall",
    {
        TOKENIZER: "5124ef2ead1a10a717703bc436de7f353da76d6340e4587719b42b1693707964",
        WEIGHTS: "4e4fc4977f8d29d2a164255c8f69b9d6c158deeb309bb5e70445b94666ccd9e9",
    },
)
MODELS = (EMBEDDING, ENTAILMENT)


def cache_root() -> Path:
    """phigate's own cache folder."""
    return Path(os.environ.get("PHIGATE_CACHE") or pooch.os_cache("phigate")).expanduser()


def locate_model(model: PinnedModel = EMBEDDING, folder: str | Path | None = None) -> dict[str, Path]:
    """The model's verified files, by name: from `folder`, else PHIGATE_MODEL_DIR, else a cache or the hub."""
    chosen = folder or os.environ.get("PHIGATE_MODEL_DIR")
    if not chosen:
        return {name: _cached(model, name) for name in model.sha256}
    root = Path(chosen).expanduser()
    files = {name: root / model.subfolder / name for name in model.sha256}
    for path in files.values():
        if not path.is_file():
            missing = path.relative_to(root)
            raise InputError(f"the model folder {root} has no {missing}; fill it with `phigate model {root}`")
        if not model.is_intact(path):
            raise InputError(
                f"{path} is damaged or is not {model.repository}'s; replace it with `phigate model {root}`"
            )
    return files


def fill_folder(folder: Path | None = None) -> Path:
    """Copies each file that is missing or damaged into `folder` (default: the one in the cache), and returns it."""
    folder = folder or _default_folder()
    for model in MODELS:
        for name in model.sha256:
            if not model.is_intact(target := folder / model.subfolder / name):
                source = _cached(model, name)
                try:
                    target.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(source, target)
                except OSError as error:
                    raise PhigateError(f"cannot write {target}: {error.strerror}") from error
    return folder


def _default_folder() -> Path:
    # Named after the first model that it held, so that the caches of earlier releases still serve.
    return cache_root() / "all-MiniLM-L6-v2"


def _cached(model: PinnedModel, name: str) -> Path:
    if model.is_intact(path := _default_folder() / model.subfolder / name):
        return path
    for again in (False, True):
        if model.is_intact(path := _download(model, name, again)):
            return path
    raise _cannot_fetch(model, name, "the download has the wrong checksum")


def _download(model: PinnedModel, name: str, again: bool) -> Path:
    from huggingface_hub import hf_hub_download

    cache = cache_root() / "hub" if os.environ.get("PHIGATE_CACHE") else None
    try:
        return Path(
            hf_hub_download(model.repository, name, revision=model.revision, cache_dir=cache, force_download=again)
        )
    except Exception as error:  # the hub's own errors, its HTTP client's, and the disk's
        raise _cannot_fetch(model, name, " ".join(str(error).split()).rstrip(".")) from error


def _cannot_fetch(model: PinnedModel, name: str, cause: str) -> PhigateError:
    return PhigateError(
        f"cannot fetch {name} of {model.repository}: {cause}. To work offline, run `phigate model FOLDER` "
        "on a connected machine and set PHIGATE_MODEL_DIR to a copy of that folder"
    )


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
