"""A table of sales, and a dashboard with four charts of it."""

import json
import sqlite3
from pathlib import Path

from superset.app import create_app

SALES = Path("sales.db").resolve()
UNITS = {"expressionType": "SQL", "sqlExpression": "sum(units)", "label": "units"}
TABLE = {"metrics": [UNITS], "query_mode": "aggregate"}
CHARTS = [
    ("Total units", "big_number_total", {"metric": UNITS}),
    ("By region", "table", {**TABLE, "groupby": ["region"]}),
    ("Share of items", "pie", {"metric": UNITS, "groupby": ["item"]}),
    ("By item", "table", {**TABLE, "groupby": ["item"]}),
]

with sqlite3.connect(SALES) as sales:
    sales.execute("create table sales (region text, item text, units int)")
    rows = [("North", "teapot", 211), ("North", "cup", 126), ("South", "teapot", 340)]
    sales.executemany("insert into sales values (?, ?, ?)", [*rows, ("East", "saucer", 58)])

with create_app().app_context():
    # Superset's models can be imported only once it has an application.
    from superset import db
    from superset.connectors.sqla.models import SqlaTable
    from superset.models.core import Database
    from superset.models.dashboard import Dashboard
    from superset.models.slice import Slice

    database = Database(database_name="sales", sqlalchemy_uri=f"sqlite:///{SALES}")
    table = SqlaTable(table_name="sales", schema="main", database=database)
    db.session.add(table)
    db.session.commit()
    table.fetch_metadata()
    charts = [
        Slice(
            slice_name=name,
            viz_type=kind,
            datasource_type="table",
            datasource_id=table.id,
            params=json.dumps({"viz_type": kind, "datasource": f"{table.id}__table", **options}),
        )
        for name, kind, options in CHARTS
    ]
    db.session.add(Dashboard(dashboard_title="Sales", slug="sales", slices=charts, published=True))
    db.session.commit()
