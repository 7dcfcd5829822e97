package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/verdict"
	"github.com/longhaul-tests/longhaul/internal/wire"
	"github.com/longhaul-tests/longhaul/result"
)

func bisect(ctx workflow.Context, req wire.Request) (result.Record, error) {
	return result.Record{}, verdict.New(result.ExitUsage, "not available")
}
