"""The thresholds that turn the search's measurements into verdicts.

docs/studies/discover.md explains them, and says how much the results depend on each. The smallest
effect that counts, 5 points, and the level of significance are shared with audit, in tools/gaps.py.
"""

# The link to the class, as Cohen's h between the share in one class and that in the others.
LINK = 0.4  # 60% against 40%, or 4% against none
REVEALS = 1.85  # 90% against 10%. From here on, a property of the content is asked about

# Whether a suspect is foreign to the subject.
FOREIGN, MAYBE_FOREIGN = 0.45, 0.25  # a region's overlay score
PINNED = 0.8  # a region has the same pixels at the same place by the edge
# How far the rim is from its own colour, relative to how far the centre is from that colour.
PLAIN_BACKDROP, FILLED = 0.5, 0.9  # from the second on, the subject fills the picture

# The same for a slice.
SLICE_GAP = 0.2  # a slice is fitted to a model's errors, so some gap is certain
SHARP = 10.0  # standard deviations between its two values; errors alone never give so many
TYPICAL = 0.7  # share of each class that has its own value, unless the slice is sharp
MAYBE_HARD, HARD = -0.25, -0.4  # cosines, below which its images lie between the two classes
CLASS_AUC, SHARP_CLASS_AUC, MISLABELLED_AUC = 0.8, 0.55, 0.6  # of the classes, within a value

# Sizes, in independent examples.
FEWEST_CONFLICTING = 10  # or edited. With fewer, the normal interval is too short
FEWEST_PER_CLASS = 30  # to rule out a shortcut
LARGEST_EDIT = 0.33  # share of the image. A larger region leaves no room for a control

# Correlations from which two suspects mark the same images, and are reported once.
SAME, SAME_WITHIN_CLASSES = 0.9, 0.5
SAME_MARK = 0.8  # two regions are parts of one mark, and are edited together
