"""A built-in kernel as an earlier release had it, so that what was tuned then still exports and verifies."""

import logging
from collections.abc import Mapping, Sequence

from tuner.backends.registry import load_kernel
from tuner.problem.spec.kernel import Kernel
from tuner.system import shipped

log = logging.getLogger(__name__)


def as_measured(kernel: Kernel, fingerprints: Sequence[Mapping[str, str]]) -> Kernel:
    """`kernel` itself, unless only an earlier version of it has one of these fingerprints."""

    def was_measured(version: Kernel) -> bool:
        identity = version.identity().items()
        return any(identity <= fingerprint.items() for fingerprint in fingerprints)

    if not fingerprints or kernel.origin not in shipped.built_in_kernels() or was_measured(kernel):
        return kernel
    for release, spec in shipped.earlier_specs(kernel.origin):
        if was_measured(earlier := load_kernel(spec)):
            log.warning("using %s as release %s had it; tune again to get today's", kernel.origin, release)
            return earlier
    return kernel
