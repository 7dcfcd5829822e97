package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/result"
)

// compare gives the gates of no_regression.
func (t *testRun) compare(ctx workflow.Context) ([]result.Gate, error) { return nil, nil }
