"""Every number between a photo's measures and its answer that is set by hand, with its source.

Spreads are standard deviations of log(PM2.5 + 5). "Left out in turn" marks a number that
`benchmarks/assumptions.py` chooses on all real cameras but one, and scores on that one.
"""

CLEAN_AIR_PM25 = 5.0
"""Air without particles scatters as much light as this much PM2.5 (Pitchford et al. 2007)."""

# What is known of the air before any photo.
ANY_AIR_PM25 = 15.0
"""The median of air anywhere: WHO's guideline for a day (2021), which many cities lie about."""
ANY_AIR_SPREAD = 0.9
"""Its spread, as the scale of Student's t. Left out in turn."""
TAIL_DEGREES = 3
"""Of every Student's t: the heaviest tails that still have a variance."""
PLACE_SPREAD = 0.5
"""Of one place's hours about their level. Milan's station has 0.6 and Vancouver's 0.4."""
DAYS_OF_ONE_WEATHER = 7
"""Days within this time share their air, and count as one week's evidence (the synoptic cycle)."""

# How far each kind of evidence may be off.
READING_SPREAD = 0.15
"""Between two sound sensors in one town: US EPA's target allows 30%, here two spreads."""
GUESS_SPREAD = 0.4
"""Of a level that no sensor has confirmed: a model's, a single photo's, or a changed camera's.

Boylan and Russell (2006) set a mean error of 50% as the goal for modelled particles.
"""
FAR_SCENERY_CHANCE = 0.2
"""That the haze in a single photo is only far scenery in cleaner air. Left out in turn."""
FALSE_HAZE_REACH = 4.0
"""To explain this much haze away takes the chance of false haze twice over. Left out in turn."""
GAIN_SPREAD = 0.15
"""Of a view's gain about what its look says, as a share of that. Left out in turn."""

# A past reading.
PAST_FADES_IN_H = 24.0
"""The air at a station forgets itself by e in about a day, in Milan and in Beijing."""
PAST_FADES_IN_KM = 40.0
"""An episode covers a city. Kriging of Beijing's stations finds a range of this order."""
UNSTATED_FADING = 0.25
"""A reading without its age, or its distance, has faded by so much for each: 6 h, or 10 km."""

# What a view can see.
LEAST_DEPTH_PER_PM25 = 0.0005
"""What 1 µg/m³ adds to scenery that shows no air: 100 m at 5 m²/g (Hand and Malm 2007, in blue)."""
HIDING_POWER = 0.5
"""The detection limit grows with this power of the haze put down to water. Left out in turn."""
DETECTION_NOISES = 3.0
"""A detection limit is three times the noise of a blank, over the gain (IUPAC)."""
BLIND_FROM_PM25 = 225.5
"""A view that could miss this is blind: here US EPA's category Hazardous begins."""
SATURATED_VEIL = 0.85
"""Beyond this share of the sky's light, what is left of the scenery is within its noise."""
EPISODE_TIMES = 2.0
"""So many times the usual haze is an episode, or hides a view: 7 deciviews, plain to any eye."""
