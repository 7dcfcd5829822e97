package cli

import (
	"github.com/spf13/cobra"

	"github.com/longhaul-tests/longhaul/result"
)

func (a *app) bisectCommand() *cobra.Command { return &cobra.Command{Use: "bisect", Hidden: true} }

// bisectText is empty if the record has none.
func bisectText(record result.Record) string { return "" }
