"""The winner's place under the device's datasheet peaks."""

from dataclasses import asdict
from typing import Any

from tuner.records.peaks import DATASHEETS
from tuner.run.results import StudyResult


def roofline(study: StudyResult) -> dict[str, Any]:
    """The data of the roofline chart: always a `note`, and the peaks and points where all are known."""
    about = study.attributes
    best = study.best
    flops = about["flops"]
    moved = about["bytes"]
    device = about["device"]["name"]
    if not best:
        return {"note": "No roofline: no configuration is valid."}
    if not (flops and moved):
        missing = " and ".join(key for key in ("flops", "bytes") if not about[key])
        return {"note": f"No roofline: the study has no count of {missing}, which a kernel's spec gives."}
    intensity = flops / moved
    tflops = flops / best.time_ms / 1e9
    place = f"The winner reaches {tflops:,.4g} TFLOP/s at {intensity:,.3g} FLOP/byte"
    peaks = DATASHEETS.get(device)
    if not peaks:
        return {"note": f"No roofline: the datasheet peaks of {device} are not known. {place}."}

    memory = peaks.gb_per_s * intensity / 1e3
    tensor_share = tflops / min(peaks.fp16_tensor_tflops, memory)
    fp32_share = tflops / min(peaks.fp32_tflops, memory)
    if tensor_share == fp32_share:
        share = f"{fp32_share:.0%} of the memory roof"
    else:
        of_fp32 = f"{fp32_share:.0%} of" if fp32_share <= 1 else "above"
        share = f"{tensor_share:.0%} of the FP16 tensor roof and {of_fp32} the FP32 roof"
    note = (
        f"{place}: {share}. "
        f"The roofs are datasheet values of the {device}, not measured; "
        "which one applies depends on the kernel's data type."
    )
    if tflops > memory:
        note += " Data that stays in the L2 cache can lift a kernel above the memory roof."
    times = {"winner": best.time_ms, "default": best.default_ms, "baseline": best.baseline_ms}
    return {
        "note": note,
        "peaks": asdict(peaks),
        "intensity": intensity,
        "tflops": {name: flops / time_ms / 1e9 for name, time_ms in times.items() if time_ms},
    }
