"""What an imputer keeps from a table of several sites."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from fastimpute.faults.detector import Detector
from fastimpute.imputers.sites.constraints import Ends
from fastimpute.kernels.policy import Floats, Ints
from fastimpute.methods import METHODS
from fastimpute.tables.sites import NO_SITE, Sites, site_name


@dataclass
class WideModel:
    """An imputer fitted on these `sites` side by side."""

    sites: Annotated[Ints, "_", "0 <= . < sites"]
    imputer: Annotated[Any, METHODS]


@dataclass
class SharedModel:
    """One imputer for the short sites, and for any new one of up to `longest` rows.

    `roles` are the kinds of its columns. `tail` has the last rows of
    the sites in `tail_sites`, which lead into later rows.
    """

    imputer: Annotated[Any, METHODS]
    longest: int
    roles: Annotated[list[str], "used"]
    detector: Annotated[Detector, "columns = used"] | None
    tail: Annotated[Floats, "leading used"]
    tail_at: Annotated[Floats, "leading"]
    tail_sites: Annotated[Ints, "leading", "0 <= . < sites"]


@dataclass
class SiteModel:
    """`keys` names the sites, which `groups` and `axis` find in a table.

    The parts hold the `used` columns: not the sites' names, the dates, or flags and codes.
    """

    used: Annotated[Ints, "used", "0 <= . < given"]
    groups: list[Hashable]
    axis: Hashable
    anonymous: bool
    aligned: bool
    keys: Annotated[list[Any], "sites"]
    ends: Ends
    seed: Annotated[int, "0 <= ."]
    wide: list[WideModel]
    shared: SharedModel | None

    @cached_property
    def _numbers(self) -> dict[Any, int]:
        return {
            key: number for number, key in enumerate(self.keys) if NO_SITE not in site_name(key)
        }

    def known(self, sites: Sites) -> Ints:
        """Each site's number at `fit`, or -1 if it is new."""
        if self.anonymous or sites.anonymous:
            return np.full(len(sites.keys), -1)
        return np.array([self._numbers.get(key, -1) for key in sites.keys.tolist()], np.int64)
