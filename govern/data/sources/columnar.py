"""ORC and Feather files, through Arrow."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import pyarrow as pa
from pyarrow import feather, orc

from govern.data.sources import arrow
from govern.data.sources.files import Opening, decoding
from govern.data.sources.protocol import SourceFragment


def _table(opening: Opening, name: str) -> pa.Table:
    with decoding(name, "ORC or Feather", pa.ArrowException), opening.storage.open(name) as file:
        is_orc = file.read(3) == b"ORC"
        file.seek(0)
        return orc.read_table(file) if is_orc else feather.read_table(file)


def read(opening: Opening, names: Sequence[str]) -> Iterator[SourceFragment]:
    tables = ((name, _table(opening, name)) for name in names)
    for schema, alike in groupby(tables, key=lambda each: each[1].schema):
        yield arrow.stored(opening.db, schema, opening.wanted, alike)
