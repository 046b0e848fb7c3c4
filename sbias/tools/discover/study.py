"""`discover`: a search, or with `suspect.workdir` a check against an earlier run's suspects."""

from ml_collections import ConfigDict

from sbias.core.study import Study
from sbias.tools.discover.recheck import Recheck
from sbias.tools.discover.searching import Searching


class Discover(Searching):
    @classmethod
    def for_config(cls, config: ConfigDict) -> type[Study]:
        return Recheck if config.suspect.workdir else cls


STUDY = Discover
