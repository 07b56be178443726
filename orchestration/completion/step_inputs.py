"""Gives a step that is about to start the values of its `{param: …}` and `{result: …}`."""

import json
from typing import Any

from executors import companies, secrets
from executors.errors import Refused, phrase
from orchestration.completion import step_graph, steps
from orchestration.models import Execution
from orchestration.running import results
from orchestration.running.run import Run
from triggers import references
from triggers.references import Input
from triggers.specs import folded
from triggers.specs.text import is_storable


def filled_in(run: Run) -> dict[str, Any]:
    """The fields of `Run` that change. Raises Refused."""
    inputs, options = _Inputs(run), run.options
    for key in options.keys() & {"env", "headers"}:
        options[key] = references.filled(options[key], inputs.value_of, text=True)
        _check_text(options[key])
    for key in options.keys() & {"args", "body"}:
        options[key] = references.with_inputs(options[key], inputs.value_of)
    params = references.filled(run.params, inputs.value_of, text=False)
    return {
        "options_json": json.dumps(options),
        "job_params_json": json.dumps(params),
        "masked": tuple(inputs.secrets),
    }


def _check_text(values: dict[str, Any]) -> None:
    for name, value in values.items():
        if isinstance(value, str) and not is_storable(value):
            raise Refused(phrase("the value for {name} holds a NUL or a broken character.", name=name))


class _Inputs:
    def __init__(self, run: Run) -> None:
        self._company, self._parent_id = run.company, run.parent_id or 0
        self._graph = Execution.objects.values_list("graph", flat=True).get(pk=self._parent_id) or {}
        self._results: dict[str, Any] = {}
        # Those that the values may hold.
        self.secrets: set[str] = set()

    def value_of(self, wanted: Input) -> Any:
        if wanted.source == "param":
            return self._param(wanted.name)
        if (step := folded(wanted.step)) not in self._results:
            self._results[step] = self._result_of(step)
        try:
            return results.member(self._results[step], wanted.keys)
        except ValueError as error:
            raise Refused(
                phrase(
                    "it needs the result of the step {step}, but {error}.", step=wanted.step, error=str(error)
                )
            ) from None

    def _param(self, name: str) -> Any:
        if name not in self._graph["params"]:  # The job was edited just as the run began.
            raise Refused(phrase("the run has no parameter {name!r}.", name=name))
        own = {name: self._graph["params"][name]}
        names = references.secret_names(own)
        revealed = secrets.reveal_all(companies.resolve(self._company), names) if names else {}
        self.secrets.update(revealed.values())
        return references.resolved(own, revealed)[name]

    def _result_of(self, step: str) -> Any:
        node = next(node for node in self._graph["steps"] if folded(node["name"]) == step)
        succeeded = step_graph.successes([node], steps.last_attempts([self._parent_id])[self._parent_id])
        row = (
            Execution.objects.filter(pk=succeeded.get(node["name"], 0))
            .only("result", "sealed_result")
            .first()
        )
        if row is None:
            raise Refused(
                phrase("it needs the result of the step {step}, which did not succeed.", step=node["name"])
            )
        if not row.sealed_result:
            return json.loads(row.result or "null")
        sealed = json.loads(
            secrets.decrypt(row.sealed_result, phrase("in the result of {step}", step=node["name"]))
        )
        self.secrets.update(sealed["secrets"])
        return json.loads(sealed["result"])
