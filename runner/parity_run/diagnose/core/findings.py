"""The data that a search reports. `formatter` has the message for each kind of finding."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import Any, Final, NamedTuple

from parity_run.results import NodeSource, Verdict


class NamedNode(NamedTuple):
    name: str
    op: str
    source: NodeSource | None = None


class Oracle(NamedTuple):
    """An engine that was run to decide between the candidate and the reference."""

    label: str
    version: str | None


class Conclusion(Enum):
    """The kinds of finding that become the summary of a diagnosis and set its verdict."""

    NOT_STARTED = auto()
    NO_WORKER = auto()
    NO_PROGRESS = auto()
    NO_FAILING_SUBGRAPH = auto()
    NO_EXPLAINING_SUBGRAPH = auto()
    SMALLEST_SUBGRAPH = auto()
    ENGINE_FAILS = auto()
    ENGINE_FAILS_WITHOUT_NODES = auto()
    ENGINES_DIFFER = auto()
    NONDETERMINISTIC = auto()
    ROUNDING_ACCUMULATES = auto()
    NODES_CHECKED = auto()

    SOURCE_MODEL_FAILS = auto()
    EXPORT_DIFFERS = auto()
    EXPORT_DIVERGES = auto()
    EXPORT_DRIFTS = auto()

    FILES_DIFFER = auto()
    FILES_DIVERGE = auto()
    FILES_DRIFT = auto()
    FILE_NODES_CHECKED = auto()
    LAYERS_RANKED = auto()
    PASSES_WITH_FLOAT_LAYERS = auto()
    FAILS_WITH_ALL_FLOAT_LAYERS = auto()


class ModelDefect(Enum):
    """The kinds of conclusion that have the verdict `model`."""

    WRONG_DECLARED_SHAPE = auto()
    CHECKER_ERROR = auto()
    PRIVATE_OPERATOR = auto()
    UNSUPPORTED_SIZES = auto()
    TRAINING_MODE = auto()


class StopReason(Enum):
    """The reasons for which a search ends before it finds a cause."""

    NO_OTHER_RUNTIME = auto()
    NO_INTERMEDIATE_TENSORS = auto()
    OUT_OF_MEMORY = auto()
    FAULT_OUTSIDE_ENGINE = auto()
    TIMEOUT_NOT_REPRODUCED = auto()
    MISMATCH_NOT_REPRODUCED = auto()
    FAILS_ON_REFERENCE = auto()
    GOLDEN_UNCONFIRMED = auto()
    SEARCH_ERROR = auto()
    INTERNAL_ERROR = auto()


class Evidence(Enum):
    """The kinds of finding that support or qualify a conclusion."""

    # The inputs and the reduced graph
    ONES_AS_INPUTS = auto()
    STEP_EXAMINED = auto()
    MISSING_CARRIED_OUTPUT = auto()
    MINIMAL = auto()
    FAILS_WITHOUT_NODES = auto()
    NEEDS_SYMBOLIC_SHAPES = auto()
    INSIDE_BRANCH = auto()
    STAYS_IN_BRANCH = auto()
    REDUCED_DIFFERENCE = auto()
    REACHES_OUTPUTS = auto()
    HARMLESS_DIFFERENCE = auto()
    SIMILAR_FAILURES = auto()
    MORE_CAUSES = auto()
    UNEXPLAINED_OUTPUTS = auto()
    NODES_CHECKED_IN_ISOLATION = auto()

    # Nondeterminism and rounding
    INTERMITTENT_FAILURE = auto()
    RUNS_DIFFER = auto()
    RANDOM_VALUES_DIFFER = auto()
    ROUNDING_EXPLAINS = auto()
    NEAR_ROUNDING = auto()
    NOISE_MEASURED = auto()
    LONG_SUM = auto()
    ONE_QUANTIZATION_STEP = auto()
    FUSED_QUANTIZATION_STEP = auto()

    # Blame
    UNDEFINED_CAST = auto()
    AGREES_IN_FULL_PRECISION = auto()
    ORACLE_FAILS = auto()
    ORACLE_BETWEEN_ENGINES = auto()
    ORACLE_FAR_FROM_BOTH = auto()
    ORACLE_AGREES = auto()
    ORACLE_WITHIN_ONE_STEP = auto()
    ORACLE_MUCH_CLOSER = auto()
    IGNORES_ATTRIBUTES = auto()
    CONTRADICTS_ITSELF = auto()
    RUNS_ON_ORACLES = auto()
    FAILS_ON_ORACLES = auto()
    BLAME_UNDECIDED = auto()

    # Workarounds and the reproducer
    NO_WORKAROUND = auto()
    PARTIAL_WORKAROUND = auto()
    POSSIBLE_CUT = auto()
    REPRODUCED = auto()
    NOT_REPRODUCED = auto()
    REPRODUCER_UNWRITABLE = auto()

    # Searches that ended early
    NO_TIME_TO_MINIMIZE = auto()
    NO_TIME_TO_SEARCH_AGAIN = auto()
    NO_TIME_FOR_WORKAROUNDS = auto()
    SEARCH_INCOMPLETE = auto()
    OUT_OF_TIME = auto()
    WORKER_DIED = auto()
    SEARCH_STOPPED = auto()
    TRACEBACK = auto()

    # An export and its source model
    EXPORT_FAILS_ON_BASELINE = auto()
    SOURCE_MODEL_RUNS = auto()
    CHECKPOINT_DIFFERS = auto()
    EARLIER_CHECKPOINTS_AGREE = auto()
    UNCALLED_SUBMODULE = auto()
    NO_NODE_SCOPES = auto()
    NO_NODES_FOR_SUBMODULE = auto()
    INSPECT_SUBMODULE = auto()

    # Two files
    FILES_FAIL_ON_BASELINE = auto()
    FILES_RAN_ON_BASELINE = auto()
    ENGINE_ALSO_DEVIATES = auto()
    LAYER_ERRORS = auto()
    FLOAT_LAYER_DIFFERS = auto()
    EXCLUSION_TESTED = auto()
    EXCLUSION_NOT_MINIMAL = auto()
    EXCLUSION_HAS_UNNAMED_NODES = auto()
    EXCLUSION_ARGUMENT = auto()
    CORRESPONDING_NODES = auto()
    LAYER_OUTPUT_DIFFERS = auto()
    LAYER_FAILS_OUTPUTS = auto()
    OTHER_LAYER_DIFFERS = auto()
    TENSORS_MATCHED = auto()


class NodeProblem(Enum):
    """The reasons for which a node check does not have the state `right`."""

    RANDOM_OUTPUTS = auto()
    NOT_STREAMING = auto()
    EMPTY_OUTPUTS = auto()
    UNKNOWN_INPUT = auto()
    UNKNOWN_OUTPUT = auto()
    NO_CORRESPONDING_NODE = auto()
    FAILED = auto()


type FindingKind = Conclusion | ModelDefect | StopReason | Evidence | NodeProblem


class Finding[Kind: FindingKind]:
    """One result of a search: its kind, and the values that the message for that kind takes as parameters.

    In a conclusion or a model defect, the value `nodes` also becomes `Diagnosis.nodes`.
    """

    def __init__(self, kind: Kind, **values: Any) -> None:
        self.kind: Final = kind
        self.values: Final = values

    @property
    def nodes(self) -> Sequence[NamedNode]:
        nodes: Sequence[NamedNode] = self.values.get("nodes", ())
        return nodes

    def with_nodes(self, nodes: Sequence[NamedNode]) -> Finding[Kind]:
        return Finding(self.kind, **self.values | {"nodes": nodes})


class Blame(NamedTuple):
    engine: str | None
    """The label of the engine that is wrong, or None if that is undecided."""
    evidence: list[Finding[Evidence]]


def get_verdict(conclusion: Finding[Conclusion] | Finding[ModelDefect]) -> Verdict:
    match conclusion.kind:
        case ModelDefect():
            return "model"
        case Conclusion.ENGINE_FAILS | Conclusion.ENGINES_DIFFER:
            return "node" if len(conclusion.nodes) == 1 else "interaction"
        case Conclusion.NONDETERMINISTIC:
            return "nondeterministic"
        case Conclusion.ROUNDING_ACCUMULATES | Conclusion.FILES_DRIFT:
            return "rounding"
        case Conclusion.NODES_CHECKED if conclusion.nodes and not conclusion.values["cumulative"]:
            return "node"
        case Conclusion.FILE_NODES_CHECKED if conclusion.nodes:
            return "files"
        case (
            Conclusion.EXPORT_DIFFERS
            | Conclusion.EXPORT_DIVERGES
            | Conclusion.FILES_DIFFER
            | Conclusion.FILES_DIVERGE
            | Conclusion.LAYERS_RANKED
            | Conclusion.PASSES_WITH_FLOAT_LAYERS
            | Conclusion.FAILS_WITH_ALL_FLOAT_LAYERS
        ):
            return "files"
    return "unknown"
