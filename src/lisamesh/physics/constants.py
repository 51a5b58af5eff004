"""Constants. Lengths are light times in seconds unless a name says otherwise."""

SPEED_OF_LIGHT = 299792458.0  # m/s
ASTRONOMICAL_UNIT = 149597870700.0 / SPEED_OF_LIGHT
MEGAPARSEC = 3.085677581491367e22 / SPEED_OF_LIGHT
ORBITAL_RATE = 1.990983675e-7  # rad/s, of a test body at 1 au
SOLAR_MASS = 4.925490947641267e-6  # G M / c³ in seconds
HOUR = 3600.0
DAY = 86400.0
YEAR = 365.25 * DAY
