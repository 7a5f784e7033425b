"""The largest one-to-one pairing in a graph whose edges are worked out on demand, and never stored."""

from collections import deque
from collections.abc import Callable

import numpy as np

from parity_run.tensors import Array

UNPAIRED = -1


def complete(partners: Array, roots: Array, neighbours: Callable[[int, Array], Array]) -> None:
    """Grows a pairing in place, along augmenting paths, until none is larger.

    `partners[left]` is a right-hand vertex or UNPAIRED, and both sides have as many vertices.
    `roots` are the unpaired left-hand vertices, of which those with no edge may be left out.
    `neighbours(left, mask)` gives the right-hand vertices in the mask that `left` may be paired with.
    """
    owners = np.full(len(partners), UNPAIRED)
    paired = np.flatnonzero(partners != UNPAIRED)
    owners[partners[paired]] = paired
    # What a search reaches without finding a free vertex is a dead end for every later search too.
    unseen = np.ones(len(partners), bool)
    reached_from = np.empty(len(partners), np.intp)
    for root in roots:
        queue, seen = deque([root]), []
        while queue:
            left = int(queue.popleft())
            rights = neighbours(left, unseen)
            unseen[rights] = False
            seen.append(rights)
            reached_from[rights] = left
            free = rights[owners[rights] == UNPAIRED]
            if free.size:
                right = free[0]
                while right != UNPAIRED:
                    left = reached_from[right]
                    owners[right] = left
                    partners[left], right = right, partners[left]
                unseen[np.concatenate(seen)] = True
                break
            queue.extend(owners[rights])
