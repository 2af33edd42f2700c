"""The detector's numbers. `docs/method.md` explains them and `benchmarks/detection.py` tests them.

Those that size a band or a limit act when a baseline is learned, so their effect is written in
its rows, where a person can change it.
"""

from twogate.base.times import HOUR, MINUTE

# Learning
MARGIN = 0.10  # of the median: a quiet metric's band must not collapse onto its noise
PAD = 0.05  # of the span from p5 to p95, added to every distance
MOST = 0.8  # the share that counts as nearly all, or as clearly less
FEW = 6  # samples, days or hours: fewer show nothing
SETTLED = 0.15  # of a width or a distance: two measures this close agree
DAILY_GAIN = 0.05  # the share of the error that hourly rows must remove, beyond chance
APART = 8.0  # an hour that strays this many times as far as most also earns hourly rows
STEADY = 12.0  # growth over the history, as a multiple of the days' scatter around its line
CREEP_RISE = 1.5  # of the long-term median; a fall must be to half of it
SLOW_STEP_S = 6 * HOUR
OVERFIT = 3.0  # errors from n samples to a row grow by this over n squared

# Looking at a sample
FINE_STEP_S = 5 * MINUTE  # finer samples are thinned for the half-hour median, and jump more often
HELD_SAMPLES = 3
REACH_S = 8 * HOUR  # no median spans more, however sparse the samples
LARGEST = 1e145  # values are clipped to this, so that their sums and products stay finite

# Measuring a history
ORDINARY_DAYS = 3  # a move seen on fewer days than this is not yet ordinary
TAIL = 95  # the percentile at which noise ends: of jumps, and of values
QUARTER = 0.25  # a clear minority, of days or of a distance
BAND_NOISES = (2.2, 1.5)  # up and down, so that noise rarely lends a stray sample a neighbour
RECORD = 1.2  # times the furthest level
JUMP = 2.0  # times the largest jump
FAR = 3.5  # times what is ordinary: the held and drift limits

# Judging
BURST = 5  # large samples persist without being in a row, if they are a third of the samples
SPIKE_TIMES = 2.0  # of the usual value; a lesser rise is a shift
CLIFF_SHARE = 0.7  # of the level before the fall
SUSTAINED = 0.7  # of the drift limit is enough, after three half hours outside the band
LASTING_S = 18 * HOUR  # this long outside the band passes, however small
OVERWHELMING = 4.0  # a strength that passes at low sensitivity, even within the long-term record
BEYOND_RECORD = 0.05  # of the span from the long-term lowest to the highest
STOPPED = 0.1  # of the usual value
SLOW_STOPPED = 0.2  # the same for one sample of a slow metric
LEAST_FROZEN_S = 30 * MINUTE

# Paging
LIVELY_DAYS = 1 / 3  # the share of a system's days that may move together more than is ordinary
