package spec

func (r *resolver) resolveRegression(n *node) { r.errorf(n, "no_regression is not available") }
