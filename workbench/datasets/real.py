"""The two real data sets, both from the UCI Machine Learning Repository."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from workbench._utils.display import set_source
from workbench.datasets.download import PublicFile
from workbench.sessions import Sessions
lazy from workbench.io import read_sequences


def _read_msweb(path: Path) -> pd.DataFrame:
    """Parse the records: A defines an area, C starts a user, and V is a visit by the current user."""
    areas = {}
    user_ids: list[int] = []
    visit_rows = []
    visit_areas = []
    try:
        for record_type, record_id, *fields in filter(
            None, csv.reader(path.read_text("latin-1").splitlines())
        ):
            if record_type == "A":
                _, title, url = fields
                areas[record_id] = title.strip(), url
            elif record_type == "C":
                user_ids.append(int(record_id))
            elif record_type == "V":
                visit_rows.append(len(user_ids) - 1)
                visit_areas.append(record_id)
        area_table = pd.DataFrame.from_dict(areas, "index", columns=["title", "url"]).sort_index()
        counts = np.zeros((len(user_ids), len(areas)), np.int32)
        counts[visit_rows, list(map(area_table.index.get_loc, visit_areas))] = 1
    except (LookupError, csv.Error) as error:
        raise ValueError("the file is not in the format of the Microsoft web data.") from error
    titles = area_table["title"]
    names = titles.mask(titles.duplicated(keep=False), titles + " (" + area_table["url"] + ")")
    return pd.DataFrame(counts, pd.Index(user_ids, name="visitor"), names.to_list())


MSNBC = PublicFile(
    "msnbc990928.seq.gz",
    "https://archive.ics.uci.edu/static/public/133/msnbc+com+anonymous+web+data.zip",
    parse=lambda path: read_sequences(path),  # The lambda defers the import of polars.
    get_size=lambda sessions: (len(sessions), sessions.n_views, len(sessions.categories)),
    expected_size=(989_818, 4_698_794, 17),
)
MSWEB = PublicFile(
    "anonymous-msweb.data",
    "https://archive.ics.uci.edu/ml/machine-learning-databases/anonymous/anonymous-msweb.data",
    parse=_read_msweb,
    get_size=lambda counts: (len(counts), int(counts.to_numpy().sum()), counts.shape[1]),
    expected_size=(32_711, 98_654, 294),
)


def msnbc() -> Sessions:
    """Load the sessions on msnbc.com of 28 September 1999 (David Heckerman; thanks to msnbc.com).

    The result is never simulated: `DataUnavailable` is raised if the file is not cached or downloadable.
    """
    return replace(MSNBC.load(), source="msnbc.com")


def msweb() -> pd.DataFrame:
    """Load the binary table of users by areas of microsoft.com (Breese, Heckerman and Kadie, 1998).

    Duplicate area titles have the area's URL path appended.
    """
    return set_source(MSWEB.load(), "microsoft.com")
