"""The span of the inputs to each matrix product of all-MiniLM-L6-v2. A value outside it is clipped.

`python -m benchmarks.accuracy.fit_ranges` measures them. Accuracy hardly depends on the texts used for that.
A change moves every vector a little.
"""

# A row for each layer: attention's input and output, then the feed-forward block's.
RANGES = (
    *((-2.75, 6.33), (-3.33, 2.49), (-6.76, 18.4), (-0.461, 8.59)),
    *((-4.77, 8.13), (-2.63, 2.96), (-8.71, 19.7), (-0.425, 15.6)),
    *((-5.36, 7.99), (-2.85, 2.73), (-11.6, 19.4), (-0.456, 16.6)),
    *((-5.29, 9.66), (-2.69, 2.76), (-12.4, 19.4), (-0.431, 13.4)),
    *((-6.3, 10.5), (-4.25, 3.79), (-13.2, 19.3), (-0.482, 7.66)),
    *((-5.86, 9.87), (-4.03, 3.75), (-16.6, 18.5), (-0.432, 8.9)),
)
