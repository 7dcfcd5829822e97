package result

// Comparison is a run's perf metrics beside a baseline.
type Comparison struct{}

// Bisection is what a bisect has found.
type Bisection struct{}
