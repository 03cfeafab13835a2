"""Reimports the subject's modules and its pure-Python dependencies for each case and each restart."""

import functools
import importlib.metadata
import inspect
import sys
from collections.abc import Callable, Iterable
from importlib.machinery import EXTENSION_SUFFIXES
from types import ModuleType

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from dshsim.loader.python_sandbox.scope import thread_state


class ImportRecorder:
    """A finder on `sys.meta_path` that only records the names of the modules first imported within a scope."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if thread_state.scope:
            thread_state.scope.imported_names.add(name)


class SubjectModuleRegistry:
    """Keeps the subject's modules in `sys.modules` only while the subject runs, so tests import separate copies."""

    def __init__(self, is_subject_file: Callable[[str], bool]) -> None:
        self._is_subject_file = is_subject_file
        self.module_names: set[str] = set()
        self._scanned_names: set[str] = set()
        self._module_count = 0
        self._inactive_modules: dict[str, ModuleType] = {}

    def swap_modules(self) -> None:
        """Exchange the subject's and the test's copies of the modules in `sys.modules`."""
        if len(sys.modules) != self._module_count:
            self._scan_new_modules()
        removed_modules = {name: sys.modules.pop(name) for name in self.module_names if name in sys.modules}
        sys.modules.update(self._inactive_modules)
        self._inactive_modules, self._module_count = removed_modules, len(sys.modules)

    def discard_modules(self) -> None:
        """Discard the subject's copies of the modules. Call this only while the subject is not running."""
        self._inactive_modules = {}
        self._scan_new_modules()

    def _scan_new_modules(self) -> None:
        new_names = sys.modules.keys() - self._scanned_names
        self._scanned_names |= new_names
        self.module_names.update(filter(self._is_subject_module, new_names))

    def _is_subject_module(self, module_name: str) -> bool:
        if (
            module_name == "__main__"
            or module_name.partition(".")[0] in sys.stdlib_module_names
            or _is_extension_module(module_name)
        ):
            return False
        spec = inspect.getattr_static(sys.modules[module_name], "__spec__", None)
        module_paths = (
            [spec.origin] if getattr(spec, "origin", None) else getattr(spec, "submodule_search_locations", None)
        )
        return any(map(self._is_subject_file, module_paths or ()))


def discard_dependencies(imported_names: set[str]) -> None:
    """Remove from `sys.modules` the packages in `imported_names` that can safely be imported again.

    This excludes packages with extension modules, and packages that dshsim or a retained package requires, because
    each of their classes would then exist in two versions.
    """
    package_names = {
        name for name in imported_names if "." not in name and name in sys.modules
    } - sys.stdlib_module_names
    if not package_names:
        return
    module_names = [name for name in sys.modules if name.partition(".")[0] in package_names]
    retained_packages = {"dshsim", *(name.partition(".")[0] for name in module_names if _is_extension_module(name))}
    _retained_distributions.update(_list_requirements(_get_distributions(retained_packages)))
    retained_packages.update(
        name for name in package_names if not _retained_distributions.isdisjoint(_get_distributions([name]))
    )
    for name in module_names:
        if name.partition(".")[0] not in retained_packages:
            del sys.modules[name]


_retained_distributions: set[str] = set()
_get_package_distributions = functools.cache(importlib.metadata.packages_distributions)


def _is_extension_module(module_name: str) -> bool:
    return str(inspect.getattr_static(sys.modules[module_name], "__file__", "")).endswith(tuple(EXTENSION_SUFFIXES))


def _get_distributions(packages: Iterable[str]) -> frozenset[str]:
    """Return the distributions that provide `packages`.

    An editable installation does not list its packages, so the package name is the fallback.
    """
    distributions_by_package = _get_package_distributions()
    return frozenset(
        canonicalize_name(name) for package in packages for name in distributions_by_package.get(package, [package])
    )


@functools.cache
def _list_requirements(distributions: frozenset[str]) -> set[str]:
    """Return `distributions` and their transitive requirements, excluding extras."""
    visited_names, pending_names = set(), set(distributions)
    while pending_names:
        visited_names.add(name := pending_names.pop())
        for distribution in importlib.metadata.distributions(name=name):
            for requirement in map(Requirement, distribution.requires or ()):
                if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
                    pending_names |= {canonicalize_name(requirement.name)} - visited_names
    return visited_names
