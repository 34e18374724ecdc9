"""Wraps the binary of a release archive in npm packages and a wheel, beside the archive.

Usage: build.py dist/toolhost-VERSION-TARGET.tar.gz
"""

import base64
import hashlib
import json
import os
import re
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

SUMMARY = "Save a .ts file, and it is a live, sandboxed, audited tool in every MCP client"
# For each Rust target: npm's name for the system, npm's name for the processor, and the processor in a wheel's tag.
TARGETS = {
    "x86_64-unknown-linux-gnu": ("linux", "x64", "x86_64"),
    "aarch64-unknown-linux-gnu": ("linux", "arm64", "aarch64"),
    "x86_64-apple-darwin": ("darwin", "x64", "x86_64"),
    "aarch64-apple-darwin": ("darwin", "arm64", "arm64"),
}
LICENCES = ["LICENSE", "THIRD-PARTY-LICENCES"]

Files = dict[str, bytes]


def pack_npm(manifest: dict[str, object], files: Files, destination: Path) -> None:
    destination.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        for name, content in {**files, "package.json": json.dumps(manifest, indent=2).encode()}.items():
            path = Path(folder, name)
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(content)
            path.chmod(0o755 if name.startswith("bin/") else 0o644)
        subprocess.run(["npm", "pack", "--loglevel=error", "--pack-destination", destination], cwd=folder, check=True)


def build_npm(version: str, target: str, binary: bytes, documents: Files, destination: Path) -> None:
    common: dict[str, object] = {"version": version, "description": SUMMARY, "license": "MIT"}
    # npm accepts a workflow as a publisher only for packages that name its repository.
    if repository := os.environ.get("GITHUB_REPOSITORY"):
        common["repository"] = f"github:{repository}"

    system, processor, _ = TARGETS[target]
    manifest = {"name": f"toolhost-{system}-{processor}", **common, "os": [system], "cpu": [processor]}
    if system == "linux":
        manifest["libc"] = ["glibc"]
    pack_npm(manifest, {"bin/toolhost": binary, **{name: documents[name] for name in LICENCES}}, destination)

    binaries = {f"toolhost-{system}-{processor}": version for system, processor, _ in TARGETS.values()}
    manifest = {"name": "toolhost", **common, "bin": {"toolhost": "bin/toolhost.mjs"}, "optionalDependencies": binaries}
    command = Path(__file__).with_name("toolhost.mjs").read_bytes()
    files = {"bin/toolhost.mjs": command, "LICENSE": documents["LICENSE"], "README.md": documents["README.md"]}
    pack_npm(manifest, files, destination)


def wheel_platform(target: str, binary: bytes) -> str:
    system, _, processor = TARGETS[target]
    if system == "darwin":
        return f"macosx_{os.environ['MACOSX_DEPLOYMENT_TARGET'].split('.')[0]}_0_{processor}"
    newest_glibc = max(int(minor) for minor in re.findall(rb"\0GLIBC_2\.(\d+)", binary))
    return f"manylinux_2_{newest_glibc}_{processor}"


def build_wheel(version: str, target: str, binary: bytes, documents: Files, destination: Path) -> None:
    """The binary is the wheel's only script, so no Python runs when it does."""
    tag = f"py3-none-{wheel_platform(target, binary)}"
    info, script = f"toolhost-{version}.dist-info", f"toolhost-{version}.data/scripts/toolhost"
    metadata = ["Metadata-Version: 2.4", "Name: toolhost", f"Version: {version}", f"Summary: {SUMMARY}"]
    metadata += ["License-Expression: MIT", *(f"License-File: {name}" for name in LICENCES)]
    metadata += ["Description-Content-Type: text/markdown", "", documents["README.md"].decode()]
    files = {
        script: binary,
        **{f"{info}/licenses/{name}": documents[name] for name in LICENCES},
        f"{info}/METADATA": "\n".join(metadata).encode(),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nGenerator: toolhost\nRoot-Is-Purelib: false\nTag: {tag}\n".encode(),
    }
    record = ""
    for name, content in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
        record += f"{name},sha256={digest},{len(content)}\n"
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()

    destination.mkdir(exist_ok=True)
    path = destination / f"toolhost-{version}-{tag}.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if name == script else 0o100644) << 16
            wheel.writestr(entry, content, zipfile.ZIP_DEFLATED)
    print(path.name)


def main(archive: Path) -> None:
    top = archive.name.removesuffix(".tar.gz")
    _, version, target = top.split("-", 2)
    with tarfile.open(archive) as tar:
        binary = tar.extractfile(f"{top}/bin/toolhost").read()
        names = [*LICENCES, "README.md"]
        documents = {name: tar.extractfile(f"{top}/share/doc/toolhost/{name}").read() for name in names}
    build_npm(version, target, binary, documents, archive.parent / "npm")
    build_wheel(version, target, binary, documents, archive.parent / "pypi")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
