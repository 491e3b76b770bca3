"""Gives each of the user's names a name in WGSL that is as like it as can be."""

import re

#: WGSL's keywords and reserved words, and the names that generated code uses.
_TAKEN = frozenset(
    """NULL Self abs abstract active alias alignas alignof all any array as asm asm_fragment assert
    async atomic attribute auto await become binding_array bitcast bool break case cast catch ceil
    clamp class co_await co_return co_yield coherent column_major common compile compile_fragment
    concept const const_assert const_cast consteval constexpr constinit continue continuing crate
    debugger decltype default delete demote demote_to_helper diagnostic discard do dynamic_cast
    else enable enum exp exp2 explicit export extends extern external fallthrough false filter
    final finally floor fma fn for friend from fxgroup get global_id goto groupshared highp if
    immediate impl implements import inline instanceof interface layout let local_id log log2 loop
    lowp macro macro_rules main match max mediump meta min mod module move mut mutable namespace
    new nil noexcept noinline nointerpolation non_coherent noncoherent noperspective null nullptr
    of operator override package packoffset params Params partition pass patch pixelfragment pow
    precise precision premerge printf priv private protected ptr pub public read read_write
    readonly ref regardless register reinterpret_cast require requires resource restrict return
    round sampler select self set shared sin cos tan tanh sizeof smooth snorm sqrt static
    static_assert static_cast std storage struct subroutine super switch target template this
    thread_local throw trait true trunc try type typedef typeid typename typeof uniform union
    unless unorm unsafe unsized use using var varying virtual volatile wgsl where while with
    workgroup workgroup_count workgroup_id write writeonly yield zero""".split()  # noqa: SIM905
)
#: Those of temporaries, types, functions of the library, and built-in functions in camel case.
_GENERATED = re.compile(
    r"[vria]\d+|c?[fiu]\d+|(vec|mat)\d\w*|\w+_c?[fiu]\d\d(x2)?|\w*pack\dx\w+|texture_\w+|"
    r"(atomic|texture|count|workgroup|storage|subgroup|inverse|array)[A-Z]\w*"
)


class Names:
    def __init__(self) -> None:
        self._used: set[str] = set()
        self._counts: dict[str, int] = {}

    def fresh(self, wanted: str) -> str:
        stem = re.sub(r"[\W_]+", "_", wanted, flags=re.ASCII).strip("_")
        stem = stem if stem[:1].isalpha() else f"value{stem}"
        name = f"{stem}_" if stem in _TAKEN or _GENERATED.fullmatch(stem) else stem
        while name in self._used:
            self._counts[stem] = count = self._counts.get(stem, 1) + 1
            name = f"{stem}_{count}"
        self._used.add(name)
        return name
