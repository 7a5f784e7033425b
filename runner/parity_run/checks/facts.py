"""`facts`: checks the types and shapes that an engine infers, and its operator counts."""

from collections.abc import Iterator

from parity_run.checks.core.single_engine import SingleEngineCheck
from parity_run.errors import did_you_mean
from parity_run.evaluate.output_rules import fits
from parity_run.graph.signature import Port
from parity_run.tensors import Array, Tensors, dtype_name


class FactsCheck(SingleEngineCheck):
    def problems(self, outputs: Tensors) -> Iterator[str]:
        if not self.run.step:
            self._inferred = self.run.get_session(self.label).facts()
            yield from self._wrong_counts()
        for name, got in outputs.items():
            inferred = self._inferred.get(name, Port(name))._replace(name=name)
            if not self._agrees(inferred, got):
                real = Port(name, dtype_name(got), got.shape)
                yield f"{self.label} infers {inferred}, and returns {real}"

    def _agrees(self, inferred: Port, got: Array) -> bool:
        if inferred.dtype not in ("undefined", dtype_name(got)):
            return False
        if inferred.shape is None or self.engine.pulse:  # whose facts are of one pulse
            return True
        # A name counts only where an input has it: the engine may use it for some other size.
        ports, shapes = self.open_job.signature.inputs, self.run.get_inputs(self.label)
        named: dict[object, set[int]] = {}
        for port in ports:
            for dim, size in zip(port.shape or (), shapes[port.name].shape, strict=False):
                named.setdefault(dim, set()).add(size)
        settled = {
            dim: min(sizes) for dim, sizes in named.items() if isinstance(dim, str) and len(sizes) == 1
        }
        return fits(got.shape, [settled.get(dim) if isinstance(dim, str) else dim for dim in inferred.shape])

    def _wrong_counts(self) -> Iterator[str]:
        expected = self.engine.ops or {}
        counts = self.run.get_session(self.label).operators() if expected else {}
        for operator, count in expected.items():
            if counts.get(operator, 0) != count:
                has = ", ".join(f"{name}: {number}" for name, number in sorted(counts.items()))
                found = f"{self.label} runs {counts.get(operator, 0)} {operator}"
                yield f"ops: {found}, not {count}. It has {{{has}}}"
            elif operator not in counts and (hint := did_you_mean(operator, counts, 0.8)):
                self.notes.append(f'ops: {self.label} has no operator "{operator}", as the suite says.{hint}')

    def passed(self) -> str:
        counted = ", and the operator counts hold" if self.engine.ops else ""
        return f"what {self.label} infers agrees with what it returns{counted}"
