"""The C that turns a network's units into the packed action."""

import numpy as np

from elevon.exporters.c_text import array
from elevon.policy.spec import PolicySpec
from elevon.spaces.actions import ActionBounds, Choices

_ACT = """\
    for (size_t i = 0; i < {count}; i++) {{
        float value = action_centre[i] + action_half_range[i] * {unit};
        value = value > action_low[i] ? value : action_low[i];
        value = value < action_high[i] ? value : action_high[i];
        action[i] = {rounded};
    }}"""

_DECODE = """\
/* A choice is the place of its highest score, and one score decides between two. A Box's value has no options. */
static float decode(const float *unit, size_t options) {
    size_t best = 0;
    if (options == 0) return unit[0];
    if (options <= 2) return unit[0] > 0.0f ? 1.0f : 0.0f;
    for (size_t i = 1; i < options; i++) {
        if (unit[i] > unit[best]) best = i;
    }
    return (float)best;
}
"""


def write_action(spec: PolicySpec, output: int) -> tuple[list[str], str]:
    """Definitions, and the loop that fills `action` from the units at `output` in the scratch memory."""
    bounds = spec.bounds
    chosen, whole = bounds.chosen, bounds.packing.whole.ravel()
    low, high = _inner_bounds(bounds)
    centre, half_range = np.where(chosen, low, bounds.centre), np.where(chosen, 1, bounds.half_range)
    roles = {"centre": centre, "half_range": half_range, "low": low, "high": high}
    definitions = [array(f"action_{role}", values) for role, values in roles.items()]
    safe = spec.safe_values
    is_within = (bounds.low <= safe) & (safe <= bounds.high)
    definitions.append(array("safe_action", np.where(is_within, safe.clip(low, high), safe)))
    unit = f"s->scratch[{output} + i]"
    rounded = "rintf(value)" if whole.all() else "value"
    if chosen.any():
        firsts = [
            part.units.start + (part.map.firsts if isinstance(part.map, Choices) else np.arange(part.map.size))
            for part in bounds.parts
        ]
        options = np.where(chosen, bounds.high - bounds.low + 1, 0).astype(np.int64)
        definitions += [array("action_first", np.concatenate(firsts), "size_t")]
        definitions += [array("action_options", options, "size_t"), _DECODE]
        unit = f"decode(s->scratch + {output} + action_first[i], action_options[i])"
    if (whole & ~chosen).any() and not whole.all():
        definitions.append(array("action_whole", whole.astype(int), "uint8_t"))
        rounded = "action_whole[i] ? rintf(value) : value"
    return definitions, _ACT.format(count=low.size, unit=unit, rounded=rounded)


def _inner_bounds(bounds: ActionBounds) -> tuple[np.ndarray, np.ndarray]:
    """The bounds as floats, rounded inward wherever a float lies between them."""
    low, high = bounds.low.astype(np.float32), bounds.high.astype(np.float32)
    inner_low = np.where(low < bounds.low, np.nextafter(low, np.float32(np.inf)), low)
    inner_high = np.where(high > bounds.high, np.nextafter(high, np.float32(-np.inf)), high)
    fits = inner_low <= inner_high
    return np.where(fits, inner_low, low), np.where(fits, inner_high, high)
