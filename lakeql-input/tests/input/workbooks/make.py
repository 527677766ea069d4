"""Writes the workbooks beside it. It needs openpyxl and XlsxWriter."""

from datetime import date, datetime, time, timedelta
from pathlib import Path

import openpyxl
import xlsxwriter

HERE = Path(__file__).parent


def book(name, change=lambda sheet: None, **sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    workbook.properties.creator = None
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    change(workbook.active)
    workbook.save(HERE / f"{name}.xlsx")


def zip_codes(sheet):
    for cell in sheet["I"][1:]:
        cell.number_format = "00000"


book(
    "typed",
    zip_codes,
    Orders=[
        ["id", "code", "digits", "price", "day", "at", "opens", "paid", "zip", "note", "took", "big"],
        [1, "007", "123", 1.234, date(2024, 1, 31), datetime(2024, 1, 31, 10, 30, 0, 250000), time(9, 5), True, 420,
         'a;"b"\n\\N', timedelta(hours=36, minutes=30), 1e21],
        [123456789012345, "12", 456, -0.1, date(1999, 12, 1), datetime(2024, 2, 1), time(17), False, 90210,
         None, timedelta(minutes=1), 1.5e-30],
    ],
)
book("sheets", Orders=[["id"], [1]], Returns=[["id", "why"], [2, "late"]])
book("report", Report=[["Sales in May"], [], ["region", "n", "sum"], ["north", 1, 2.5], [], ["south", 2, 3], ["Total", 3, "=SUM(C4:C6)"]])
book("errors", Sheet=[["id", "v"], [1, 1], [2, "#DIV/0!"], [3, "#N/A"], [4, "=A5*2"], [5, 2**53 + 1]])
book("sparse", lambda sheet: sheet.cell(1_048_576, 5000, "far"), Sheet=[["id", "v"], [1, 2], [3, 4]])
book("wide", lambda sheet: sheet.cell(1_048_576, 16_384, "far"), Sheet=[["id", "v"], [1, 2]])

with xlsxwriter.Workbook(HERE / "mac.xlsx", {"date_1904": True, "default_date_format": "dd/mm/yy"}) as workbook:
    sheet = workbook.add_worksheet("Data")
    sheet.write_row(0, 0, ["day", "twice"])
    sheet.write(1, 0, date(2024, 2, 1))
    sheet.write_formula(1, 1, "=2*2", None, 4)
    workbook.add_worksheet("Lookup").hide()
