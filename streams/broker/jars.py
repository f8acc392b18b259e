"""Apache Kafka's jars: fetched once from Maven Central, and checked against pinned hashes on every use."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from pathlib import Path

import pooch
from tqdm import tqdm

from phigate.models.errors import PhigateError

MAVEN_CENTRAL = "https://repo.maven.apache.org/maven2"


def kafka_jars() -> list[Path]:
    """The broker's class path. A jar that is missing or damaged is fetched."""
    folder = Path(os.environ.get("PHIGATE_CACHE") or pooch.os_cache("phigate")) / "kafka"
    lines = files(__package__).joinpath("jars.txt").read_text(encoding="utf-8").splitlines()
    pinned = dict(line.split() for line in lines if not line.startswith("#"))
    jars = {name: folder / Path(name).name for name in pinned}
    wanted = [name for name, jar in jars.items() if not jar.is_file() or pooch.file_hash(str(jar)) != pinned[name]]
    if wanted:
        _fetch({name: pinned[name] for name in wanted}, folder)
    return list(jars.values())


def _fetch(hashes: dict[str, str], folder: Path) -> None:
    repository = (os.environ.get("PHIGATE_MAVEN_URL") or MAVEN_CENTRAL).rstrip("/")
    store = pooch.create(
        path=folder,
        base_url="",
        registry={Path(name).name: digest for name, digest in hashes.items()},
        urls={Path(name).name: f"{repository}/{name}" for name in hashes},
        retry_if_failed=2,
    )
    pooch.get_logger().setLevel("WARNING")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with ThreadPoolExecutor(4) as pool:
            fetched = pool.map(store.fetch, store.registry_files)
            list(tqdm(fetched, total=len(hashes), desc="Fetching Apache Kafka", unit="jar", file=sys.stderr))
    except (OSError, ValueError) as error:
        raise PhigateError(
            f"cannot fetch Apache Kafka from {repository} into {folder}: {error}; PHIGATE_MAVEN_URL names a mirror"
        ) from error
