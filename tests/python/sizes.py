"""sizes.py CODEC FILE: writes a Parquet file's rows again with pyarrow's defaults, and prints the size of that."""

import io
import sys

import pyarrow.parquet

if __name__ == "__main__":
    codec, path = sys.argv[1:]
    again = io.BytesIO()
    # Without Arrow's own copy of the schema, which would flatter the comparison.
    pyarrow.parquet.write_table(pyarrow.parquet.ParquetFile(path).read(), again, compression=codec, store_schema=False)
    print(again.tell())
