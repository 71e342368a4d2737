"""Which modules of the libraries the checked code can reach. mypy need not read the others.

torch imports its compiler, which imports a thousand modules more, but no type of `Tensor` mentions them.
"""

from collections.abc import Iterable, Iterator

from typedflow.analysis.library import Library, Module
from typedflow.mypy import names

# `node = node.parent` would make a name longer for ever.
_MOST_PARTS = 8
# What following a module raises if this Python cannot read or parse it.
UNREADABLE = (SyntaxError, ValueError, OSError, RecursionError)


def reach_of(modules: Iterable[str], library: Library, ahead: Iterable[str] = ()) -> "Reach | None":
    """None if a module cannot be parsed here. mypy should then read everything, and say what is wrong.

    Code that uses typedflow also reaches all that the modules `ahead` import.
    """
    reach = Reach(library)
    try:
        for module in modules:
            reach.follow(module)
        reach.uses_typedflow = "typedflow" in reach.modules
        if reach.uses_typedflow:
            for module, _, name in (each.rpartition(".") for each in names.LOOKED_UP):
                reach.follow(module, [name])
            for module in ahead:
                reach.follow(module, found.interface.aliases if (found := library[module]) else ())
        # What earlier runs reached stays, as mypy checks a library anew when it reads more or less of it.
        for module in library.cache.reached:
            reach.follow(module)
    except UNREADABLE:
        return None
    library.cache.reached = {name for name, module in reach.modules.items() if not module.is_checked}
    return reach


class Reach:
    def __init__(self, library: Library) -> None:
        self._library = library
        self.uses_typedflow = False
        self.modules: dict[str, Module] = {}
        self._seen: set[tuple[str, str]] = set()
        self._waiting: list[tuple[str, str]] = []

    def follow(self, module: str, used: Iterable[str] = ()) -> None:
        """Take in a module, and all that the types of some of its names depend on."""
        self._waiting += [(module, name) for name in ("", *used)]
        while self._waiting:
            if (reference := self._waiting.pop()) not in self._seen:
                self._seen.add(reference)
                self._waiting += self._needed_by(*reference)

    def grows_with(self, module: str) -> bool:
        """Follow a module again after an edit, and tell whether more is reached now."""
        before = len(self.modules)
        self._library.forget(module)
        del self.modules[module]
        self._seen = {each for each in self._seen if each[0] != module}
        self.follow(module)
        return len(self.modules) > before

    def _needed_by(self, place: str, name: str) -> Iterator[tuple[str, str]]:
        module = self._library[place]
        if module is None:
            return
        interface = module.interface
        if place not in self.modules:
            self.modules[place] = module
            yield place.rpartition(".")[0], ""
            yield from ((place, each) for each in interface.always)
            if module.is_checked:
                yield from ((each, "") for each in interface.imports)
        if not name:
            return
        yield from self._meanings(place, name)
        yield from ((place, each) for each in interface.definitions.get(name.partition(".")[0], ()))
        yield place, "__getattr__"

    def _meanings(self, place: str, name: str) -> Iterator[tuple[str, str]]:
        """Where else a name of a module may be at home."""
        module = self._library[place]
        if module is None or not name or name.count(".") >= _MOST_PARTS:
            return
        first, _, rest = name.partition(".")
        for alias in module.interface.aliases.get(first, ()):
            origin, _, original = alias.partition(":")
            yield origin, ".".join(filter(None, [original, rest]))
        yield from ((each, name) for each in module.interface.stars)
        if module.is_package:
            yield f"{place}.{first}", rest

    def packages(self) -> set[str]:
        """The packages that the reached modules import, but for the standard library, which is read whole."""
        imported = {
            each.partition(".")[0] for module in self.modules.values() for each in module.interface.imports
        }
        return {each for each in imported if not self._library.is_standard(each)}

    def used_unimported(self, place: str) -> set[str]:
        """The installed modules that a checked one takes for attributes, as in `torch.utils.checkpoint`.

        That works because some other module imports them, which may now be passed over.
        """
        module = self.modules.get(place)
        if module is None or not module.is_checked:
            return set()
        seen = latest = {(place, name) for name in module.interface.always}
        while latest := {each for reference in latest for each in self._meanings(*reference)} - seen:
            seen = seen | latest
        used = {each for each, _ in seen if each in self.modules and not self.modules[each].is_checked}
        return {each for each in used if "." in each}.difference(module.interface.imports)
