"""Read the phantom, or a CT, through the module's panel. Leaves result.png, a report and the result files."""

import argparse
import sys
from pathlib import Path

from host import start
from lungtexture.errors import LungTextureError
from lungtexture.simulation.phantom import NODULES


def analysed(ct):
    """A radiologist who has loaded the CT, or the phantom, and pressed Analyze. Exits at the first message."""
    start()
    from host.user import User
    from module.radiologist import Radiologist

    reader = Radiologist(User())
    loading = ("loadFolderButton" if ct.is_dir() else "loadFileButton", ct) if ct else ("phantomButton",)
    for step in (loading, ("analyzeButton",)):
        reader.press(*step)
        reader.host.settle()
        if reader.host.messages:
            sys.exit("\n".join(reader.host.messages))
    return reader


def finished_picture(reader):
    """The panel draws a nodule's planes a moment after its row, and in the order in which they are asked for."""
    reader.catch_up()
    if nodule := reader.logic.selectedNodule(reader.ct):
        reader.logic.nodulePlanes(reader.ct, nodule.name)
    return reader.host.picture(reader.ui.patternTable, reader.ui.noduleTable)


def main():
    parser = argparse.ArgumentParser(prog="run.py demo", description=__doc__)
    parser.add_argument("ct", nargs="?", type=Path, metavar="CT", help="a DICOM folder, NRRD, NIfTI or MetaImage")
    parser.add_argument("--nodule", nargs=3, type=float, action="append", default=[], metavar=("L", "P", "S"))
    parser.add_argument("--out", type=Path, default=Path("demo"), metavar="DIR")
    options = parser.parse_args()
    reader = analysed(options.ct)
    logic, volume = reader.logic, reader.ct
    try:
        for left, posterior, superior in options.nodule or [nodule.point for nodule in NODULES if not options.ct]:
            logic.selectNodule(volume, logic.addNodule(volume, (-left, -posterior, superior)).name)
        logic.exportResults(volume, options.out)
        logic.exportReport(volume, options.out / "report.html")
        print(logic.findingsText(volume))
    except LungTextureError as error:
        sys.exit(str(error))
    finished_picture(reader).save(options.out / "result.png")
    print(f"The picture is {options.out / 'result.png'}, with the report and the result files beside it.")


if __name__ == "__main__":
    main()
