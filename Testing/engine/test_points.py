import json

import pytest

from lungtexture.errors import LungTextureError
from lungtexture.scan.points import points_of_scan, read_points
from lungtexture.scan.scan import Identifiers, ScanOrigin

POINTS = [(56.4, 86.4, -115.8), (-70.0, 52.0, 1013.0)]
FCSV = (
    "# Markups fiducial file version = 5.12\n# CoordinateSystem = {}\n"
    "# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID\n"
)
TABLES = {
    "plain.csv": "l,p,s\n56.4,86.4,-115.8\n-70,52,1013\n",
    "ras.csv": "s,r,a\n-115.8,-56.4,-86.4\n1013,70,-52",
    "slicer.csv": "label,l,p,s,defined,selected\nF-1,56.4,86.4,-115.8,1,1\nF-2,,,,0,1\nF-3,-70,52,1013,1,1\n",
    "excel.csv": "\ufeffsep=;\r\nNodules;;;\r\n;;;\r\nL;P;S;\r\n56,4;86,4;-115,8;\r\n;;;\r\n-70;52;1.013,0;\r\n",
    "quoted.csv": '"l","p","s"\n"56,4","86,4","-115,8"\n"-70","52","1,013.0"\n',
    "typed.txt": "# two nodules\n L (mm), P [mm], s_mm\n 56.4 mm, +86.4, −115.8\n\n# the second\n-70, 52, 1013\n",
    "tabs.tsv": "note\tl\tp\ts\nleft, lower\t56.4\t86.4\t-115.8\n\t-70\t52\t1.013e3\n",
    "spaces.txt": "l    p    s\n56.4 86.4 -115.8\n-70  52   1013\n",
    "sheet.csv": "label,l,p,s\n-,mm,mm,mm\nA,５６．４,86.4,-115.8\nB,-70,52,1013\nTotal,-13.6,138.4,897.2\n",
    "named.csv": "label,l,p,s\n#1,56.4 mm,86.4 mm,-115.8 mm\nSum,-70,52,1013\n",
    "luna16.csv": "seriesuid,coordX,coordY,coordZ,diameter_mm\n1.2,56.4,86.4,-115.8,23\n1.2,-70,52,1013,5\n",
    "slicer3.fcsv": "# version = 2\n# columns = label,x,y,z,sel,vis\nn,-56.4,-86.4,-115.8,1,1\nm,70,-52,1013,1,1\n",
    "joined.csv": "l,p,s\n56.4,86.4,-115.8\nl,p,s\n-70,52,1013\n",
    "lps.fcsv": FCSV.format("LPS") + "1,56.4,86.4,-115.8,0,0,0,1,1,1,0,A,,,2,0\n2,-70,52,1013,0,0,0,1,1,1,0,B,,,2,0\n",
    "old.fcsv": FCSV.format("0") + "1,-56.4,-86.4,-115.8,0,0,0,1,1,1,0,A,,\n2,70,-52,1013,0,0,0,1,1,1,0,B,,\n",
}


@pytest.mark.parametrize("name", TABLES)
def test_each_way_of_writing_gives_the_same_points(tmp_path, name):
    (tmp_path / name).write_bytes(TABLES[name].encode())
    assert read_points(tmp_path / name).points == POINTS


@pytest.mark.parametrize(("system", "sign"), [("LPS", 1), ("RAS", -1)])
def test_slicer_point_lists(tmp_path, system, sign):
    placed = [{"label": "Ä", "position": [sign * x, sign * y, z]} for x, y, z in POINTS]
    points = [*placed, {"label": "later", "position": "", "positionStatus": "undefined"}]
    path = tmp_path / "F.mrk.json"
    path.write_text(
        json.dumps({"markups": [{"type": "Fiducial", "coordinateSystem": system, "controlPoints": points}]})
    )
    table = read_points(path)
    assert (table.points, table.names) == (POINTS, ["Ä", "Ä"])


def test_text_that_is_not_utf8_leaves_the_points_readable(tmp_path):
    (tmp_path / "points.csv").write_bytes("label,l,p,s\nHöhle,1,2,3\n".encode("cp1252"))
    table = read_points(tmp_path / "points.csv")
    assert table.points == [(1, 2, 3)]
    with pytest.raises(LungTextureError, match=r"line 2: 'H\?hle' is not UTF-8, but Windows-1252"):
        assert table.names


def rows_for(folder, column, cells, origin, ct):
    lines = [f"{cell},{number},0,0" for number, cell in enumerate(cells)]
    (folder / "points.csv").write_text("\n".join([f"{column},l,p,s", *lines]))
    return [point[0] for point in points_of_scan(read_points(folder / "points.csv"), origin, ct).points]


def test_a_scan_gets_only_the_rows_that_name_it(tmp_path):
    ct, origin = tmp_path / "one" / "ct.nrrd", ScanOrigin("ct.nrrd")
    for path in (ct, tmp_path / "two" / "ct.nrrd"):
        path.parent.mkdir()
        path.touch()
    assert rows_for(tmp_path, "image", ["two/ct.nrrd", "one\\ct.nrrd"], origin, ct) == [1]
    assert rows_for(tmp_path, "image", ["ct.nrrd", ""], origin, ct) == [0, 1], "the table was moved"
    assert rows_for(tmp_path, "image", ["other.nrrd", "ct.nrrd"], origin, None) == [1]
    for cells in (["another-patient.nii.gz"], ["two/ct.nrrd"], ["three/ct.nrrd"]):
        with pytest.raises(LungTextureError, match="names another scan"):
            rows_for(tmp_path, "image", cells, origin, ct)
    with pytest.raises(LungTextureError, match="line 4 names no scan"):
        rows_for(tmp_path, "image", ["one/ct.nrrd", "two/ct.nrrd", ""], origin, ct)


def test_rows_are_found_by_their_series(tmp_path):
    uids = ["1.2.3.4.5", "1.2.3.4.56"]
    files = tuple(str(tmp_path / "patient" / "series" / name) for name in "ab")
    dicom = ScanOrigin(dicom_files=files, identifiers=Identifiers(series_uid=uids[1]))
    assert rows_for(tmp_path, "seriesuid", uids, dicom, None) == [1]
    assert rows_for(tmp_path, "image", ["patient", "other"], dicom, None) == [0]
    assert rows_for(tmp_path, "seriesuid", uids, ScanOrigin(f"{uids[0]}.mhd"), None) == [0]
    assert rows_for(tmp_path, "seriesuid", uids[:1], ScanOrigin("converted.nii"), None) == [0]
    for cells, origin in ((uids[:1], dicom), (uids, ScanOrigin("converted.nii"))):
        with pytest.raises(LungTextureError, match="names another scan"):
            rows_for(tmp_path, "seriesuid", cells, origin, None)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("p.csv", "x,y,z\n1,2,3\n", "l,p,s or r,a,s"),
        ("p.csv", "", "no header"),
        ("p.csv", "l,p,s\n1,2,3\n1,,3\n", "line 3: '' is not a coordinate"),
        ("p.csv", "l,p,s\n1,nan,3\n", "'nan' is not a coordinate"),
        ("p.csv", "l,p,s\n56,4,86,4,-115,8\n", "line 2 has more cells"),
        ("p.csv", "l,p,s\n#DIV/0!,#DIV/0!,#DIV/0!\n", "line 2: '#DIV/0!' is not a coordinate"),
        ("p.csv", "l,p,s,L\n1,2,3,4\n", "two columns named l"),
        ("p.mrk.json", '{"markups": [{"type": "Line"}]}', "type Line"),
        ("p.mrk.json", '{"markups": [{"ty', "not a whole Slicer point list"),
    ],
)
def test_what_is_unclear_is_refused_by_name(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(LungTextureError, match=cause):
        read_points(tmp_path / name)
