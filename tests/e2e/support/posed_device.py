"""Sets up the driver of tests/icd, and reads what it was asked."""

import json

from harness import BIN


class PosedDevice:
    """Has the settings of tests/icd/settings.h. `vendors` is a folder for OCL_ICD_VENDORS."""

    def __init__(self, vendors, name="posed", **settings):
        link = vendors / name
        link.symlink_to(BIN / "libtest-icd.so")
        link.with_suffix(".icd").write_text(f"{link}\n")
        self._name = name
        self._log = link.with_suffix(".log")
        self.set_up(**settings)
        self.forget()

    def set_up(self, **settings):
        """Replaces the settings, for the processes that start from now on."""
        self._log.with_suffix(".json").write_text(json.dumps({"name": self._name, **settings}))

    def forget(self):
        self._log.write_text("")

    def notes(self, start):
        """What follows these words, in each line of the log that begins with them."""
        lines = self._log.read_text().splitlines()
        return [line.removeprefix(start).strip() for line in lines if line.startswith(start)]

    def launches(self):
        """Three columns: the groups, their size, and their bytes of local memory."""
        return list(zip(*(map(int, note.split()) for note in self.notes("launch")), strict=True))
