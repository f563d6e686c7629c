"""What the libraries alone take for a row's work, with none of the runner's code.

`python -m bench.bounds` takes `fetch URLS`, `parse FOLDER` or `hash FOLDER`. Each prints how many it did.
"""

import hashlib
import multiprocessing
import os
import sys
from pathlib import Path

import pycurl
from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser

CONNECTIONS = 64
COMMAND = [sys.executable, "-m", "bench.bounds"]


def fetch(list_of_urls: Path) -> int:
    """Downloads and hashes each URL, as a sweep does, but compares, records and retries nothing."""
    urls, multi, hashed = list_of_urls.read_text().split(), pycurl.CurlMulti(), []
    idle, hashes = [pycurl.Curl() for _ in range(CONNECTIONS)], {}
    for handle in idle:
        handle.setopt(pycurl.PROXY, "")
    while urls or hashes:
        while urls and idle:
            hashes[handle := idle.pop()] = hashlib.sha256()
            handle.setopt(pycurl.URL, urls.pop())
            handle.setopt(pycurl.WRITEFUNCTION, hashes[handle].update)
            multi.add_handle(handle)
        multi.perform()
        _, idle_now, failed = multi.info_read()
        assert not failed, failed
        for handle in idle_now:
            multi.remove_handle(handle)
            hashed.append(hashes.pop(handle).hexdigest())
        idle += idle_now
        if not idle_now:
            multi.select(0.1)
    return len(hashed)


def parse(folder: Path) -> int:
    """Parses each page on all cores, and takes out its addresses and ids, but resolves and judges none."""
    with multiprocessing.Pool() as pool:
        return len(pool.map(_attributes_in, list(folder.rglob("*.html")), chunksize=100))


def _attributes_in(page: Path) -> int:
    tree = LexborHTMLParser(page.read_bytes(), options=LexborDocumentOptions.WO_EVENTS)
    return len([node.attributes for node in tree.css(":is([href],[src],[id])")])


def hash_files(folder: Path) -> int:
    """Hashes each file on all cores."""
    paths = [f"{above}/{name}" for above, _, names in os.walk(folder) for name in names]
    with multiprocessing.Pool() as pool:
        return len(pool.map(_sha256_of, paths, chunksize=500))


def _sha256_of(path: str) -> str:
    with open(path, "rb", buffering=0) as file:
        return hashlib.sha256(file.read()).hexdigest()


if __name__ == "__main__":
    print({"fetch": fetch, "parse": parse, "hash": hash_files}[sys.argv[1]](Path(sys.argv[2])))
