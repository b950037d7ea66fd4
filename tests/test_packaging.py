import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_every_subpackage_is_listed():
    setuptools = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    on_disk = {
        ".".join(["aimem", *module.parent.relative_to(ROOT).parts])
        for folder in setuptools["package-dir"].values()
        for module in (ROOT / folder).rglob("*.py")
    }
    assert set(setuptools["packages"]) == on_disk
