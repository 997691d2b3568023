"""Files for the tests of reading."""

import io
import zipfile

import openpyxl

import karmed as ka


def read(content, **options):
    content = content.encode() if isinstance(content, str) else content
    return ka.read_log(io.BytesIO(content), **options)


def rows(log):
    return log.to_frame()[["arm", "reward"]].to_numpy().tolist()


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def book(hidden=(), stray=None, **sheets):
    """A workbook. `stray` names a sheet that gets a cell in its far corner."""
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, content in sheets.items():
        sheet = workbook.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in content:
            sheet.append(row)
    if stray:
        workbook[stray]["AZ1048576"] = "x"
    workbook.save(file := io.BytesIO())
    return file.getvalue()
