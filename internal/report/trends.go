package report

import (
	"context"

	"github.com/longhaul-tests/longhaul/internal/store"
)

type trend struct{}

func (r *run) addTrends(ctx context.Context, s store.Store) {}
func (r *run) findings() []string                           { return nil }
func (c *comment) comparison(r *run)                        {}
