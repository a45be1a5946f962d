"""pyproject.toml declares what is imported, and the lock file agrees with it."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
FOR_USERS = PROJECT["dependencies"] + [line for extra, lines in EXTRAS.items() if extra != "dev" for line in lines]
FOR_DEVELOPERS = FOR_USERS + EXTRAS["dev"]
# Their undocumented parts are used, which any minor release may change.
INTERNALS_USED = ["aiokafka", "faust-streaming", "llvmlite", "mode-streaming", "numba"]
OURS = {"nextread", "tests", "benchmarks"}
PEERS = ROOT / "benchmarks" / "peers"  # they run in environments of their own
DISTRIBUTIONS = packages_distributions()


def by_name(lines):
    return {canonicalize_name(requirement.name): requirement for requirement in map(Requirement, lines)}


def imports(folder):
    """Yield each file with each dotted name that it imports from another package, and who provides that."""
    for file in (ROOT / folder).rglob("*.py"):
        for node in () if file.is_relative_to(PEERS) else ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                names = [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and not node.level:
                names = [f"{node.module}.{alias.name}" for alias in node.names]
            else:
                continue
            for name in names:
                top = name.partition(".")[0]
                if top not in OURS | sys.stdlib_module_names:
                    # An extra that is not installed is taken to have its module's name.
                    yield file.relative_to(ROOT), name, set(map(canonicalize_name, DISTRIBUTIONS.get(top, [top])))


@pytest.mark.parametrize(
    ("folder", "lines"),
    [("nextread", FOR_USERS), ("deploy", FOR_USERS), ("tests", FOR_DEVELOPERS), ("benchmarks", FOR_DEVELOPERS)],
    ids=["nextread", "deploy", "tests", "benchmarks"],
)
def test_every_imported_package_is_declared(folder, lines):
    declared = by_name(lines)
    assert [f"{file}: {name}" for file, name, providers in imports(folder) if providers.isdisjoint(declared)] == []


@pytest.mark.parametrize("name", INTERNALS_USED)
def test_a_package_whose_internals_are_used_is_held_to_its_minor_version(name):
    locked = by_name(locked_lines())[name]
    major, minor, *_ = next(iter(locked.specifier)).version.split(".")
    assert f"{major}.{int(minor) + 1}" not in by_name(FOR_USERS)[name].specifier


def test_the_source_imports_private_names_only_from_capped_packages():
    private = [(file, name, providers) for file, name, providers in imports("nextread") if "._" in name]
    assert [f"{file}: {name}" for file, name, providers in private if providers.isdisjoint(INTERNALS_USED)] == []


def test_the_lock_file_pins_every_declared_package_within_its_range():
    locked = by_name(locked_lines())
    for requirement in map(Requirement, FOR_DEVELOPERS):
        [pin] = locked[canonicalize_name(requirement.name)].specifier
        assert pin.version in requirement.specifier, f"{requirement.name}: run `make lock`"


def locked_lines():
    return (ROOT / "requirements.lock").read_text().splitlines()
