"""Fail on an include that goes against the layers, as the add_layer() calls in CMake give them."""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

# Headers that only some folders may see, whatever the layers allow.
CONFINED = {
    r"onnx/|google/protobuf/|io/proto\.hpp|schema/registry\.hpp": ("src/io", "src/schema"),
    r"Eigen/|unsupported/Eigen/": ("src/exec",),
    r"sys/|(unistd|fcntl|dlfcn|malloc|sched|spawn|poll|windows)\.h": ("src/os",),
}
INCLUDE = re.compile(r'^\s*#\s*include\s*[<"]([^>"]+)', re.MULTILINE)
LAYER = re.compile(r"^add_layer\((\w+) (\S+) USES ([^)]*?)(?:PRIVATE[^)]*)?\)", re.MULTILINE)


@dataclass(frozen=True)
class Layer:
    folder: str
    uses: list[str]


def read_layers(root: Path) -> dict[str, Layer]:
    scripts = [root / "CMakeLists.txt", *root.glob("src/*/CMakeLists.txt")]
    calls = [call for script in scripts for call in LAYER.findall(script.read_text())]
    return {name: Layer(folder, uses.split()) for name, folder, uses in calls}


def usable_folders(layers: dict[str, Layer], name: str) -> set[str]:
    below = (usable_folders(layers, used) for used in layers[name].uses if used in layers)
    return {layers[name].folder}.union(*below)


def objection(source: Path, header: str, forbidden: set[str]) -> str | None:
    for pattern, folders in CONFINED.items():
        if re.match(pattern, header) and not any(map(source.is_relative_to, folders)):
            return f"only {' and '.join(folders)} may include it"
    for folder in forbidden:
        if header.startswith(folder.removeprefix("src/") + "/"):
            return f"{folder} is not below this layer"
    if source.is_relative_to("patterns/analysis") and re.match("patterns/(?!analysis/)", header):
        return "the provers may not depend on rules"
    return None


def complaints(root: Path) -> Iterator[str]:
    layers = read_layers(root)
    every_folder = {layer.folder for layer in layers.values()} | {"cli"}
    forbidden = {
        layer.folder: every_folder - usable_folders(layers, name) for name, layer in layers.items()
    }
    for folder, others in (forbidden | {"cli": set()}).items():
        for file in sorted((root / folder).rglob("*.[ch]pp")):
            source = file.relative_to(root)
            for header in INCLUDE.findall(file.read_text()):
                if reason := objection(source, header, others):
                    yield f"{source} includes {header}: {reason}"


if __name__ == "__main__":
    sys.exit("\n".join(complaints(Path(__file__).parents[1])) or 0)
