"""Where the embedding model's files are, and how they get there."""

import os
from pathlib import Path

import pooch

from phigate.models.errors import InputError, PhigateError

WEIGHTS = "model.safetensors"
TOKENIZER = "tokenizer.json"

_NAME = "all-MiniLM-L6-v2"
_REVISION = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
_SHA256 = {
    TOKENIZER: "be50c3628f2bf5bb5e3a7f17b1f74611b2561a3a27eeab05e5aa30f411572037",
    WEIGHTS: "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
}


def cache_root() -> Path:
    """The folder that holds everything phigate downloads."""
    return Path(os.environ.get("PHIGATE_CACHE") or pooch.os_cache("phigate")).expanduser()


def fetch_model(folder: Path | None = None) -> Path:
    """Download whichever file is missing or damaged into `folder` (default: the cache), and return the folder."""
    folder = folder or cache_root() / _NAME
    hub = (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
    # The progress bar says all that pooch's own log lines would.
    pooch.get_logger().setLevel("WARNING")
    for name, digest in _SHA256.items():
        url = f"{hub}/sentence-transformers/{_NAME}/resolve/{_REVISION}/{name}"
        downloader = pooch.HTTPDownloader(progressbar=True, chunk_size=1 << 16, timeout=120)
        try:
            pooch.retrieve(url, f"sha256:{digest}", fname=name, path=folder, downloader=downloader)
        except (OSError, ValueError) as error:
            raise PhigateError(
                f"cannot fetch {url} into {folder}: {error}. To work offline, run `phigate model FOLDER` "
                "on a connected machine and set PHIGATE_MODEL_DIR to a copy of that folder"
            ) from error
    return folder


def locate_model(folder: str | Path | None = None) -> Path:
    """The model's folder: `folder`, else PHIGATE_MODEL_DIR, else the cache. Only the cache is ever downloaded to."""
    chosen = folder or os.environ.get("PHIGATE_MODEL_DIR")
    if not chosen:
        return fetch_model()
    path = Path(chosen).expanduser()
    for name, digest in _SHA256.items():
        if not (path / name).is_file():
            raise InputError(f"the model folder {path} has no {name}; fill it with `phigate model {path}`")
        # Thresholds are calibrated on this model, and every worker must score a text alike.
        if pooch.file_hash(str(path / name)) != digest:
            raise InputError(f"{path / name} is damaged or is not {_NAME}'s; replace it with `phigate model {path}`")
    return path
