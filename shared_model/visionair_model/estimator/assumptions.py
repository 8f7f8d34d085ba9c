"""Every number between a photo's measures and its answer that is set by hand, with its source.

Spreads are standard deviations of log(PM2.5 + 5). A number marked "From the cameras" was chosen on
the four real cameras; `benchmarks/assumptions.py` repeats that with each left out in turn.
"""

from visionair_model.aqi import SCALES, band_start_pm25

CLEAN_AIR_PM25 = 5.0
"""Pure air scatters about 12/Mm (Pitchford et al. 2007), as this much PM2.5 does at 2.5 m²/g."""

# The prior: what is known of the air before any photo.
ANY_AIR_PM25 = 10.0
"""The prior's median at a place of which nothing is known. From the cameras."""
ANY_AIR_SPREAD = 0.9
"""The scale of that prior, which is a Student's t. From the cameras."""
TAIL_DEGREES = 3
"""Every Student's t has these degrees of freedom, the fewest that give it a variance."""
PLACE_SPREAD = 0.55
"""One place's hours spread this much about its level: 0.57 in Milan, and 0.35 in Vancouver."""
DAYS_OF_ONE_WEATHER = 7
"""Days within a week share their air: in Vancouver the correlation is still 0.46 after two days."""
MOST_WEEKS = 4
"""The prior counts at most so many weeks, as a calm year may end in smoke. From the cameras."""

# How far each kind of evidence may be off.
READING_SPREAD = 0.15
"""A sound sensor's noise. US EPA's target allows an error of 30%, taken as two such spreads."""
MODELLED_SPREAD = 0.4
"""The error of a modelled typical level. Boylan and Russell (2006) set models a goal of 50%."""
FAR_SCENERY_CHANCE = 0.3
"""The chance that the haze at an unknown view is only far scenery. From the cameras."""
FALSE_HAZE_REACH = 4.0
"""The likelihood's floor p becomes p^(1 + excess haze / this). From the cameras."""
RIGHT_LEVEL_CHANCE = 0.2
"""The chance that the network's level suits a view. From the cameras, and low, since a year in
another city moves that level by up to 1."""
GAIN_SPREAD = 0.15
"""The prior spread of a view's gain, as a share of the network's. From the cameras."""

# A past reading.
PAST_FADES_IN_H = 24.0
"""At Beijing's stations, the correlation of log PM2.5 over a day is 0.35, or about 1/e."""
PAST_FADES_IN_KM = 40.0
"""An episode covers a city, and this is about the width of one."""
UNSTATED_DECAY_LENGTHS = 0.25
"""A reading without its age, or its distance, counts as 6 h old, or 10 km away."""

# What a view can see.
LEAST_DEPTH_PER_PM25 = 0.0005
"""The optical depth that 1 µg/m³ adds to near scenery: 100 m at 5 m²/g, as for smoke in blue."""
DETECTION_NOISES = 3.0
"""A detection limit is so many times the noise of a blank, over the sensitivity (IUPAC)."""
HAZARDOUS_PM25 = band_start_pm25(SCALES["us"].categories.index("Hazardous"), "us")
"""A view that could miss such air is blind, and air beyond it is rare anywhere."""
SATURATED_VEIL = 0.85
"""Beyond this share of the sky's light, the scenery's own light is no more than a lens's flare."""
EPISODE_TIMES = 2.0
"""So many times the usual haze is an episode, or hides a view: 7 deciviews, plain to any eye."""
