package cli

import (
	"github.com/spf13/cobra"

	"github.com/longhaul-tests/longhaul/result"
)

func (a *app) compareCommand() *cobra.Command { return &cobra.Command{Use: "compare", Hidden: true} }

func (a *app) historyCommand() *cobra.Command { return &cobra.Command{Use: "history", Hidden: true} }

// comparisonText is empty if the record has none.
func comparisonText(record result.Record) string { return "" }
