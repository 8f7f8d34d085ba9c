"""Every number between a photo's measures and its answer that is set by hand, with its source.

Spreads are standard deviations of log(PM2.5 + 5). A number marked "From the cameras" was chosen on
the four real cameras; `benchmarks/assumptions.py` repeats that with each left out in turn.
"""

from visionair_model.aqi import SCALES, band_start_pm25

CLEAN_AIR_PM25 = 5.0
"""Air alone scatters about 12/Mm (Pitchford et al. 2007), as does this much PM2.5 at 2.5 m²/g."""

# What is known of the air before any photo.
ANY_AIR_PM25 = 10.0
"""The median of air at a place of which nothing is known. From the cameras."""
ANY_AIR_SPREAD = 0.9
"""Its spread, as the scale of Student's t. From the cameras."""
TAIL_DEGREES = 3
"""Of every Student's t: the heaviest tails that still have a variance."""
PLACE_SPREAD = 0.55
"""Of one place's hours about their level. Milan's station has 0.57, and Vancouver's 0.35."""
DAYS_OF_ONE_WEATHER = 7
"""Days within a week share their air: in Vancouver the correlation is still 0.46 after two days."""
MOST_WEEKS = 4
"""A calm year makes an episode no less likely than a calm month does. From the cameras."""

# How far each kind of evidence may be off.
READING_SPREAD = 0.15
"""Of a sound sensor. US EPA's target for sensors allows an error of 30%, here two spreads."""
MODELLED_SPREAD = 0.4
"""Of a usual level that a model gave. Boylan and Russell (2006) set such models a goal of 50%."""
FAR_SCENERY_CHANCE = 0.3
"""That the haze in a single photo is only far scenery in cleaner air. From the cameras."""
FALSE_HAZE_REACH = 4.0
"""To explain this much haze away takes the chance of false haze twice over. From the cameras."""
GAIN_SPREAD = 0.15
"""Of a view's gain about what its look says, as a share of that. From the cameras."""

# A past reading.
PAST_FADES_IN_H = 24.0
"""At Beijing's stations, the correlation of log PM2.5 over a day is 0.35, or about 1/e."""
PAST_FADES_IN_KM = 40.0
"""An episode covers a city, and this is about the width of one."""
UNSTATED_FADING = 0.25
"""A reading without its age, or its distance, counts as 6 h old, or 10 km away."""

# What a view can see.
LEAST_DEPTH_PER_PM25 = 0.0005
"""What 1 µg/m³ adds to scenery that shows no air: 100 m at 5 m²/g, as smoke has in blue light."""
HIDING_POWER = 0.5
"""The detection limit grows with this power of the haze put down to water. From the cameras."""
DETECTION_NOISES = 3.0
"""A detection limit is so many times the noise of a blank, over the gain (IUPAC)."""
HAZARDOUS_PM25 = band_start_pm25(SCALES["us"].categories.index("Hazardous"), "us")
"""A view that could miss such air is blind, and air beyond it is rare anywhere."""
SATURATED_VEIL = 0.85
"""Beyond this share of the sky's light, the scenery's own light is no more than a lens's flare."""
EPISODE_TIMES = 2.0
"""So many times the usual haze is an episode, or hides a view: 7 deciviews, plain to any eye."""
