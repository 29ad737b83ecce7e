"""table.py FOLDER: prints the present rows of the table in FOLDER, by the query in the manual."""

import json
import re
import sys

import duckdb

import lab

if __name__ == "__main__":
    manual = (lab.CHECKOUT / "docs/transforms.md").read_text()
    (query,) = re.findall(r"```sql\n(.*?);\n```", manual, re.DOTALL)
    connection = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
    table = connection.sql(query.replace("s3://lake", sys.argv[1]))
    types = dict(zip(table.columns, map(str, table.types), strict=True))
    print(json.dumps({"types": types, "rows": table.select("id, v").order("id").fetchall()}))
