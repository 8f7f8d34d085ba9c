"""Photos that get no number: why, and how to retake them.

Each rule states something that is true of the open air by day. `benchmarks/README.md` gives how
often they are right.
"""

from dataclasses import dataclass

from visionair_client.features.frame import Frame
from visionair_client.features.quality_checks import QualityChecks
from visionair_data.sun import DAYLIGHT_ELEVATION_DEG, sun_elevation_deg
from visionair_model.arrays import Mask
from visionair_model.conditions import Conditions

MIN_LONG_SIDE_PX = 160
MIN_SHORT_SIDE_PX = 48
# Heavy overcast meters about 12 and a sunset about 10; a bright office 7 or 8; a lit street 3.
_DIMMEST_DAYLIGHT_EV100 = 8.0
_DIMMEST_ROOM_EV100 = 4.0
# Of `sky_warmth`: bluer than the first, a sky is clear; warmer than the second, it is dusty.
_BLUE_SKY, _WARM_SKY = -0.3, 0.2
# A low sun glints from nearly as many windows.
_LAMPS_AT_DUSK = 30
# Where no sun reaches the ground, nothing glints.
_LAMPS_IN_SHADE = 3
# Straightening a photo leaves less.
_MOST_BARS = 0.2


@dataclass(frozen=True)
class Refusal:
    kind: str
    """A short name for counting, such as `night` or `no_sky`."""
    reason: str
    advice: str

    def __str__(self) -> str:
        return f"{self.reason}. {self.advice}"


_BY_DAY = "Retake it in full daylight"
_AUTOMATIC = "Retake it in daylight, with automatic exposure"
_AIM = "Aim at something far away, with open sky in the top third of the frame"

WHERE_TO_AIM = "Aim at dark hills, woods or buildings a kilometre or more away, under open sky"

NO_DISTANCE = Refusal(
    "no_distance",
    "Nothing in view is far or dark enough to show the air, unless thick haze hides it",
    WHERE_TO_AIM,
)
VIEW_OBSCURED = Refusal(
    "obscured",
    "The camera cannot see the air: rain, fog, a wet lens or very thick smoke hides this view",
    "Go by official readings, and retake it when the view shows again",
)
_NIGHT = Refusal("night", "It looks like night or dusk", _BY_DAY)
_OUTSHONE = Refusal(
    "night",
    "The sun in the frame outshines the sky, or it is night and the clock is wrong",
    "Retake it with the sun out of the frame",
)
_TOO_DARK = Refusal("exposure", "The photo is too dark", _AUTOMATIC)
_TOO_BRIGHT = Refusal("exposure", "The photo is overexposed, which looks like haze", _AUTOMATIC)
_BLANK = Refusal(
    "blank",
    "The frame shows nothing to measure",
    "Uncover the lens and aim at the horizon; in very thick smog, include nearer buildings",
)
_CARD = Refusal(
    "card",
    "It shows text or a symbol on a plain background, as a camera that is offline does",
    "Check the camera",
)
_BARS = Refusal(
    "bars",
    "The photo has wide black bars, as a screenshot does",
    "Use the original, or crop them off",
)
_BLURRED = Refusal(
    "blurred", "The photo is blurred", "Wipe the lens, focus on the horizon and hold still"
)
_NO_COLOUR = Refusal(
    "no_colour", "The photo is black and white", "Use the colour original, without filters"
)
_INDOORS = Refusal(
    "indoors", "It looks like a room, not the open air", "Go outside and photograph the horizon"
)
_TOO_DIM = Refusal(
    "indoors",
    "The camera metered too little light for daylight, as it does indoors or at dusk",
    "Go outside by day and photograph the horizon",
)
_CLOSE_UP = Refusal("close_up", "It looks like a close-up, with no distant view", _AIM)
_NO_SKY = Refusal("no_sky", "Too little open sky is in view", _AIM)
_NO_HORIZON = Refusal(
    "no_horizon",
    "No horizon can be made out under the sky",
    "Tilt the camera down until buildings, trees or hills fill the lower half",
)


def refusal(
    frame: Frame,
    sky: Mask,
    conditions: Conditions,
    ev100: float | None = None,
    *,
    known_view: bool = False,
) -> Refusal | None:
    """Return why haze cannot be read from this photo, or None if it can.

    `ev100` is the light that the camera metered, if it recorded that. With `known_view` the scene
    has been recognised, so only its light, focus and colour are judged.
    """
    if night := night_by_the_clock(conditions):
        return night

    checks = QualityChecks(frame, frame.fitted(sky))
    packaging = _too_small(frame) or (_BARS if checks.bar_share > _MOST_BARS else None)
    if not packaging and _is_card(checks):
        return _CARD
    dim = ev100 is not None and ev100 < _DIMMEST_DAYLIGHT_EV100
    sun_is_up = None not in (conditions.taken_at, conditions.lat, conditions.lon)
    by_day = sun_is_up or (ev100 is not None and not dim)
    lamplit = _OUTSHONE if sun_is_up else _NIGHT
    if known_view:
        night = lamplit if (dim and not by_day) or _is_lamplit(checks, by_day) else None
        bad_light = night or _bad_exposure(checks) or _twilight(checks, by_day)
        fault = bad_light or _blur(checks) or _no_colour(checks)
        # A thumbnail looks blurred, and bars look dark.
        return fault and (packaging or fault)

    if packaging:
        return packaging
    if _is_blank(checks):
        return _TOO_DARK if checks.sky_level < 50 else _BLANK
    if ev100 is not None and dim:
        return _NIGHT if ev100 < _DIMMEST_ROOM_EV100 and not by_day else _TOO_DIM
    if _is_lamplit(checks, by_day):
        # Under a roof or a tree, what outshines the top of the frame may as well be daylight.
        open_above = checks.top_cover > 0.6 or checks.top_is_black
        return lamplit if open_above else _NO_SKY
    return (
        _bad_exposure(checks)
        or _bad_framing(checks)
        or _twilight(checks, by_day)
        or _blur(checks)
        or _no_colour(checks)
        or _not_outdoors(checks)
        or _too_near(checks)
    )


def night_by_the_clock(conditions: Conditions) -> Refusal | None:
    when, lat, lon = conditions.taken_at, conditions.lat, conditions.lon
    if when is None or lat is None or lon is None:
        return None
    if (sun_deg := sun_elevation_deg(when, lat, lon)) >= DAYLIGHT_ELEVATION_DEG:
        return None
    state = "below the horizon" if sun_deg < 0 else "too low"
    return Refusal(
        "night",
        f"The sun was {state} at {when.isoformat(' ', 'minutes')}",
        f"{_BY_DAY}, or correct the time and place",
    )


def _too_small(frame: Frame) -> Refusal | None:
    height, width = frame.original.shape[:2]
    if max(height, width) >= MIN_LONG_SIDE_PX and min(height, width) >= MIN_SHORT_SIDE_PX:
        return None
    return Refusal(
        "too_small",
        f"At {width}×{height} pixels the photo is too small or too narrow",
        "Use the original, not a thumbnail or a strip",
    )


def _is_card(checks: QualityChecks) -> bool:
    """Detect hard edges on one flat colour, which no sensor's noise and no sky would leave."""
    return checks.plain_share > 0.8 and checks.strongest_slope > 10


def _is_blank(checks: QualityChecks) -> bool:
    """Detect a frame with no edge and no horizon. Smog leaves faint edges, but still a skyline."""
    is_blue = checks.sky_warmth < _BLUE_SKY
    return checks.strongest_slope < 3 and checks.horizon_width < 0.35 and not is_blue


def _is_lamplit(checks: QualityChecks, by_day: bool) -> bool:
    """Detect many small spots that outshine the sky. Sunlit walls can too, but they are broad.

    Where the clock or the light meter says day, it takes more to overrule them.
    """
    # In twilight the sky is still bright, and lamps are too few to move a quantile.
    if not by_day and checks.lamps >= _LAMPS_AT_DUSK:
        return True
    highlights = checks.ground_over_sky(0.995)
    if highlights < (2.5 if by_day else 1.25):
        return False
    peakedness = highlights / checks.ground_over_sky(0.8)
    if peakedness > 3.8:
        return checks.bright_spots >= (4 if highlights > 2.5 else 20)
    # A long exposure clips the lamps and flattens their peaks, but not their number.
    return peakedness > 2.5 and highlights > 1.6 and checks.bright_spots >= 70


def _twilight(checks: QualityChecks, by_day: bool) -> Refusal | None:
    """Refuse a photo whose ground is unlit, if the sky's colour or a few lamps show a low sun.

    Along a low sun's path, ozone absorbs green and orange light. That leaves even clouds blue
    (Hulburt 1953), or purple where reddened light joins in. Smoke and dust absorb blue instead.
    These signs are too weak to overrule a clock or a light meter that says day.
    """
    if by_day or checks.ground_over_sky(0.97) > 1 / 3:
        return None
    if checks.sky_purple > 0.25:
        return _NIGHT
    bluest, warmest = checks.sky_warmth_range
    # Daylight leaves highlights white or warm. Any bluer than the sky are blue things, like sea.
    if not bluest < checks.highlight_warmth < _BLUE_SKY:
        return None
    # By day, even a clear sky pales towards the horizon.
    is_blue_hour = warmest < -0.9
    has_afterglow = warmest > -0.1 and bluest < -1.5
    is_dusk = is_blue_hour or has_afterglow or checks.faint_lamps >= _LAMPS_IN_SHADE
    return _NIGHT if is_dusk else None


def _bad_exposure(checks: QualityChecks) -> Refusal | None:
    if max(checks.sky_level, checks.ground_level(0.9)) < 70:
        return _TOO_DARK
    if checks.ground_level(0.5) > 170 and checks.sky_is_burnt_out:
        return _TOO_BRIGHT
    return None


def _blur(checks: QualityChecks) -> Refusal | None:
    return _BLURRED if checks.sharpness < 0.22 else None


def _no_colour(checks: QualityChecks) -> Refusal | None:
    return _NO_COLOUR if checks.colourfulness < 0.05 and not _is_blank(checks) else None


def _bad_framing(checks: QualityChecks) -> Refusal | None:
    if checks.sky_share < 0.08 or checks.top_cover < 0.35:
        return _NO_SKY
    if checks.horizon_width < 0.35 or checks.sky_share > 0.94:
        return _NO_HORIZON
    # Looking down through haze, the far ground is pale and soft, but rougher than cloud.
    # So are clouds near the horizon, but they end in a level line and far outshine the ground.
    is_rough = checks.sky_warmth > _BLUE_SKY and checks.sky_roughness > 0.014
    if checks.sky_share < 0.3 and is_rough and not _has_far_horizon(checks):
        return _NO_SKY
    # Even snow in the sun is under three times as bright as the deepest blue sky.
    if checks.ground_over_sky(0.97) > 3:
        return _NO_SKY
    return None


def _has_far_horizon(checks: QualityChecks) -> bool:
    return checks.level_width > 0.85 and checks.ground_over_sky(0.8) < 0.4


def _not_outdoors(checks: QualityChecks) -> Refusal | None:
    """Refuse a photo in which a wall or a ceiling was taken for sky."""
    if checks.sky_tint > 0.1:
        return _INDOORS
    # A grey sky is the scene's light, while a wall is lit like the plain surfaces in front of it.
    is_outshone = checks.sky_warmth > _BLUE_SKY and checks.ground_over_sky(0.8) > 1.05
    if is_outshone and checks.skyline_detail < 0.4:
        return _INDOORS
    # Dust or smoke thick enough to redden the sky also dims every highlight.
    if checks.sky_warmth > _WARM_SKY and checks.ground_over_sky(0.995) > 1.1:
        return _INDOORS
    return None


def _too_near(checks: QualityChecks) -> Refusal | None:
    # One thing in front of a backdrop.
    if checks.level_width < 0.6 and checks.subject_height > 0.28:
        return _CLOSE_UP
    # Nothing level, and most of the frame blocked.
    if checks.level_width < 0.35 and checks.top_cover < 0.75 and checks.sky_share < 0.35:
        return _CLOSE_UP
    # A tall or jagged outline around plain surfaces, whose shadows have no air in front of them.
    is_tall = checks.sky_share < 0.2 and not _has_far_horizon(checks)
    looms = is_tall or (checks.level_width < 0.5 and checks.sky_warmth > _BLUE_SKY)
    if looms and checks.skyline_detail < 0.15 and checks.ground_over_sky(0.05) < 0.1:
        return _CLOSE_UP
    return None
