"""The kinds of value in a suite, and the spellings that each accepts.

pydantic validates with these annotations, but nothing here imports it until then: a worker, or another
interpreter, reads the format's dataclasses without it.
"""

import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import MISSING, Field, fields, is_dataclass
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from parity_run import limits
from parity_run.addresses import is_address
from parity_run.scalars import scalar

T = TypeVar("T")
JsonSchema = dict[str, Any]

TEXT: JsonSchema = {"type": "string"}
TEXTS: JsonSchema = {"type": "array", "items": TEXT, "minItems": 1}
FLAG: JsonSchema = {"type": "boolean"}
NUMBER: JsonSchema = {"type": "number"}
PAIR: JsonSchema = {"type": "array", "items": NUMBER, "minItems": 2, "maxItems": 2}
ANY_CASE = "in any case"
"""The `$comment` of an `enum` whose words may be so written."""


def key_of(field_name: str) -> str:
    """The field `with_` is the key `with`."""
    return field_name.rstrip("_")


def keys_of(section: type[Any]) -> list[str]:
    return [key_of(field.name) for field in fields(section)]


class Section:
    """The base of each dataclass of the format. The docstring under a field describes its key."""

    __pydantic_config__: ClassVar[dict[str, Any]] = {"extra": "forbid", "alias_generator": key_of}


def written_fields(section: Any) -> dict[str, Any]:
    """The fields that do not have their default."""
    values = ((field, getattr(section, field.name)) for field in fields(section))
    return {field.name: value for field, value in values if value != _default(field)}


def as_written(value: Any) -> Any:
    """Settings as plain data, without the keys that have their default."""
    if is_dataclass(value):
        return {key_of(name): as_written(item) for name, item in written_fields(value).items()}
    if isinstance(value, Mapping):
        return {key: as_written(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_written(item) for item in value]
    return value


def _default(field: Field[Any]) -> Any:
    return field.default if field.default_factory is MISSING else field.default_factory()


class Annotation:
    """Stands for pydantic's own annotations, which are made only when it asks for them."""

    __is_annotated_types_grouped_metadata__ = True

    def __iter__(self) -> Iterator[object]:
        raise NotImplementedError


class Bounds(Annotation):
    """Takes the constraints of pydantic's `Field`."""

    def __init__(self, **constraints: Any) -> None:
        self._constraints = constraints

    def __iter__(self) -> Iterator[object]:
        import pydantic

        yield from pydantic.Field(**self._constraints).metadata


class ReadBy(Annotation):
    """`read` gets what was written, and raises ValueError or gives what is then validated."""

    def __init__(self, read: Callable[[Any], Any]) -> None:
        self._read = read

    def __iter__(self) -> Iterator[object]:
        import pydantic

        yield pydantic.BeforeValidator(self._read)


class Published(Annotation):
    """`change` turns pydantic's JSON Schema of a value into the one that editors get."""

    def __init__(self, change: Callable[[JsonSchema], JsonSchema]) -> None:
        self._change = change

    def __iter__(self) -> Iterator[object]:
        import pydantic

        yield pydantic.GetPydanticSchema(get_pydantic_json_schema=lambda core, of: self._change(of(core)))


class MappingOr(Annotation):
    """For a union of a mapping and a list. The form picks one, so that a mistake gives one error."""

    TAGS = ("<mapping>", "<list>")

    def __get_pydantic_core_schema__(self, union: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        def tag_of(value: Any) -> str:
            return self.TAGS[0] if isinstance(value, Mapping) else self.TAGS[1]

        forms = dict(zip(self.TAGS, map(handler.generate_schema, union.__args__), strict=True))
        return core_schema.tagged_union_schema(forms, tag_of)

    def __iter__(self) -> Iterator[object]:
        import pydantic

        yield pydantic.GetPydanticSchema(self.__get_pydantic_core_schema__)


def also(*others: JsonSchema) -> Published:
    """Tells editors about the further forms that a reader accepts."""
    return Published(lambda schema: {"anyOf": [schema, *others]})


def short_for(key: str, lists_too: bool = False) -> ReadBy:
    """A bare text stands for a mapping with that one key."""
    bare = (str, list, tuple) if lists_too else (str,)
    return ReadBy(lambda value: {key: value} if isinstance(value, bare) else value)


def flag_or(*keys: str) -> ReadBy:
    """`true` stands for an empty mapping, `false` for none, and a list for these keys in order."""

    def expand(value: Any) -> Any:
        if keys and isinstance(value, list | tuple) and len(value) == len(keys):
            return dict(zip(keys, value, strict=True))
        flag = {"yes": True, "no": False}.get(value, scalar(value)) if isinstance(value, str) else value
        if isinstance(flag, bool):
            return {} if flag else None
        return value

    return ReadBy(expand)


_DTYPE_SPELLINGS = {
    **{f"{kind[0]}{bits}": f"{kind}{bits}" for kind in ("float", "int", "uint") for bits in (8, 16, 32, 64)},
    **{f"fp{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "half": "float16",
    "float": "float32",
    "double": "float64",
    "long": "int64",
    "boolean": "bool",
    "str": "string",
}


def _whole(value: Any) -> Any:
    value = scalar(value)
    if isinstance(value, bool):
        raise ValueError("expected a whole number")
    return value


def _real(value: Any) -> Any:
    value = scalar(value)
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


def _single(value: Any) -> Any:
    if isinstance(value, list | tuple | dict):
        raise ValueError("expected one value. For several, write `value`")
    return value


def _size(value: Any) -> int | str:
    size = scalar(value)
    if isinstance(size, float) and size.is_integer():
        size = int(size)
    if isinstance(size, str) and re.fullmatch(r"[0-9]+( *[,x] *[0-9]+)+(, *\w+)?", size):
        raise ValueError("write several sizes as a list, such as [1, 3, 224, 224]")
    if isinstance(size, str) and size:
        return size
    if type(size) is not int or size < 0:
        raise ValueError("a size is a whole number from 0 up, or the name of a dimension")
    return size


def _number(value: Any) -> int | float:
    number = scalar(value)
    if not isinstance(number, int | float) or not abs(number) < 1e308:
        raise ValueError("expected a finite number")
    return number


def _pattern(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    import regex  # what matches it later, since `re` has no time-out

    if not value.strip():
        raise ValueError("an empty pattern would match any failure")
    # Before compiling, which unrolls such counts.
    if re.search(r"\{\d*,?\d{4,}|\{\d{4,}|\{\d+,?\d*\}.*\)\{\d", value[: limits.PATTERN_LENGTH]):
        raise ValueError("the pattern repeats too much: keep counts under 1,000, and do not nest them")
    if len(value) > limits.PATTERN_LENGTH:
        raise ValueError(f"it must have at most {limits.PATTERN_LENGTH} characters")
    try:
        with warnings.catch_warnings(action="ignore"):
            regex.compile(value)
    except (regex.error, RecursionError, OverflowError) as error:
        raise ValueError(f"not a valid regular expression: {error}") from None
    if re.search(r"^\||(?<!\\)\|($|\|)", value):
        raise ValueError("an empty alternative beside `|` would match any failure")
    return value


def _path(value: Any) -> Any:
    if isinstance(value, str) and is_address(value):
        raise ValueError("expected a file, not an address. To download a model, write `source: {url: ...}`")
    if isinstance(value, str) and re.search(r"[\x00-\x1f\x85]", value):
        raise ValueError("a backslash inside double quotes made a control character. Use single quotes")
    return value


def _function(value: Any) -> Any:
    if isinstance(value, str) and not re.fullmatch(r"(?i).+\.py:(?!\d)\w+", _path(value)):
        raise ValueError("expected a Python file and a function in it, such as prep.py:load")
    return value


def _dtype(value: Any) -> Any:
    return _DTYPE_SPELLINGS.get(value.lower(), value.lower()) if isinstance(value, str) else value


def _dtype_spellings(schema: JsonSchema) -> JsonSchema:
    names = schema["enum"]
    spellings = [*names, *(short for short, name in _DTYPE_SPELLINGS.items() if name in names)]
    return {"anyOf": [schema, {"enum": spellings, "$comment": ANY_CASE}]}


def _word(value: Any) -> Any:
    if isinstance(value, str) and "\0" in value:
        raise ValueError("a program cannot be given a NUL character")
    return str(value).lower() if isinstance(value, bool | int | float) else value


def _words(value: Any) -> Any:
    if isinstance(value, str):
        raise ValueError(
            "write the program and its arguments as a list, such as [qemu-x86_64, -cpu, Haswell]"
        )
    return value


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _or_one_item(schema: JsonSchema) -> JsonSchema:
    return {"anyOf": [schema, schema["items"]]}


Many = Annotated[tuple[T, ...], ReadBy(_listed), Published(_or_one_item)]
OneOrMore = Annotated[tuple[T, ...], Bounds(min_length=1), ReadBy(_listed), Published(_or_one_item)]
Name = Annotated[str, Bounds(min_length=1, max_length=1000)]
FilePath = Annotated[str, Bounds(min_length=1, max_length=4096), ReadBy(_path)]
Function = Annotated[str, Bounds(max_length=4096), ReadBy(_function)]
Word = Annotated[str, ReadBy(_word), also(NUMBER, FLAG)]
Words = Annotated[tuple[Word, ...], ReadBy(_words)]
Pattern = Annotated[str, Bounds(max_length=limits.PATTERN_LENGTH), ReadBy(_pattern)]
Sha256 = Annotated[str, Bounds(pattern="^[0-9a-fA-F]{64}$"), ReadBy(lambda text: str(text).lower())]
Integer = Annotated[int, ReadBy(_whole)]
Whole = Annotated[int, Bounds(ge=0), ReadBy(_whole)]
Count = Annotated[int, Bounds(ge=1, lt=2**63), ReadBy(_whole)]
Real = Annotated[float, Bounds(allow_inf_nan=False), ReadBy(_real)]
Amount = Annotated[float, Bounds(ge=0, allow_inf_nan=False), ReadBy(_real)]
Share = Annotated[float, Bounds(ge=0, le=1, allow_inf_nan=False), ReadBy(_real)]
Number = Annotated[int | float, ReadBy(_number), Published(lambda _: dict(NUMBER))]
Scalar = Annotated[bool | int | float | str, ReadBy(_single)]
Size = Annotated[
    int | str, ReadBy(_size), Published(lambda _: {"anyOf": [{"type": "integer", "minimum": 0}, dict(TEXT)]})
]
Dtype = Annotated[
    Literal[
        "float16", "float32", "float64", "int8", "int16", "int32", "int64",
        "uint8", "uint16", "uint32", "uint64", "bool", "string", "complex64", "complex128",
    ],
    ReadBy(_dtype),
    Published(_dtype_spellings),
]  # fmt: skip
