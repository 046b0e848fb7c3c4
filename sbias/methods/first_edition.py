"""What `tuning.edition=1` runs, so that the first release's workdirs keep their meaning."""

import dataclasses
from collections.abc import Sequence

import jax

from sbias.methods.divdis import DivDis
from sbias.methods.irm import Irm
from sbias.methods.needs import Method
from sbias.methods.shared.last_layer import LastLayer
from sbias.methods.shared.refit import balancing_weights, fit_readout
from sbias.methods.tunable import Tunable
from sbias.methods.tuning.knobs import Knobs
from sbias.methods.tuning.trials import Setting, grid, joined
from sbias.methods.vrex import VRex
from sbias.training.classifier import Batch, Variables
from sbias.training.learner import Inputs


class L2Dfr(LastLayer):
    """One L2 fit to half of the validation set, in which every group weighs the same."""

    def refit(self, variables: Variables, inputs: Inputs[Knobs]) -> Variables:
        data, examples = inputs.data, inputs.knobs.unbiased
        weights = balancing_weights(data.group(examples), data.num_groups)
        features = self.features(variables, inputs, examples)
        return fit_readout(features, examples.label, weights, data.num_classes, inputs.knobs["l2"])


class SummedDivDis(DivDis):
    """Sums over the two heads, where the authors take means."""

    def loss(
        self, variables: Variables, batch: Batch, inputs: Inputs[Knobs]
    ) -> tuple[jax.Array, Variables]:
        knobs = Knobs(inputs.knobs, weight=inputs.knobs["weight"] / 2)
        loss, updated = super().loss(variables, batch, inputs._replace(knobs=knobs))
        return 2 * loss, updated


def _by_environment_alone(self: object, inputs: Inputs[Knobs]) -> jax.Array:
    environments = inputs.knobs.environments
    return balancing_weights(environments(inputs.data.train), environments.count)


class UnevenIrm(Irm):
    chances = _by_environment_alone


class UnevenVRex(VRex):
    chances = _by_environment_alone


_LEARNERS: dict[str, type[Tunable]] = {
    "dfr": L2Dfr,
    "divdis": SummedDivDis,
    "irm": UnevenIrm,
    "vrex": UnevenVRex,
}
_SETTINGS = {
    "jtt": grid(upweight=(100, 20, 5), first_epochs=(1,)),
    "dfr": grid(l2=(0.01, 1, 1e-4)),
    "spectral_decoupling": grid(weight=(0.1, 1, 0.01)),
    "divdis": grid(weight=(10, 1, 100), prior_weight=(10,)),
    "evolution": grid(rate_factor=(1e-3, 1e-5, 0.1)),
}


def released(method: Method) -> Method:
    """The first edition of a built-in method."""
    learner = _LEARNERS.get(method.name, method.learner)
    settings = _SETTINGS.get(method.name, method.settings)
    return dataclasses.replace(method, learner=learner, settings=settings)


def trials(own: Sequence[Setting], rate_factors: Sequence[float], count: int) -> list[Setting]:
    """All of a method's own settings, and then those again at each other learning rate."""
    return [joined(each, {"rate_factor": f}) for f in rate_factors for each in own][:count]
