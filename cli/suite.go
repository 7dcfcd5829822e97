package cli

import (
	"github.com/spf13/cobra"

	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/starter"
)

// suiteText is empty if the record has none.
func suiteText(record result.Record) string { return "" }

type suiteFlags struct{}

func (f *suiteFlags) addTo(command *cobra.Command) {}

func (f *suiteFlags) apply(test *starter.Test) error { return nil }
