"""Why a row is not held to Paddle's automatic names, declared shapes or LoD. Values always are."""

OTHER_STEPS = "refluid builds it from other operators, so its temporaries have other numbers"
UNNAMED = "Paddle's result is a `_generated_var`, and refluid names it after the layer"
LATER_NAMES = "the releases of Paddle 2 name this result differently, and no checkpoint holds it"

UNDECLARED = "Paddle declares no shape for the result"
MISDECLARED = "Paddle declares a shape that the result need not have"
KNOWN_OTHERWISE = "one of the two leaves open a size, or a depth of LoD, that the other declares"

KEPT_LOD = "refluid keeps the LoD that Paddle 2.2 gave, and 2.6 no longer does"
