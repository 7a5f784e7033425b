"""Keeps a model's cases on one xdist worker, so that the model is loaded once."""

import re

from xdist.scheduler import LoadGroupScheduling

_CASE = re.compile(r"(.+\.ya?ml::.+)::(status|[a-z]+\[.+\])", re.IGNORECASE)


class ByModel(LoadGroupScheduling):  # type: ignore[misc]
    def _split_scope(self, nodeid: str) -> str:
        case = _CASE.fullmatch(nodeid)
        return case[1] if case else str(super()._split_scope(nodeid))
