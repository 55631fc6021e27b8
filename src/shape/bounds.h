// What is known of an expression without its symbols' values: an interval and a congruence.
#pragma once

#include "shape/polynomial.h"

namespace anysize {

// Interval arithmetic saturates: a bound that would overflow becomes no bound.
Interval operator+(Interval a, Interval b);
Interval operator*(Interval a, Interval b);
Interval quotient_range(Interval dividend, Interval divisor);
Interval hull(Interval a, Interval b);

/// What holds of a value that is one or the other.
Congruence hull(Congruence a, Congruence b);

/// Sees what plain interval arithmetic misses, such as 32*ceil(H/32) - H >= 0 and max(H, W) - H >= 0.
Interval range_of(const Polynomial& polynomial);
Congruence congruence_of(const Polynomial& polynomial);

}  // namespace anysize
